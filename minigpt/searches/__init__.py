"""Ways of choosing among whole texts, and the one function that writes samples by any of them."""

from minigpt.searches import fast  # noqa: F401
