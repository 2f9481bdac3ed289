"""What generation, scores and explanations need of a model, the truth and a tokenizer, and all that they use.

Shape letters: B batch, T tokens, V vocabulary. Tensors cross these interfaces on the CPU.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from torch import Tensor


class Cache(Protocol):
    """What a model remembers of B texts while it reads them."""

    def feed(self, ids: Tensor) -> Tensor:
        """Reads the texts' start (B, T), or later one more token (B, 1). Returns the next token's logits (B, V)."""

    def select(self, rows: Tensor) -> None:
        """Goes on with these texts, in this order. A row may come twice."""

    def clear(self) -> None:
        """Forgets all that it has read."""


class Truth(Protocol):
    """What a model is measured against: a language, or a better model. Its logits are -inf for the impossible."""

    context: int
    """How many tokens it can see."""
    prefix: Sequence[int]
    """The start tokens that it needs at the front of every window, if a text begins with them."""

    def new_cache(self) -> Cache: ...


class Model(Truth, Protocol):
    def __call__(self, ids: Tensor) -> Tensor:
        """Ids (B, T) to the logits (B, T, V) of each position's next token."""


class Tokenizer(Protocol):
    @property
    def tokens(self) -> Sequence[str]:
        """Each token's text, by id."""

    def __len__(self) -> int: ...

    def __hash__(self) -> int: ...

    def encode(self, text: str) -> list[int]: ...

    def decode(self, ids: Sequence[int]) -> str: ...

    def streaming_decoder(self) -> Callable[[int], str]:
        """Returns a function that takes a sample's tokens in turn, and returns the text that each one adds."""


class Framing(NamedTuple):
    """How the texts of a corpus begin and end."""

    lead_in: tuple[int, ...]
    """The tokens that come before a beginning. The model is given them in place of an empty prompt."""
    end: int | None = None
    """The token that ends an item of a list or a record. Where there is one, every prompt follows the lead-in."""
