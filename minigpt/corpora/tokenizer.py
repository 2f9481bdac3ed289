"""Our tokenizer: every character is a token, and so is each merge of two tokens that was learned."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minigpt import limits
from minigpt.limits import InputError
from minigpt.support.display import show_token

Ids = NDArray[np.unsignedinteger[Any]]
PIECE = 2**20  # characters converted at a time, so that no wide copy of a whole text exists

# Merges stay within these words. It is part of the checkpoint format, and spelled so that the regular expressions of
# Python and of the tokenizers library read it alike. A letter is whatever is no mark, digit, space or control code.
_MARKS = "!-/:-@\\[-`{-~¡-¿‐-‧‰-⁞、-〿！-／：-＠"
_LETTER = f"[^\\x00-\\x20\x7f-\xa0{_MARKS}0-9]"
WORD = f" ?{_LETTER}{{1,24}}| ?[0-9]{{1,3}}| ?[{_MARKS}]{{1,8}}\n{{0,2}}| {{1,16}}(?= )|\n\n|[\\s\\S]"


def normalise(text: str) -> str:
    """One spelling for text that looks the same: composed accents, and `\\n` at the end of a line."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


class Vocabulary:
    """Tokens by id, and the merges (left, right) that make the longer ones, in the order in which they apply."""

    def __init__(self, tokens: Iterable[str], merges: Iterable[Sequence[str]] = ()) -> None:
        self.tokens, self.merges = list(tokens), [(left, right) for left, right in merges]
        limits.check("vocabulary", len(self.tokens))
        self.ids = {token: i for i, token in enumerate(self.tokens)}

    @classmethod
    def learned(cls, characters: Sequence[str], text: str, size: int, apart: str = "") -> "Vocabulary":
        """Byte-pair encoding: the commonest pair of tokens in the text becomes a token, until there are `size`.

        The character `apart` is never merged with another.
        """
        from tokenizers import Tokenizer, models, pre_tokenizers, trainers

        learner = Tokenizer(models.BPE())
        learner.pre_tokenizer = pre_tokenizers.CharDelimiterSplit("\0")
        words = re.findall(WORD, text.replace(apart, "\0") if apart else text)
        learner.train_from_iterator(
            ("\0".join(words[start : start + 1000]) for start in range(0, len(words), 1000)),
            trainers.BpeTrainer(
                vocab_size=size, min_frequency=2, initial_alphabet=list(characters), show_progress=False
            ),
        )
        merges = json.loads(learner.to_str())["model"]["merges"]
        return cls(dict.fromkeys([*characters, *(left + right for left, right in merges)]), merges)

    def extended(self, characters: Iterable[str]) -> "Vocabulary":
        """With any of these that it lacks, after the tokens that it has."""
        return Vocabulary(dict.fromkeys([*self.tokens, *characters]), self.merges)

    def keeping_apart(self, character: str) -> "Vocabulary":
        """Returns the same tokens without the merges that hold this character, so that it is always encoded alone."""
        merges = [merge for merge in self.merges if not character or character not in "".join(merge)]
        return self if merges == self.merges else Vocabulary(self.tokens, merges)

    def __len__(self) -> int:
        return len(self.tokens)

    def __repr__(self) -> str:
        return f"Vocabulary(tokens={len(self)}, merges={len(self.merges)})"

    def knows(self, text: str) -> bool:
        return self.ids.keys() >= set(normalise(text)) or self.ids.keys() >= set(text)

    def encode(self, text: str) -> list[int]:
        spelling = self.spelled(text)
        return self.encode_long(spelling).tolist() if self.merges else [self.ids[c] for c in spelling]

    def spelled(self, text: str) -> str:
        """The text in this vocabulary's characters. Raises a ValueError if it has others."""
        clean = normalise(text)
        for spelling in (clean, text):  # a language may emit a letter and its accent as two tokens
            if self.ids.keys() >= set(spelling):
                return spelling
        unknown = next(character for character in clean if character not in self.ids)
        characters = [show_token(token) for token in self.tokens if len(token) == 1 and token != "\0"]
        known = " ".join(characters[:70]) + (" ..." if len(characters) > 70 else "")
        raise InputError(f"The character {unknown!r} is not in the vocabulary. Use only these: {known}")

    def encode_long(self, text: str, progress: Callable[[float], None] = lambda size: None) -> Ids:
        """Encodes a normalised text of known characters, in little memory."""
        kind, parts = np.min_scalar_type(len(self) - 1), []
        if not self.merges:
            table = np.zeros(0x110000, dtype=kind)
            table[[ord(token) for token in self.tokens]] = np.arange(len(self))
            return np.concatenate([table[piece] for piece in code_points(text)] or [table[:0]])
        start = 0
        while start < len(text):
            words = re.findall(WORD, text[start : start + PIECE])
            if start + PIECE < len(text):
                del words[-2:]  # they may go on in the next piece
            if len(self._words) > PIECE:
                self._words.clear()
            for word in set(words) - self._words.keys():
                ids = [token.id for token in self._merger.tokenize(word)]
                self._words[word] = np.array(ids, dtype=kind).tobytes()
            parts.append(b"".join(map(self._words.__getitem__, words)))
            size = sum(map(len, words))
            start += size
            progress(size)
        return np.frombuffer(b"".join(parts), dtype=kind)

    def decode(self, ids: Iterable[int]) -> str:
        numbers = [int(i) for i in ids]
        if numbers and not 0 <= min(numbers) <= max(numbers) < len(self):
            raise InputError(f"Token ids go from 0 to {len(self) - 1}.")
        return "".join([self.tokens[i] for i in numbers])

    def streaming_decoder(self) -> Callable[[int], str]:
        return self.tokens.__getitem__

    @cached_property
    def sizes(self) -> NDArray[np.int32]:
        """Each token's characters."""
        return np.array([len(token) for token in self.tokens], dtype=np.int32)

    @cached_property
    def halves(self) -> NDArray[np.int64]:
        """The two ids (V, 2) that each token was merged from, or -1s for a character."""
        halves = np.full((len(self), 2), -1)
        for left, right in reversed(self.merges):
            halves[self.ids[left + right]] = self.ids[left], self.ids[right]
        return halves

    @cached_property
    def _words(self) -> dict[str, bytes]:
        return {}

    @cached_property
    def _merger(self) -> Any:
        from tokenizers.models import BPE

        return BPE(self.ids, self.merges)


def code_points(text: str) -> Iterator[NDArray[np.uint32]]:
    for start in range(0, len(text), PIECE):
        yield np.frombuffer(text[start : start + PIECE].encode("utf-32-le"), dtype="<u4")


def characters_of(*texts: str) -> list[str]:
    """In the order of their code points."""
    present = np.zeros(0x110000, dtype=bool)
    for text in texts:
        for piece in code_points(text):
            present[piece] = True
    return list(map(chr, np.flatnonzero(present)))
