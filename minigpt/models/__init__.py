"""Ids to logits: MiniGPT, its kernels and fast path, and other models behind the same interface."""
