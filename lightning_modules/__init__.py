"""The LightningModule around MiniGPT: its loss, optimizer, schedule and metrics."""

from lightning_modules.gpt import GPTModule

__all__ = ["GPTModule"]
