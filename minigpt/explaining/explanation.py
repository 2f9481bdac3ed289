"""What `minigpt explain` finds: the outcome of each sampler on one row of logits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from minigpt import limits
from minigpt.decoding import stages
from minigpt.decoding.drawing import pick_rows
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.settings import Setting, samplers_from
from minigpt.decoding.state import SamplerState, checked_logits
from minigpt.explaining import tables
from minigpt.explaining.outcome import Distribution, Outcome, outcome_of
from minigpt.explaining.rows import Rows, choose_rows
from minigpt.limits import InputError
from minigpt.support.page import Page
from minigpt.support.streams import Purpose, stream

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MANY_TOKENS = 100  # a larger vocabulary gets its tail drawn
BARS = 9


@dataclass(repr=False)
class Explanation:
    """A notebook displays this as tables, and `print` gives the text of `minigpt explain`."""

    tokens: Sequence[str]
    logits: Tensor
    outcomes: list[Outcome]
    draws: int = 0
    seed: int = 0
    rows: int = 12
    title: str = "The next token"
    truths: dict[str, Tensor] = field(default_factory=dict)
    """Probabilities to compare with, by their headings. The first is what the model should have learned."""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        limits.check("draws", self.draws, least=0)
        limits.check_whole("seed", self.seed, least=0)
        limits.check_whole("rows", self.rows, least=1)

    @property
    def truth(self) -> Tensor | None:
        return next(iter(self.truths.values()), None)

    def counts(self, outcome: Outcome) -> Tensor:
        """Returns how often each token comes up in `draws` draws. Every outcome gets the same random numbers."""
        uniforms = torch.from_numpy(stream(Purpose.SAMPLE, self.seed, 0).random((1, self.draws)))
        return pick_rows(outcome.probs[None], uniforms)[0].bincount(minlength=len(self.tokens))

    def choose_rows(self, count: int | None = None, edges: bool = True, also: int | None = None) -> Rows:
        """Returns the tokens to show. With `edges`, those on either side of each sampler's cut are among them."""
        columns = [*self.truths.values(), *(outcome.probs for outcome in self.outcomes)]
        cuts = [outcome.cut for outcome in self.outcomes] if edges else []
        return choose_rows(self.logits, columns, count or self.rows, cuts, also)

    def page(self) -> Page:
        return tables.lay_out(self)

    def figure(self, tail: bool = True) -> "Figure":
        """Draws each setting's probabilities as bars, with the truth marked. A large vocabulary gets its tail too."""
        from minigpt.plots.bars import Tail, draw_bars

        rows = self.choose_rows(BARS, edges=False)
        if not len(rows.rest):  # a small vocabulary keeps its own order, so that epochs compare
            rows = Rows(rows.shown.sort().values, rows.rest)
        panels = {outcome.label: rows.sums(outcome.probs) for outcome in self.outcomes}
        truth = None if self.truth is None else rows.sums(self.truth)
        if not tail or len(self.tokens) <= MANY_TOKENS:
            return draw_bars(self.title, rows.names(self.tokens), panels, truth)
        model = self.logits.softmax(-1)
        tails = {outcome.label: Tail(outcome.probs, ~outcome.cut) for outcome in self.outcomes}
        panels = {"before": rows.sums(model), **panels}
        return draw_bars(self.title, rows.names(self.tokens), panels, truth, (model, tails))

    def as_json(self, rows: Rows | None = None) -> dict[str, Any]:
        """Returns plain values, with an entry for each token in each list. Given `rows`, there is an entry per row."""
        names = list(self.tokens) if rows is None else rows.names(self.tokens)
        about_rows = {} if rows is None else {"ids": rows.shown.tolist(), "ranks": tables.ranks(self.logits, rows)}
        rows = rows or Rows(torch.arange(len(self.tokens)), torch.arange(0))

        def numbers(distribution: Distribution) -> dict[str, Any]:
            probs, cut = rows.sums(distribution.probs), rows.all_of(distribution.cut)
            return {"label": distribution.label, "probs": probs, "cut": cut, "entropy": _entropy(distribution.logits)}

        truths: list[Any] = [rows.sums(truth) for truth in self.truths.values()] or [None]
        return about_rows | {
            "title": self.title,
            "tokens": names,
            "logits": [logit if logit > -math.inf else None for logit in self.logits[rows.shown].tolist()],
            "softmax": rows.sums(self.logits.softmax(-1)),
            "truth": truths[0],
            "whole_truth": truths[-1],
            "greedy": self.tokens[int(self.logits.argmax())],
            "entropy": _entropy(self.logits),
            "notes": self.notes,
            "samplers": [
                numbers(outcome)
                | {
                    "counts": rows.sums(self.counts(outcome)),
                    "stages": [numbers(effect) | {"why": effect.why} for effect in outcome.effects],
                    "notes": outcome.notes,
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
) -> Explanation:
    """Explains one row of logits (V,) under each sampler, and counts `draws` tokens that are drawn with each.

    `tokens` names the logits, and `history` is the ids that the penalties see.
    """
    logits = logits.detach().cpu() if isinstance(logits, Tensor) else torch.tensor(logits, dtype=torch.float64)
    if logits.ndim != 1:
        raise InputError(f"explain takes one row of logits (V,), not the shape {(*logits.shape,)}.")
    logits = checked_logits(logits)
    names = [str(i) for i in range(len(logits))] if tokens is None else tokens
    if len(names) != len(logits):
        raise InputError(f"There are {len(logits)} logits and {len(names)} tokens. Give a name for each.")
    outcomes = []
    for sampler in samplers_from([{}] if samplers is None else samplers):
        if sampler.search or sampler.is_constrained:
            raise InputError(f"{sampler.label} looks at whole texts, so it needs a run and not only logits.")
        outcomes.append(outcome_of(logits, SamplerState.for_logits(sampler, logits[None], history, names), names))
    return Explanation(names, logits, outcomes, draws, seed, rows)


def _entropy(logits: Tensor) -> float:
    return abs(stages.entropy(logits).item())
