"""This package stands behind train.py: its flags and presets, the layers of its config, resuming and the summary."""

from training.cli import RunCLI
from training.layers import Plan

__all__ = ["Plan", "RunCLI"]
