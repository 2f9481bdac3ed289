"""How the texts of a corpus begin and end."""

from typing import NamedTuple


class Framing(NamedTuple):
    lead_in: tuple[int, ...]
    """The tokens that come before a beginning. The model is given them in place of an empty prompt."""
    end: int | None = None
    """The token that ends an item of a list or a record. Where there is one, every prompt follows the lead-in."""
