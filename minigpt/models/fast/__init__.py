"""Fast forms of the models' plain code, for CPUs. Tests compare each with the plain form."""

from minigpt.models.fast import decoder, kernels, layers, pretrained  # noqa: F401
