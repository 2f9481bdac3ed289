"""Ids to logits: MiniGPT, and other models behind the same interface. Start with gpt.py."""

from minigpt.models import fast  # noqa: F401 - it offers its fast forms
