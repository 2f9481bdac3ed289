"""Beam search: at each step, extend the k likeliest texts by every token, and keep the k likeliest of those."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import torch

from minigpt.decoding.additive import additive_scores
from minigpt.decoding.generation import Batch
from minigpt.decoding.sample import Sample
from minigpt.decoding.state import checked_logits
from minigpt.searches.ranking import rank


class Beam(NamedTuple):
    sample: Sample
    log_prob: float


def beam_search(batch: Batch) -> Sample:
    """Returns the best text that it finds. The batch starts with one sample."""
    ((best,),) = deque(beam_steps(batch), maxlen=1)
    return best.sample


@torch.inference_mode()
def beam_steps(batch: Batch) -> Iterator[list[Beam]]:
    """Yields the k best candidates of each step, likeliest first. Last, it yields the best text that has ended."""
    k, length_penalty = batch.sampler.num_beams, batch.sampler.length_penalty
    log_probs = torch.zeros(1, dtype=torch.float64)
    finished: list[Beam] = []
    cost = 0

    def rank_of(beam: Beam) -> tuple[bool, float]:
        return rank(beam.sample, beam.log_prob, length_penalty)

    while batch.samples:
        cost += len(batch.samples)
        scores = additive_scores(batch.sampler, checked_logits(batch.next_logits()).log_softmax(-1), batch.state)
        totals = (log_probs[:, None] + scores).flatten()  # of each beam, extended by each token

        # More than k candidates are taken, so that k can go on even if some end here.
        log_probs, places = totals.topk(min(max(2, 1 + len(batch.prompt.ends)) * k, len(totals)))
        is_possible = log_probs > -math.inf
        log_probs, places = log_probs[is_possible], places[is_possible]
        batch.select((places // scores.shape[1]).tolist())
        batch.append(places[:, None] % scores.shape[1], log_probs)
        candidates = list(map(Beam, batch.samples, log_probs.tolist()))
        yield candidates[:k]

        # As in transformers, only one of the best k may finish. A sample that failed takes no place among them.
        best_k = [beam for beam in candidates if not beam.sample.failed][:k]
        finished += [beam for beam in best_k if beam.sample.ending]
        finished += [beam for beam in candidates if beam.sample.failed]
        finished = sorted(finished, key=rank_of, reverse=True)[:k]
        going = [place for place, beam in enumerate(candidates) if not beam.sample.ending][:k]

        # With no length penalty a text only gets worse, so it must beat the best. Otherwise, transformers' rule holds.
        to_beat = finished[:1] if length_penalty == 0 else finished[k - 1 :]
        if not going or (to_beat and rank_of(to_beat[0]) >= rank_of(candidates[going[0]])):
            break
        batch.select(going)
        log_probs = log_probs[going]
    finished[0].sample.cost = cost
    yield finished[:1]
