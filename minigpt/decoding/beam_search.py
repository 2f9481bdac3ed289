"""Beam search: at each step, extend the k likeliest texts by every token, and keep the k likeliest of those."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from minigpt.decoding.fast_sampling import additive_scores, require_finite
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.window import Window
from minigpt.interfaces import Model, Tokenizer


class Beams(NamedTuple):
    """Likeliest first."""

    ids: Tensor
    """(k, T), without the prompt."""
    log_probs: Tensor
    """(k,)."""


@torch.inference_mode()
def beam_steps(window: Window, prompt: Prompt, sampler: Sampler, ended: Callable[[Tensor], Tensor]) -> Iterator[Beams]:
    """Yields the beams after each step, and last the best text that has ended. `ended` marks rows of ids (k, T)."""
    beams, best = Beams(torch.empty(1, 0, dtype=torch.long), torch.zeros(1, dtype=torch.float64)), None
    logits = prompt.constrain(window.start(prompt.ids))
    while True:
        totals = (beams.log_probs[:, None] + _scores(logits, sampler, prompt, beams)).flatten()
        # More than are kept, so that texts which end here leave enough that go on.
        log_probs, places = totals.topk(
            min(max(2, 1 + len(prompt.ends)) * sampler.num_beams, int((totals > -math.inf).sum()))
        )
        parents, tokens = places // logits.shape[1], places % logits.shape[1]
        ids = torch.cat((beams.ids[parents], tokens[:, None]), dim=1)
        yield Beams(ids[: sampler.num_beams], log_probs[: sampler.num_beams])

        done = ended(ids)
        finished = done & (torch.arange(len(ids)) < sampler.num_beams)  # only the best k may finish
        if finished.any() and (best is None or log_probs[finished][0] > best.log_probs[0]):
            best = Beams(ids[finished][:1], log_probs[finished][:1])
        going = (~done).nonzero()[: sampler.num_beams, 0]
        beams = Beams(ids[going], log_probs[going])
        if best and (len(going) == 0 or best.log_probs[0] >= beams.log_probs[0]):  # a text only gets less likely
            yield best
            return
        window.select(parents[going])
        logits = window.feed(tokens[going, None])


def beam_search(window: Window, prompt: Prompt, sampler: Sampler, ended: Callable[[Tensor], Tensor]) -> list[int]:
    for beams in beam_steps(window, prompt, sampler, ended):
        best = beams.ids[0]
    return best.tolist()


def at_length(length: int, ends: Sequence[int] = ()) -> Callable[[Tensor], Tensor]:
    return lambda ids: torch.isin(ids[:, -1], torch.tensor(ends, dtype=torch.long)) | (ids.shape[1] >= length)


def _scores(logits: Tensor, sampler: Sampler, prompt: Prompt, beams: Beams) -> Tensor:
    """As in transformers, penalties lower log-probabilities and are not renormalised. Other stages keep the total."""
    require_finite(logits.amax(-1))
    history = None
    if sampler.reads_history:
        history = torch.cat((torch.tensor(prompt.ids).expand(len(logits), -1), beams.ids), dim=1)
    return additive_scores(sampler.steps, logits.log_softmax(-1), history)


def beams_as_text(
    model: Model, tokenizer: Tokenizer, prompt: Prompt, length: int, sampler: Sampler
) -> tuple[int, list[list[tuple[str, float]]]]:
    """For an explanation of `length` steps: the best text's first token, and each step's texts and probabilities."""
    steps = list(beam_steps(Window(model), prompt, sampler, at_length(length, prompt.ends)))
    texts = [list(zip(map(tokenizer.decode, ids.tolist()), logs.exp().tolist(), strict=True)) for ids, logs in steps]
    return int(steps[-1].ids[0, 0]), texts
