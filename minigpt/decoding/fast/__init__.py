"""Fast forms of decoding's plain code. tests/minigpt/decoding/test_fast.py compares each with the plain one."""

from minigpt.decoding.fast import filters, repeats, shared_window  # noqa: F401
