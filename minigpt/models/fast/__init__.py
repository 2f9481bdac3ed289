"""Fast forms of the models' plain code, for CPUs. tests/minigpt/models/test_fast.py compares each with the plain one."""

from minigpt.models.fast import decoder, kernels, layers, pretrained  # noqa: F401
