"""The user's own text, as tokens, with a part held out."""

import hashlib
import math
import os
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from minigpt import limits
from minigpt.corpora.copying import STRETCH, CopyFinder
from minigpt.corpora.list_detection import spread_sample
from minigpt.corpora.listing import count_of
from minigpt.corpora.parts import END_CHARACTERS, Parts, Source, read_parts
from minigpt.corpora.reading import Reader
from minigpt.corpora.tokenizer import Ids, Vocabulary, characters_of, normalise
from minigpt.corpora.windows import Validation, by_items, consecutive
from minigpt.interfaces import Framing
from minigpt.limits import InputError
from minigpt.support.terminal import progress_bar

FEW_CHARACTERS = 30_000  # a text this short has too few words to learn subwords from
LEARN_FROM = (200, 10_000)  # pieces, and their characters. Merges that are common in a text are common in these
LONGEST_ITEM_CONTEXT = 256
USUAL_SAMPLE_LENGTH, LONGEST_USUAL_SAMPLE = 200, 5000  # characters

Stretch = tuple[int, int]  # from one character to just before another


class Text:
    """A file, or every readable file under a folder. docs/text.md describes the arguments, as `--data.*` flags.

    Given a `Vocabulary`, it keeps those tokens, and adds any characters that they lack.
    """

    format = 3
    """The checkpoint format whose rules read the text. A stored run keeps the rules that it started with."""
    most_validated: float = 2**17
    """The most tokens that an epoch validates on."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        encoding: str = "utf-8",
        vocabulary: Literal["auto", "characters"] | int | Vocabulary = "auto",
        lines: Literal["auto"] | bool = "auto",
        field: str = "text",
        validation: str | os.PathLike[str] | None = None,
        records: bool = True,
    ) -> None:
        self.source = Source(
            Path(path), Path(validation) if validation else None, Reader(encoding, field), lines, records
        )
        self.path = Path(os.path.abspath(path))
        self.validation_path = os.path.abspath(validation) if validation else None
        self.name = self.path.name if self.path.is_dir() else Path(self.path.name.removesuffix(".gz")).stem
        self.layout, train, held_out, self.listing, self._repeated, self._is_recited = self.read_parts()
        self.end = END_CHARACTERS[self.layout]
        self._refuse_too_short(train, held_out)

        self.alphabet = Vocabulary(characters_of(train, held_out))
        self.characters = self.alphabet.encode_long(train), self.alphabet.encode_long(held_out)
        self.tokenizer = self._make_tokenizer(vocabulary, train)
        self.train, self.held_out = self._tokenize(train, held_out)
        self.prompt = "" if self.end else _start_of_a_line(held_out[:2000], whole_words=bool(self.tokenizer.merges))

    def read_parts(self) -> Parts:
        return read_parts(self.source)

    def adapt(self, vocabulary: Vocabulary) -> Vocabulary:
        """Returns another run's tokens as this text needs them: no token may hide an item's end, or end prose."""
        unwanted = {END_CHARACTERS["records"], self.end} - {""}
        kept = [token for token in vocabulary.tokens if token == self.end or unwanted.isdisjoint(token)]
        return Vocabulary(kept, vocabulary.keeping_apart(self.end).merges).extended(self.alphabet.tokens)

    def _refuse_too_short(self, train: str, held_out: str) -> None:
        blank = " \t\n\0"
        if len(train) + len(held_out) >= 20 and len(held_out.strip(blank)) >= 2:
            return
        culprit = self.source.validation if self.source.validation and len(train) >= 20 else self.source.path
        problem = "too short" if (train + held_out).strip(blank) else "empty"
        raise InputError(f"{culprit} is {problem}. Give a text of a few pages or more.")

    def _make_tokenizer(self, wanted: str | int | Vocabulary, train: str) -> Vocabulary:
        characters = self.alphabet.tokens
        if isinstance(wanted, Vocabulary):
            return self.adapt(wanted)
        if wanted == "characters" or (wanted == "auto" and (self.is_list or len(train) < FEW_CHARACTERS)):
            return self.alphabet
        if wanted == "auto":  # a longer text shows more words often enough to learn them
            wanted = len(characters) + min(2048, round(1.9 * len(train) ** 0.5))
        if isinstance(wanted, bool) or not isinstance(wanted, int) or wanted < len(characters):
            raise InputError(
                f"--data.vocabulary must be auto, characters, or at least this text's {len(characters)} distinct "
                f"characters, not {wanted!r}."
            )
        limits.check("vocabulary", wanted)
        return Vocabulary.learned(characters, spread_sample(train, *LEARN_FROM), wanted, apart=self.end)

    def _tokenize(self, train: str, held_out: str) -> tuple[Ids, Ids]:
        if self.tokenizer.tokens == self.alphabet.tokens:
            return self.characters
        tokenizer = self.tokenizer.keeping_apart(self.end)
        with progress_bar("Tokenizing", len(train) + len(held_out)) as advance:
            return tokenizer.encode_long(train, advance), tokenizer.encode_long(held_out, advance)

    @property
    def is_list(self) -> bool:
        return self.layout == "list"

    @cached_property
    def sha256(self) -> str:
        """A fingerprint of both parts, by which a resume knows that the text is the same."""
        digest = hashlib.sha256("".join(self.alphabet.tokens).encode())
        for part in self.characters:
            digest.update(part.data)
        return digest.hexdigest()

    @cached_property
    def framing(self) -> Framing:
        if self.end:
            return Framing((self.tokenizer.ids[self.end],), self.tokenizer.ids[self.end])
        return Framing((self._token_before_a_line(),))

    def _token_before_a_line(self) -> int:
        """Returns the commonest token that ends a line. With subwords that may be `.\\n`, and `\\n` never occurs.

        In a text with hardly any lines, it returns the commonest token that comes just before a word.
        """
        ids, tokens = self.train[: 10**6], self.tokenizer.tokens
        counts = np.bincount(ids, minlength=len(tokens))
        for ending, enough in (("\n", 10 if self.tokenizer.merges else 1), (" ", len(ids) // 100 + 1)):
            ending_counts = counts * [token.endswith(ending) for token in tokens]
            if ending_counts.max() >= enough:
                return int(ending_counts.argmax())
        starts_a_word = np.array([token.startswith(" ") for token in tokens])
        before_words = ids[:-1][starts_a_word[ids[1:]]]
        return int((np.bincount(before_words) if len(before_words) else counts).argmax())

    @cached_property
    def item_starts(self) -> Any:
        """The places in `train` of the end tokens, which come before each item and after the last."""
        return np.flatnonzero(self.train == self.framing.end)

    def context_for(self, share: float) -> int:
        """Returns the shortest context, a multiple of 16, that holds this share of the items whole."""
        return 16 * int(np.quantile(np.diff(self.item_starts), share) // 16 + 1)

    @property
    def usual_context(self) -> int:
        """For a list, this is a context that holds nearly every item whole."""
        return min(LONGEST_ITEM_CONTEXT, max(32, self.context_for(0.999))) if self.is_list else 64

    def has_items_within(self, context: int) -> bool:
        """Whether windows that start where items start would reach nearly every token."""
        if not self.end:
            return False
        lengths = np.arange(len(self._items_by_length))
        tokens_beyond = np.maximum(lengths - context, 0) @ self._items_by_length
        return bool(tokens_beyond <= len(self.train) / 100)

    @cached_property
    def _items_by_length(self) -> Any:
        return np.bincount(np.diff(self.item_starts))

    @property
    def sample_length(self) -> int:
        """The characters that a sample may have by default. They leave room for a whole item or record."""
        if not self.end:
            return USUAL_SAMPLE_LENGTH
        long_item = self.context_for(0.99) / self.tokens_per_character
        return min(LONGEST_USUAL_SAMPLE, max(USUAL_SAMPLE_LENGTH, 100 * math.ceil(2 * long_item / 100)))

    @property
    def tokens_per_character(self) -> float:
        return len(self.train) / len(self.characters[0])

    def validation(self, context: int) -> Validation:
        """Returns the whole held-out part, in consecutive windows."""
        if len(self.train) < 2 * context + 1:
            raise InputError(
                f"{self.path} is too short: {len(self.train):,} tokens to train on, for a context of {context}. "
                "Give a longer text, or a smaller --model.context."
            )
        return windows_of(self.held_out, self.tokenizer, context, self.framing)

    def copied(self, prompt: str, samples: list[str]) -> list[list[Stretch]]:
        """Returns the stretches of each sample that the training part has too. An item counts whole or not at all."""
        stretches = [[] for _ in samples] if self.is_list else self._copied_stretches(samples)
        return [
            [(0, len(sample))] if self.end and prompt + sample in self._items else own
            for sample, own in zip(samples, stretches, strict=True)
        ]

    def share_in_training_part(self, text: str) -> float | None:
        """Returns about how much of another text the training part has too, or None if it is too short to tell."""
        text = normalise(text)
        if self.is_list:
            items = [line for line in text.split("\n") if line.strip()] or [""]
            return sum(item in self._items or item.strip() in self._items for item in items) / len(items)
        if len(text) < STRETCH:
            return None
        pieces = [text[start : start + 200] for start in range(0, len(text), max(200, len(text) // 500))]
        copied = sum(end - start for stretches in self._copied_stretches(pieces) for start, end in stretches)
        return copied / sum(map(len, pieces))

    def _copied_stretches(self, samples: list[str]) -> list[list[Stretch]]:
        unknown = len(self.alphabet)  # no character of the text has this id
        ids = np.full((len(samples), max(map(len, samples))), unknown)
        for row, sample in zip(ids, samples, strict=True):
            row[: len(sample)] = [self.alphabet.ids.get(character, unknown) for character in sample]
        edges = [np.flatnonzero(np.diff(row, prepend=False, append=False)).tolist() for row in self._copies.copied(ids)]
        return [list(zip(row[::2], row[1::2], strict=True)) for row in edges]

    @cached_property
    def _copies(self) -> CopyFinder:
        return CopyFinder(self.characters[0])

    @cached_property
    def _items(self) -> set[str]:
        characters = np.array([ord(character) for character in self.alphabet.tokens], dtype="<u4")
        return set(characters[self.characters[0]].tobytes().decode("utf-32-le").split(self.end)[1:-1])

    def describe(self) -> list[str]:
        """Returns sentences that say what was read, how it was read, and which flag changes that."""
        size = sum(map(len, self.characters))
        items = len(self.item_starts) - 2 + int((self.held_out == self.framing.end).sum()) if self.end else 0
        if self.layout == "list":
            how = f"as a list of {items:,} items, one per line. --data.lines false keeps the lines together instead."
        elif self.layout == "records":
            how = f"as {items:,} records, each a whole sample. --data.records false joins them into prose instead."
        else:
            how = "as prose. --data.lines true reads each line as an item of a list instead."
        read = f"Read {count_of(len(self.listing.files), 'file')}, {size:,} characters, {how}"
        held_out = f"Held out {len(self.characters[1]):,} of those characters."
        if self._repeated:
            held_out += f" Another {self._repeated:,} repeat held-out text, and were left out."
        if self._is_recited:
            held_out += " The text repeats itself, so the model trains on the same passages, and val/loss is too low."
        return list(filter(None, (read, held_out, self.listing.about_skipped())))

    def record(self) -> dict[str, Any]:
        """Returns where the text is, how it was read and what it held, as a checkpoint keeps it."""
        return {
            "path": str(self.path),
            "validation": self.validation_path,
            "sha256": self.sha256,
            "format": self.format,
            "encoding": self.source.reader.encoding,
            "field": self.source.reader.field,
            "layout": self.layout,
            "lead_in": list(self.framing.lead_in),
            "sample_length": self.sample_length,
        }

    def __repr__(self) -> str:
        return f"Text({self.name!r}, characters={sum(map(len, self.characters))}, tokens={len(self.tokenizer)})"


def windows_of(ids: Ids, tokenizer: Vocabulary, context: int, framing: Framing) -> Validation:
    """Returns windows that predict each token but the first once. Each token counts for its characters."""
    if framing.end is None:
        return consecutive(ids, tokenizer.sizes[ids], context)
    return by_items(ids, tokenizer.sizes, context, framing.end)


def _start_of_a_line(unseen: str, whole_words: bool) -> str:
    """Samples start as a held-out line does, so that the prompt is no cue to recite."""
    line = next((line for line in unseen.split("\n")[1:] if len(line.strip()) >= 12), unseen).lstrip()
    word_end = line.find(" ", 11)
    start = line[:word_end] if whole_words and 0 < word_end <= 24 else line[:12]
    return start or unseen[:12]
