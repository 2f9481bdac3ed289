"""Beam search: at each step, extend the k likeliest texts by every token, and keep the k likeliest of those."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch

from minigpt.decoding.additive import additive_scores
from minigpt.decoding.generation import Batch
from minigpt.decoding.sample import Sample
from minigpt.decoding.state import checked_logits


class Beam(NamedTuple):
    sample: Sample
    log_prob: float


def beam_search(batch: Batch) -> Sample:
    """Returns the likeliest text that it finds. The batch starts with one empty sample."""
    for beams in beam_steps(batch):
        best = beams[0]
    return best.sample


@torch.inference_mode()
def beam_steps(batch: Batch) -> Iterator[list[Beam]]:
    """Yields the k best candidates of each step, likeliest first. Last, it yields the best text that has ended."""
    k = batch.sampler.num_beams
    log_probs = torch.zeros(1, dtype=torch.float64)
    best: Beam | None = None
    while batch.samples:
        scores = additive_scores(batch.sampler, checked_logits(batch.next_logits()).log_softmax(-1), batch.state)
        totals = (log_probs[:, None] + scores).flatten()  # of each beam, extended by each token

        # More than k candidates are taken, so that k can go on even if some end here.
        count = min(max(2, 1 + len(batch.prompt.ends)) * k, int((totals > -math.inf).sum()))
        log_probs, places = totals.topk(count)
        parents, tokens = places // scores.shape[1], places % scores.shape[1]
        candidates = [
            Beam(batch.samples[parent].fork(), total)
            for parent, total in zip(parents.tolist(), log_probs.tolist(), strict=True)
        ]
        for candidate, token in zip(candidates, tokens.tolist(), strict=True):
            candidate.sample.add(token)
        yield candidates[:k]

        for candidate in candidates[:k]:  # as in transformers, only one of the best k may be the result
            if candidate.sample.ending and (best is None or candidate.log_prob > best.log_prob):
                best = candidate
        going = [place for place, candidate in enumerate(candidates) if not candidate.sample.ending][:k]
        if not going or (best and best.log_prob >= candidates[going[0]].log_prob):  # a text only gets less likely
            break
        batch.select(parents[going].tolist())
        batch.append(tokens[going, None], scores)
        log_probs = log_probs[going]
    assert best
    yield [best]
