"""The scores of one token, each defined once. docs/scores.md explains them.

Each takes log-probabilities (..., V) and returns (...). q is a model or a sampler.
t is the truth: the known distribution of the language that the model trained on, or a better model.
Only -inf counts as "never": a probability that is too small for a float is still possible.
"""

import math

import torch
from torch import Tensor

NEVER = -math.inf


def entropy(log_t: Tensor) -> Tensor:
    return -(log_t.exp() * _finite(log_t)).sum(-1)


def kl(log_t: Tensor, log_q: Tensor) -> Tensor:
    """Returns KL(t ‖ q): how much more surprised q is by the truth's tokens than the truth itself is."""
    return (log_t.exp() * (_finite(log_t) - _finite(log_q))).sum(-1).clamp(min=0)


def tv(log_t: Tensor, log_q: Tensor) -> Tensor:
    """Returns the total variation distance: the share of the probability that would have to move."""
    return (log_q.exp() - log_t.exp()).abs().sum(-1) / 2


def impossible(log_t: Tensor, log_q: Tensor) -> Tensor:
    """Returns the probability that q gives to tokens which the truth never writes."""
    return torch.where(log_t == NEVER, log_q.exp(), 0).sum(-1)


def lost(log_t: Tensor, log_q: Tensor) -> Tensor:
    """Returns the true probability of the tokens that q never writes."""
    return impossible(log_q, log_t)


def losses(log_t: Tensor, log_q: Tensor) -> dict[str, Tensor]:
    """Returns a model's cross-entropy, and its two parts. Summing the parts keeps a `kl` of 1e-7 from drowning."""
    floor, gap = entropy(log_t), kl(log_t, log_q)
    return {"loss": floor + gap, "floor": floor, "kl": gap}


def distances(log_t: Tensor, log_q: Tensor) -> dict[str, Tensor]:
    return {"tv": tv(log_t, log_q), "impossible": impossible(log_t, log_q), "lost": lost(log_t, log_q)}


def _finite(log_probs: Tensor) -> Tensor:
    return log_probs.clamp(min=-1e30)  # so that 0 · log 0 is 0, and not NaN
