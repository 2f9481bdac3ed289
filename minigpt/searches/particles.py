"""Sequential Monte Carlo: N weighted texts, the particles, grow side by side, and one is drawn at the end.

The target is Q(x)^power over the texts x that satisfy the constraint. Q is the setting without the constraint.
Each step has three parts:

1. Propose: each particle draws a token from its target probabilities, scaled up so that they add up to 1.
2. Weigh: its weight is multiplied by their sum before scaling. That puts right what the scaling did.
3. Resample: if a few particles hold most of the weight, copies of those replace the others.

Shape letters: G samples that are wanted, N particles for each, B particles that have not ended, V vocabulary.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from minigpt.decoding.drawing import pick_rows
from minigpt.decoding.generation import Batch
from minigpt.decoding.sample import Sample
from minigpt.decoding.state import checked_logits

# These log-weights are finite, so that there is still a particle to draw when all of them have one.
OUTSIDE_Q = -1e6  # for a step at which Q allows no token that the constraint allows
FAILED = -1e12


@torch.inference_mode()
def draw_by_particles(batch: Batch, streams: Sequence[np.random.Generator]) -> list[Sample]:
    """Returns G samples, given a stream of random numbers for each. The batch starts with G × N particles."""
    G, N = len(streams), batch.sampler.width
    particles = list(batch.samples)
    log_weights = torch.zeros(G * N, dtype=torch.float64)
    going = torch.arange(G * N)  # the particle in each row of the batch
    costs = torch.zeros(G, dtype=torch.long)
    last_uniforms = _one_uniform_each(streams)  # drawn first, so that it does not depend on how long the others take

    while len(going):
        uniforms = _spread_uniforms(streams, N)
        offsets = _one_uniform_each(streams)
        costs += (going // N).bincount(minlength=G)

        log_q, log_target, log_gains = _target(batch)
        batch.append(pick_rows(log_target.softmax(-1), uniforms[going]), log_q.exp())
        log_weights[going] += log_gains + FAILED * torch.tensor([sample.failed for sample in batch.samples])

        ancestors, log_weights = _resample(log_weights.view(G, N), offsets, has_moved=going // N)
        particles, going = _take_places(batch, particles, going, ancestors)

    chosen = pick_rows(log_weights.view(G, N).softmax(-1), last_uniforms)[:, 0].tolist()
    samples = [particles[group * N + place] for group, place in enumerate(chosen)]
    for sample, cost in zip(samples, costs.tolist(), strict=True):
        sample.cost = cost
    return samples


def _take_places(
    batch: Batch, particles: list[Sample], going: Tensor, ancestors: Tensor
) -> tuple[list[Sample], Tensor]:
    """Puts each ancestor in its new place, with its row of the batch. Returns the particles, and those that go on."""
    row_of = torch.full((len(particles),), -1).index_copy_(0, going, torch.arange(len(going)))
    particles = [particles[ancestor] for ancestor in ancestors.tolist()]
    going = torch.tensor([place for place, each in enumerate(particles) if not each.ending], dtype=torch.long)
    batch.select(row_of[ancestors[going]].tolist())
    for place, sample in zip(going.tolist(), batch.samples, strict=True):  # the batch has copied those that come twice
        particles[place] = sample
    return particles, going


def _target(batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the next token's log-probabilities (B, V) under Q and the target, and the log of its sum (B,)."""
    sampler, state, logits = batch.sampler, batch.state, checked_logits(batch.next_logits())
    log_q = sampler.process(logits, state, [stage for stage in sampler.stages if stage != "constraint"]).log_softmax(-1)
    log_target = sampler.power * log_q
    if state.matchers:
        log_target = torch.where(state.matchers.allowed(), log_target, -math.inf)
    log_gains = log_target.logsumexp(-1).double()

    is_stuck = log_gains == -math.inf
    if is_stuck.any():  # as when top-k cuts all that is allowed. The mask then goes first, as it does with one particle
        masked_first = sampler.process(logits, state).log_softmax(-1)
        log_q = torch.where(is_stuck[:, None], masked_first, log_q)
        log_target = torch.where(is_stuck[:, None], sampler.power * masked_first, log_target)
    return log_q, log_target, log_gains.masked_fill(is_stuck, OUTSIDE_Q)


def _resample(log_weights: Tensor, offsets: Tensor, has_moved: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the particle that each place takes (G × N,), and the new log-weights. `has_moved` lists groups.

    Resampling throws variety away. So a group only does it once its effective number of particles is under half.
    """
    G, N = log_weights.shape
    weights = log_weights.softmax(-1)
    effective_number = 1 / weights.square().sum(-1, keepdim=True)
    is_due = (effective_number < N / 2) & (has_moved.bincount(minlength=G) > 0)[:, None]
    evenly_spaced = (torch.arange(N) + offsets) / N  # systematic resampling, which adds the least noise
    ancestors = torch.where(is_due, pick_rows(weights, evenly_spaced), torch.arange(N))
    return (ancestors + N * torch.arange(G)[:, None]).flatten(), log_weights.masked_fill(is_due, 0).flatten()


def _spread_uniforms(streams: Sequence[np.random.Generator], n: int) -> Tensor:
    """Returns a random number for each particle (G × N, 1). A group has one in each Nth of [0, 1), for less noise."""
    return torch.from_numpy(np.concatenate([(each.permutation(n) + each.random(n)) / n for each in streams])[:, None])


def _one_uniform_each(streams: Sequence[np.random.Generator]) -> Tensor:
    return torch.tensor([[stream.random()] for stream in streams], dtype=torch.float64)
