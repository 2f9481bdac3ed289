"""Best-of-N: draw N samples, and keep the one to which the model gives the highest probability."""

from collections.abc import Iterable, Iterator
from itertools import islice

import torch

from minigpt.decoding.generation import Batch, generate
from minigpt.decoding.sample import Sample
from minigpt.searches.ranking import rank


def best_of(n: int, batches: Iterable[Batch], length_penalty: float) -> Iterator[Sample]:
    """Writes the batches' samples, and yields the best of every n in a row."""
    candidates = (candidate for batch in batches for candidate in _with_log_probs(batch))
    while group := list(islice(candidates, n)):
        best, _ = max(group, key=lambda candidate: rank(candidate[0], candidate[1], length_penalty))
        best.cost = sum(sample.cost for sample, _ in group)
        best.number //= n
        yield best


@torch.inference_mode()
def _with_log_probs(batch: Batch) -> list[tuple[Sample, float]]:
    """Returns each sample with its log-probability under the model itself, whatever the sampler did."""
    log_probs = dict.fromkeys(batch.samples, 0.0)
    for samples in generate(batch):
        just_drawn = batch.unread
        assert just_drawn is not None
        of_tokens = batch.logits.log_softmax(-1).gather(1, just_drawn)[:, 0].tolist()
        for sample, of_token in zip(samples, of_tokens, strict=True):
            if len(sample.ids) == len(sample.pieces):  # at a dead end, the token was not written
                log_probs[sample] += of_token
    return list(log_probs.items())
