"""The sampler's result as scores that beam search can add up over a text."""

from itertools import takewhile
from typing import TYPE_CHECKING

from torch import Tensor

from minigpt.decoding.options import PENALTIES
from minigpt.decoding.state import SamplerState

if TYPE_CHECKING:
    from minigpt.decoding.sampler import Sampler


def additive_scores(sampler: "Sampler", log_probs: Tensor, state: SamplerState) -> Tensor:
    """Returns scores (B, V) whose softmax is the sampler's probabilities.

    A stage may shift a whole row, which a softmax ignores and a sum over steps does not. So the row keeps its total
    probability. As in transformers, the mask, bias and penalties at the front are the exception: they change it.
    """
    first = list(takewhile(("constraint", "logit_bias", *PENALTIES).__contains__, sampler.stages))
    scores = sampler.process(log_probs, state, first)
    if rest := sampler.stages[len(first) :]:
        return sampler.process(scores, state, rest).log_softmax(-1) + scores.logsumexp(-1, keepdim=True)
    return scores
