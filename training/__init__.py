"""What stands behind train.py: its flags, the layers of its config, resuming, and the closing summary."""

from training.cli import Parts, RunCLI
from training.plan import Plan

__all__ = ["Parts", "Plan", "RunCLI"]
