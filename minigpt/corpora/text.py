"""The user's own text, as tokens, with a part held out."""

import hashlib
import os
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from minigpt import limits
from minigpt.corpora import splitting
from minigpt.corpora.copying import CopyFinder
from minigpt.corpora.reading import read_files
from minigpt.corpora.tokenizer import Vocabulary, characters_of
from minigpt.corpora.windows import Validation, by_items, consecutive
from minigpt.support.terminal import progress_bar

FEW_CHARACTERS = 30_000  # a text this short has too few words to learn subwords from
LEARN_FROM = 2_000_000  # characters. Merges that are common in a text are common in this much of it


class Text:
    """A file, or every readable file under a folder. docs/text.md describes the arguments, as `--data.*` flags.

    Given a `Vocabulary`, it keeps those tokens, and adds any characters that they lack.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        encoding: str = "utf-8",
        vocabulary: Literal["auto", "characters"] | int | Vocabulary = "auto",
        lines: Literal["auto"] | bool = "auto",
        field: str = "text",
        validation: str | os.PathLike[str] | None = None,
        format: int = 2,
    ) -> None:
        self.path = Path(os.path.abspath(path))
        self.name = self.path.name if self.path.is_dir() else Path(self.path.name.removesuffix(".gz")).stem
        self.is_list, train, held_out = _parts(Path(path), validation, encoding, field, lines, format)
        if len(train) + len(held_out) < 20 or len(held_out.strip()) < 2:
            culprit = validation if validation and len(train) >= 20 else path
            raise ValueError(
                f"{culprit} is {'too short' if train.strip() else 'empty'}. Give a text of a few pages or more."
            )
        self.reading = {"encoding": encoding, "lines": self.is_list, "field": field, "format": format}
        self.reading["validation"] = None if validation is None else os.path.abspath(validation)

        self.alphabet = Vocabulary(characters_of(train, held_out))
        self.characters = self.alphabet.encode_long(train), self.alphabet.encode_long(held_out)
        self.tokenizer = self._tokenizer(vocabulary, train)
        if self.tokenizer.tokens == self.alphabet.tokens:
            self.train, self.held_out = self.characters
        else:
            with progress_bar("Tokenizing", len(train) + len(held_out)) as advance:
                self.train, self.held_out = (
                    self.tokenizer.encode_long(x, self.is_list, advance) for x in (train, held_out)
                )
        digest = hashlib.sha256("".join(self.alphabet.tokens).encode())
        for part in self.characters:
            digest.update(part.data)
        self.sha256 = digest.hexdigest()
        self.prompt = "" if self.is_list else _start_of_a_line(held_out[:2000], whole_words=bool(self.tokenizer.merges))

    def _tokenizer(self, wanted: str | int | Vocabulary, train: str) -> Vocabulary:
        characters = self.alphabet.tokens
        if isinstance(wanted, Vocabulary):
            return wanted.extended(characters)
        if wanted == "characters" or (wanted == "auto" and (self.is_list or len(train) < FEW_CHARACTERS)):
            return self.alphabet
        if wanted == "auto":  # a longer text shows more words often enough to learn them
            wanted = len(characters) + min(2048, round(1.9 * len(train) ** 0.5))
        if isinstance(wanted, bool) or not isinstance(wanted, int) or wanted < len(characters):
            raise ValueError(
                f"--data.vocabulary must be auto, characters, or at least this text's {len(characters)} distinct "
                f"characters, not {wanted!r}."
            )
        limits.check("vocabulary", wanted)
        step = max(10_000, len(train) * 10_000 // LEARN_FROM)  # pieces from all through it
        sample = "".join(train[start : start + 10_000] for start in range(0, len(train), step))
        return Vocabulary.learned(characters, sample.replace("\n", "\0") if self.is_list else sample, wanted)

    @property
    def usual_context(self) -> int:
        """For a list, one that holds nearly every item whole."""
        if not self.is_list:
            return 64
        return min(256, max(32, 16 * int(np.quantile(np.diff(self.item_starts), 0.999) // 16 + 1)))

    @cached_property
    def item_starts(self) -> Any:
        """The places in `train` of the line ends that come before each item, and after the last."""
        return np.flatnonzero(self.train == self.tokenizer.ids["\n"])

    @property
    def tokens_per_character(self) -> float:
        return len(self.train) / len(self.characters[0])

    def validation(self, context: int) -> Validation:
        """The whole held-out part, in consecutive windows."""
        if len(self.train) < 2 * context + 1:
            raise ValueError(
                f"{self.path} is too short: {len(self.train):,} tokens to train on, for a context of {context}. "
                "Give a longer text, or a smaller --model.context."
            )
        return windows_of(self.held_out, self.tokenizer, context, self.is_list)

    def copied(self, prompt: str, samples: list[str]) -> list[list[tuple[int, int]]]:
        """The stretches of each sample that the training part has too. In a list, that is all of an item or none."""
        if self.is_list:
            return [[(0, len(sample))] if prompt + sample in self._items else [] for sample in samples]
        ids = np.full((len(samples), max(map(len, samples))), len(self.alphabet))  # which no character of the text has
        for row, sample in zip(ids, samples, strict=True):
            row[: len(sample)] = [self.alphabet.ids.get(character, len(self.alphabet)) for character in sample]
        edges = [np.flatnonzero(np.diff(row, prepend=False, append=False)).tolist() for row in self._copies.copied(ids)]
        return [list(zip(row[::2], row[1::2], strict=True)) for row in edges]

    @cached_property
    def _copies(self) -> CopyFinder:
        return CopyFinder(self.characters[0])

    @cached_property
    def _items(self) -> set[str]:
        return set(self.alphabet.decode(self.characters[0].tolist()).split("\n")[1:-1])

    def record(self) -> dict[str, Any]:
        """Where the text is, how it was read and what it held, as a checkpoint keeps it."""
        return {"path": str(self.path), "sha256": self.sha256, **self.reading}

    def __repr__(self) -> str:
        return f"Text({self.name!r}, characters={sum(map(len, self.characters))}, tokens={len(self.tokenizer)})"


def windows_of(ids: Any, tokenizer: Vocabulary, context: int, is_list: bool) -> Validation:
    """Windows that predict each token but the first once. Each counts for its characters."""
    return (
        by_items(ids, tokenizer.sizes, context, tokenizer.ids["\n"])
        if is_list
        else consecutive(ids, tokenizer.sizes[ids[1:]], context)
    )


def _parts(
    path: Path, validation: Any, encoding: str, field: str, lines: str | bool, format: int
) -> tuple[bool, str, str]:
    """Whether it is a list, its training part, and its held-out part."""
    if lines not in ("auto", True, False):
        raise ValueError(f"--data.lines must be auto, true or false, not {lines!r}.")
    files = read_files(path, encoding, field, format)
    documents = [document for file in files for document in file]
    is_list = splitting.looks_like_a_list(documents) if lines == "auto" else bool(lines)
    if validation is not None:
        held_out = [document for file in read_files(Path(validation), encoding, field, format) for document in file]
        if is_list:
            return True, *(splitting.split_items(splitting.items_of(part), False)[0] for part in (documents, held_out))  # type: ignore[return-value]
        return False, splitting.joined(documents), splitting.joined(held_out)
    if is_list:
        return True, *splitting.split_items(splitting.items_of(documents))
    return False, *splitting.split_files([[splitting.joined(documents)]] if format == 1 else files)


def _start_of_a_line(unseen: str, whole_words: bool) -> str:
    """Samples start as a held-out line does, so that the prompt is no cue to recite."""
    line = next((line for line in unseen.split("\n")[1:] if len(line.strip()) >= 12), unseen).lstrip()
    return (line[: line.find(" ", 11)] if whole_words and 0 < line.find(" ", 11) <= 24 else line[:12]) or unseen[:12]
