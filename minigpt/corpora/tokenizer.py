"""The character tokenizer."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence

from minigpt import limits
from minigpt.support.display import show_token


def normalise(text: str) -> str:
    """One spelling for text that looks the same: composed accents, and `\\n` at the end of a line."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


class Vocabulary:
    """One token for each character, numbered in the order of their code points."""

    def __init__(self, characters: Iterable[str]) -> None:
        self.tokens = sorted(set(characters))
        limits.check("vocabulary", len(self.tokens))
        self.ids = {token: i for i, token in enumerate(self.tokens)}

    def __len__(self) -> int:
        return len(self.tokens)

    def __repr__(self) -> str:
        return f"Vocabulary({''.join(self.tokens)!r})"

    def knows(self, text: str) -> bool:
        return self.ids.keys() >= set(normalise(text)) or self.ids.keys() >= set(text)

    def encode(self, text: str) -> list[int]:
        clean = normalise(text)
        # A language may emit a letter and its accent as two tokens.
        for spelling in (clean, text):
            if self.ids.keys() >= set(spelling):
                return [self.ids[character] for character in spelling]
        unknown = next(character for character in clean if character not in self.ids)
        known = " ".join(map(show_token, self.tokens[:70])) + (" ..." if len(self) > 70 else "")
        raise ValueError(f"The character {unknown!r} is not in the vocabulary. Use only these: {known}")

    def decode(self, ids: Iterable[int]) -> str:
        numbers = [int(i) for i in ids]
        if numbers and not 0 <= min(numbers) <= max(numbers) < len(self):
            raise ValueError(f"Token ids go from 0 to {len(self) - 1}.")
        return "".join([self.tokens[i] for i in numbers])

    def speller(self, prompt: Sequence[int]) -> Callable[[int], str]:
        return self.tokens.__getitem__
