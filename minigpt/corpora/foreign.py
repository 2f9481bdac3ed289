"""Anyone else's tokenizer behind the `Tokenizer` interface. All it needs is `encode` and `decode`."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

BEHIND = 6  # tokens decoded along with a new one. Some tokenizers drop the space before a token that comes first


class ForeignTokenizer:
    def __init__(self, wrapped: Any, size: int) -> None:
        self.wrapped, self.size = wrapped, size

    def __len__(self) -> int:
        return self.size

    @cached_property
    def tokens(self) -> list[str]:
        return [self.decode([token]) for token in range(self.size)]

    def encode(self, text: str) -> list[int]:
        ids = self.wrapped.encode(text)
        return [int(token) for token in getattr(ids, "ids", ids)]  # the tokenizers library returns an Encoding

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.wrapped.decode(list(ids)))

    def speller(self, prompt: Sequence[int]) -> Callable[[int], str]:
        """A token can be part of a character, which decodes as U+FFFD. That is held back until it is whole."""
        ids = list(prompt[-BEHIND:])
        said = len(self.decode(ids))

        def spell(token: int) -> str:
            nonlocal ids, said
            ids.append(token)
            text = self.decode(ids)
            whole = text.rstrip("\ufffd") if len(text) - said <= 8 or text[-8:].strip("\ufffd") else text
            new, said = whole[said:], max(said, len(whole))
            if whole == text:
                ids = ids[-BEHIND:]
                said = len(self.decode(ids))
            return new

        return spell
