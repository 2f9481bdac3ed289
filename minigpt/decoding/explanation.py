"""What samplers do to one set of logits, stage by stage."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor

from minigpt import limits
from minigpt.decoding import tables
from minigpt.decoding.declaring import Seen
from minigpt.decoding.fast_sampling import pick, require_finite, shortlist
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.settings import Setting, samplers_from
from minigpt.decoding.shortlists import SHORTLISTS
from minigpt.decoding.steps import Step, all_listed
from minigpt.limits import InputError
from minigpt.support.display import show_token
from minigpt.support.page import Page
from minigpt.support.streams import Purpose, stream

if TYPE_CHECKING:
    from matplotlib.figure import Figure


MANY_TOKENS = 100


@dataclass(frozen=True)
class Effect:
    """One stage's work."""

    label: str
    probs: Tensor
    cut: Tensor
    """Marks the tokens that are cut by now, and not only too unlikely for a float."""
    why: str


@dataclass(frozen=True)
class Outcome:
    """One sampler's work."""

    label: str
    probs: Tensor
    counts: Tensor
    effects: list[Effect]
    beams: list[list[tuple[str, float]]]
    """For beam search: after each step, every beam's text and probability."""

    @property
    def cut(self) -> Tensor:
        return self.effects[-1].cut if self.effects else torch.zeros_like(self.probs, dtype=torch.bool)


@dataclass(repr=False)
class Explanation:
    """What `minigpt explain` shows. A notebook displays it as tables, and `print` gives the command's text."""

    tokens: Sequence[str]
    logits: Tensor
    outcomes: list[Outcome]
    rows: int = 12
    title: str = "The next token"
    truths: dict[str, Tensor] = field(default_factory=dict)
    """Probabilities to compare with, by their headings. The first is what the model should have learned."""
    notes: list[str] = field(default_factory=list)

    @property
    def truth(self) -> Tensor | None:
        return next(iter(self.truths.values()), None)

    def figure(self, tail: bool = True) -> "Figure":
        """Each setting's probabilities as bars, with the truth marked. A large vocabulary gets its tail drawn too."""
        from minigpt.plots.bars import draw_bars

        before = self.logits.softmax(-1) if tail and len(self.tokens) > MANY_TOKENS else None
        return draw_bars(
            self.title, self.tokens, {each.label: each.probs for each in self.outcomes}, self.truth, before
        )

    def page(self) -> Page:
        return tables.lay_out(self)

    def as_json(self) -> dict[str, Any]:
        return {
            "tokens": list(self.tokens),
            "logits": [logit if logit > -math.inf else None for logit in self.logits.tolist()],
            "truth": None if self.truth is None else self.truth.tolist(),
            "whole_truth": list(self.truths.values())[-1].tolist() if self.truths else None,
            "greedy": self.tokens[int(self.logits.argmax())],
            "entropy": tables.entropy(self.logits.softmax(-1)),
            "notes": self.notes,
            "samplers": [
                {
                    "label": outcome.label,
                    "probs": outcome.probs.tolist(),
                    "counts": outcome.counts.tolist(),
                    "entropy": tables.entropy(outcome.probs),
                    "stages": [{"label": e.label, "probs": e.probs.tolist(), "why": e.why} for e in outcome.effects],
                    "beams": [[{"text": text, "p": p} for text, p in step] for step in outcome.beams],
                }
                for outcome in self.outcomes
            ],
        }

    def __repr__(self) -> str:
        return str(self.page())

    def _repr_html_(self) -> str:
        return self.page().html()


def explain(
    logits: Any,
    samplers: Sampler | Sequence[Sampler | Setting] | None = None,
    tokens: Sequence[str] | None = None,
    history: Sequence[int] = (),
    draws: int = 0,
    seed: int = 0,
    rows: int = 12,
    search: Callable[[Sampler], tuple[int, list[list[tuple[str, float]]]]] | None = None,
    cut_off: Callable[[Sampler], Tensor] | None = None,
) -> Explanation:
    """Explains one row of logits (V,) under each sampler, and counts `draws` tokens drawn with each.

    `history` is the ids that the penalties see. A run brings `search`, for beam search's first token and beams,
    and `cut_off`, for where Mirostat has got to.
    """
    logits = logits.detach().cpu() if isinstance(logits, Tensor) else torch.tensor(logits, dtype=torch.float64)
    if logits.ndim != 1:
        raise InputError(f"explain takes one row of logits (V,), not the shape {(*logits.shape,)}.")
    names = [str(i) for i in range(len(logits))] if tokens is None else tokens
    if len(names) != len(logits):
        raise InputError(f"There are {len(logits)} logits and {len(names)} tokens. Give a name for each.")
    limits.check("draws", draws, least=0)
    limits.check_whole("seed", seed, least=0)
    limits.check_whole("rows", rows, least=1)
    uniforms = torch.from_numpy(stream(Purpose.SAMPLE, seed, 0).random((1, draws)))  # the same for every setting
    outcomes = []
    for sampler in samplers_from([{}] if samplers is None else samplers):
        logits, ids = sampler.checked(logits, history)
        last = sampler.search
        if last and cut_off and sampler.mirostat_tau:
            last = replace(last, options={"cut_off": cut_off(sampler)})
        effects = _effects(sampler, last, logits, ids, names)
        probs = effects[-1].probs if effects else logits.softmax(-1)
        beams: list[list[tuple[str, float]]] = []
        if sampler.num_beams > 1:
            if not search:
                raise InputError("Beam search looks ahead, so it needs a run and not only logits.")
            first, beams = search(sampler)
            probs = F.one_hot(torch.tensor(first), len(logits)).to(logits.dtype)
            effects[-1] = replace(effects[-1], probs=probs, cut=probs == 0)
        counts = pick(probs[None], uniforms)[0].bincount(minlength=len(probs))
        outcomes.append(Outcome(sampler.label, probs, counts, effects, beams))
    return Explanation(names, logits, outcomes, rows)


def _effects(
    sampler: Sampler, last: Step | None, logits: Tensor, history: Tensor | None, names: Sequence[str]
) -> list[Effect]:
    """Each step's probabilities are those of the sampler that ends with it. Its reason is for a coin that says yes."""
    require_finite(logits.amax(-1))
    steps, effects = [*sampler.steps, *filter(None, [last])], []
    rows = None if history is None else history[None]
    before, listed = logits, all_listed(steps, logits)
    for done, step in enumerate(steps, 1):
        if step.stage.function in SHORTLISTS:
            after = shortlist([step], before[None], None).whole(len(logits))[0]
        else:
            after = step(before, history, listed)
        by_chance = any(earlier.stage.by_chance for earlier in steps[:done])
        mixed = shortlist(sampler.steps[:done], logits[None], rows).whole(len(logits))[0] if by_chance else after
        if by_chance and step is last:
            before, after = mixed, (mixed := step(mixed))
        seen = Seen(
            before,
            after,
            tables.entropy(before.softmax(-1)),
            step.given(history, listed),
            lambda i: show_token(names[i]),
        )
        effects.append(Effect(step.label, mixed.softmax(-1), mixed == -math.inf, _why(step, seen)))
        before, listed = after, step.relist(listed, before, after)
    return effects


def _why(step: Step, seen: Seen) -> str:
    rule, kept = step.stage.why(seen, step.value), seen.after > -math.inf
    cut = int(((seen.logits > -math.inf) & ~kept).sum())
    if step.stage.kind != "filter" and not cut:
        return rule
    return f"{rule}: {int(kept.sum()):,} kept with a mass of {seen.logits.softmax(-1)[kept].sum():.4f}, {cut:,} cut"
