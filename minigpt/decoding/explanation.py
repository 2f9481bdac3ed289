"""What samplers do to one set of logits, stage by stage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from minigpt import limits
from minigpt.decoding import stages, tables
from minigpt.decoding.declaring import Seen
from minigpt.decoding.fast_sampling import pick, shortlist
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.settings import Setting, samplers_from
from minigpt.decoding.steps import Step
from minigpt.support.display import show_token
from minigpt.support.page import Page
from minigpt.support.streams import Purpose, stream

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Effect:
    """One stage's work."""

    label: str
    probs: Tensor
    why: str


@dataclass(frozen=True)
class Outcome:
    """One sampler's work."""

    label: str
    probs: Tensor
    counts: Tensor
    effects: list[Effect]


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

    def figure(self) -> "Figure":
        """Each setting's probabilities as bars, with the truth marked."""
        from minigpt.plots.bars import draw_bars

        return draw_bars(self.title, self.tokens, {each.label: each.probs for each in self.outcomes}, self.truth)

    def page(self) -> Page:
        return tables.lay_out(self)

    def as_json(self) -> dict[str, Any]:
        return {
            "tokens": list(self.tokens),
            "logits": [logit if logit > -math.inf else None for logit in self.logits.tolist()],
            "truth": None if self.truth is None else self.truth.tolist(),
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
) -> Explanation:
    """Explains one row of logits (V,) under each sampler, and counts `draws` tokens drawn with each."""
    logits = logits.detach().cpu() if isinstance(logits, Tensor) else torch.tensor(logits, dtype=torch.float64)
    if logits.ndim != 1:
        raise ValueError(f"explain takes one row of logits (V,), not the shape {(*logits.shape,)}.")
    names = [str(i) for i in range(len(logits))] if tokens is None else tokens
    if len(names) != len(logits):
        raise ValueError(f"There are {len(logits)} logits and {len(names)} tokens. Give a name for each.")
    limits.check("draws", draws, least=0)
    limits.check_whole("seed", seed, least=0)
    limits.check_whole("rows", rows, least=1)
    uniforms = torch.from_numpy(stream(Purpose.SAMPLE, seed, 0).random((1, draws)))  # the same for every setting
    outcomes = []
    for sampler in samplers_from([{}] if samplers is None else samplers):
        logits, ids = sampler._checked(logits, history)
        ids = None if ids is None else ids.unsqueeze(0)
        left = [
            shortlist(sampler.steps[:n], logits[None], ids).whole(len(logits))[0] for n in range(len(sampler.steps) + 1)
        ]
        effects = [
            Effect(step.label, after.softmax(-1), _why(step, before, after, ids, names))
            for step, before, after in zip(sampler.steps, left, left[1:], strict=False)
        ]
        probs = left[-1].softmax(-1)
        outcomes.append(
            Outcome(sampler.label, probs, pick(probs[None], uniforms)[0].bincount(minlength=len(probs)), effects)
        )
    return Explanation(names, logits, outcomes, rows)


def _why(step: Step, before: Tensor, after: Tensor, history: Tensor | None, names: Sequence[str]) -> str:
    given = step.given(None if history is None else history[0])
    seen = Seen(before, after, abs(stages.entropy(before).item()), given, lambda token: show_token(names[token]))
    rule, kept = step.stage.why(seen, step.value), after > -math.inf
    cut = int(((before > -math.inf) & ~kept).sum())
    if step.stage.kind != "filter" and not cut:
        return rule
    return f"{rule}: {int(kept.sum()):,} kept with a mass of {before.softmax(-1)[kept].sum():.4f}, {cut:,} cut"
