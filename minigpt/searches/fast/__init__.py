"""The fast form of writing for many prompts. Tests compare it with the plain form."""

from minigpt.searches.fast import many_prompts  # noqa: F401
