"""Defines our tokenizer, in which every character is a token, and so is each learned merge of two tokens."""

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
    r"""Returns the text with composed accents (NFC) and `\n` line endings, so that what looks the same is the same."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


class Vocabulary:
    """A vocabulary holds the tokens by id, and the BPE merges (left, right) in the order in which they apply."""

    def __init__(self, tokens: Iterable[str], merges: Iterable[Sequence[str]] = ()) -> None:
        self.tokens = list(tokens)
        self.merges = [(left, right) for left, right in merges]
        limits.check("vocabulary", len(self.tokens))
        self.ids = {token: i for i, token in enumerate(self.tokens)}

    @classmethod
    def learned(cls, characters: Sequence[str], text: str, size: int, apart: str = "") -> "Vocabulary":
        """Learns byte-pair encoding: the text's commonest pair of tokens becomes a token, until there are `size`.

        The character `apart` is never merged with another.
        """
        from tokenizers import Tokenizer, models, pre_tokenizers, trainers

        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.CharDelimiterSplit("\0")
        words = re.findall(WORD, text.replace(apart, "\0") if apart else text)
        tokenizer.train_from_iterator(
            ("\0".join(words[start : start + 1000]) for start in range(0, len(words), 1000)),
            trainers.BpeTrainer(
                vocab_size=size, min_frequency=2, initial_alphabet=list(characters), show_progress=False
            ),
        )
        merges = json.loads(tokenizer.to_str())["model"]["merges"]
        return cls(dict.fromkeys([*characters, *(left + right for left, right in merges)]), merges)

    def extended(self, characters: Iterable[str]) -> "Vocabulary":
        """Returns a vocabulary with any of these characters that this one lacks added at the end."""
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
        """Returns the text spelled in this vocabulary's characters. Raises InputError if it has others."""
        clean = normalise(text)
        # A language may emit a carriage return, or a letter and its accent as two tokens.
        for spelling in (text, clean) if "\r" in self.ids else (clean, text):
            if self.ids.keys() >= set(spelling):
                return spelling
        unknown = next(character for character in clean if character not in self.ids)
        characters = [show_token(token) for token in self.tokens if len(token) == 1 and token != "\0"]
        known = " ".join(characters[:70]) + (" ..." if len(characters) > 70 else "")
        raise InputError(f"The character {unknown!r} is not in the vocabulary. Use only these: {known}")

    def encode_long(self, text: str, progress: Callable[[float], None] = lambda size: None) -> Ids:
        """Encodes a normalised text of known characters, in little memory."""
        dtype = np.min_scalar_type(len(self) - 1)
        parts = []
        if not self.merges:
            table = np.zeros(0x110000, dtype=dtype)
            table[[ord(token) for token in self.tokens]] = np.arange(len(self))
            return np.concatenate([table[piece] for piece in code_points(text)] or [table[:0]])
        start = 0
        while start < len(text):
            words = re.findall(WORD, text[start : start + PIECE])
            if start + PIECE < len(text):
                del words[-2:]  # they may go on in the next piece
            if len(self._word_cache) > PIECE:
                self._word_cache.clear()
            for word in set(words) - self._word_cache.keys():
                ids = [token.id for token in self._bpe_model.tokenize(word)]
                self._word_cache[word] = np.array(ids, dtype=dtype).tobytes()
            parts.append(b"".join(map(self._word_cache.__getitem__, words)))
            size = sum(map(len, words))
            start += size
            progress(size)
        return np.frombuffer(b"".join(parts), dtype=dtype)

    def decode(self, ids: Iterable[int]) -> str:
        numbers = [int(i) for i in ids]
        if numbers and not 0 <= min(numbers) <= max(numbers) < len(self):
            raise InputError(f"Token ids go from 0 to {len(self) - 1}.")
        return "".join([self.tokens[i] for i in numbers])

    def streaming_decoder(self) -> Callable[[int], str]:
        return self.tokens.__getitem__

    @cached_property
    def sizes(self) -> NDArray[np.int32]:
        """Returns each token's length in characters (V,)."""
        return np.array([len(token) for token in self.tokens], dtype=np.int32)

    @cached_property
    def halves(self) -> NDArray[np.int64]:
        """Returns the two ids (V, 2) that each token was merged from, or -1s for a single character."""
        halves = np.full((len(self), 2), -1)
        for left, right in reversed(self.merges):
            halves[self.ids[left + right]] = self.ids[left], self.ids[right]
        return halves

    @cached_property
    def _word_cache(self) -> dict[str, bytes]:
        return {}

    @cached_property
    def _bpe_model(self) -> Any:
        from tokenizers.models import BPE

        return BPE(self.ids, self.merges)


def code_points(text: str) -> Iterator[NDArray[np.uint32]]:
    """Yields the text's Unicode code points, in arrays of at most PIECE."""
    for start in range(0, len(text), PIECE):
        yield np.frombuffer(text[start : start + PIECE].encode("utf-32-le"), dtype="<u4")


def characters_of(*texts: str) -> list[str]:
    """Returns the distinct characters of the texts, in the order of their code points."""
    present = np.zeros(0x110000, dtype=bool)
    for text in texts:
        for piece in code_points(text):
            present[piece] = True
    return list(map(chr, np.flatnonzero(present)))
