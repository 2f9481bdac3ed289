"""Anyone else's tokenizer behind the `Tokenizer` interface. All it needs is `encode` and `decode`."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

LONGEST_WAIT = 8  # tokens. A character has four bytes at most, so bytes that are still no text by then never will be


class ForeignTokenizer:
    def __init__(self, wrapped: Any, size: int) -> None:
        self.wrapped, self.size = wrapped, size
        backend = getattr(wrapped, "backend_tokenizer", wrapped)
        self.backend = backend if isinstance(backend, Tokenizer) else None
        """The `tokenizers` library's object behind it, if there is one."""

    def __len__(self) -> int:
        return self.size

    @cached_property
    def tokens(self) -> list[str]:
        return [self.decode([token]) for token in range(self.size)]

    @cached_property
    def anchor(self) -> list[int]:
        """A token to decode others after, because many tokenizers drop the space before a token that comes first."""
        return [next(token for token in range(self.size) if self.decode([token]).strip("\ufffd \n"))]

    def encode(self, text: str) -> list[int]:
        ids = self.wrapped.encode(text)
        return [int(token) for token in getattr(ids, "ids", ids)]  # the tokenizers library returns an Encoding

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.wrapped.decode(list(ids)))

    def decode_after_anchor(self, ids: Sequence[int]) -> str:
        return self.decode([*self.anchor, *ids])[len(self.decode(self.anchor)) :]

    def streaming_decoder(self) -> "StreamingDecoder":
        return StreamingDecoder(self)


class StreamingDecoder:
    """Takes tokens one at a time, and returns the text that each adds. Part of a character waits for the rest."""

    waiting: tuple[int, ...]
    """The tokens that have added no text yet."""

    def __init__(self, tokenizer: ForeignTokenizer) -> None:
        self.tokenizer = tokenizer
        self._start_again()

    def __call__(self, token: int) -> str:
        self.waiting = (*self.waiting, token)
        try:
            text = self._step(token)
        except Exception:  # the library has no class for it: stray bytes have spoiled text that it already gave
            return self._give_up_waiting()
        if text is not None:
            self.waiting = ()
            return text
        return self._give_up_waiting() if len(self.waiting) >= LONGEST_WAIT else ""

    def __copy__(self) -> "StreamingDecoder":
        twin = StreamingDecoder(self.tokenizer)
        twin.stream, twin.waiting = copy.copy(self.stream), self.waiting
        return twin

    def _step(self, token: int) -> str | None:
        if self.tokenizer.backend:
            return self.stream.step(self.tokenizer.backend, token)
        text = self.tokenizer.decode_after_anchor(self.waiting)
        return None if text.endswith("\ufffd") else text

    def _give_up_waiting(self) -> str:
        text = self.tokenizer.decode_after_anchor(self.waiting)
        self._start_again()
        return text

    def _start_again(self) -> None:
        self.stream = DecodeStream(self.tokenizer.anchor, skip_special_tokens=False)
        self.waiting = ()
