"""Logits to text. Start with sampler.py and its formulas in stages.py, and then read generation.py."""

from minigpt.decoding import fast  # noqa: F401 - it offers its fast forms
