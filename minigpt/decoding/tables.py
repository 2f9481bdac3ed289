"""An explanation, laid out as sentences and tables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from minigpt.decoding import stages
from minigpt.support.display import show_line, show_token, show_typed
from minigpt.support.page import Page

if TYPE_CHECKING:
    from minigpt.decoding.explanation import Explanation


MOST_BEAMS = 8
NO_WEIGHT = 5e-5  # it would show as 0.0000


def lay_out(explanation: "Explanation") -> Page:
    logits, outcomes = explanation.logits, explanation.outcomes
    shown, rest = shown_tokens(explanation)
    names = row_names(explanation.tokens, shown, rest)

    def column(probs: Tensor, zero: str) -> list[str]:
        cells = [zero if p == 0 else f"{p:.4f}" if p >= NO_WEIGHT else f"{p:.0e}" for p in by_row(probs, shown, rest)]
        return [*cells, f"{entropy(probs):.3f}"]

    page = Page()
    page.heading(show_line(explanation.title))
    page.say(f"The greedy pick is {names[0]}. The entropy is {entropy(logits.softmax(-1)):.3f} nats.")
    for note in explanation.notes:
        page.say(show_line(note))
    columns = [("token", [*names, "entropy"]), ("logit", [f"{x:.2f}" for x in logits[shown].tolist()])]
    if len(rest):
        columns.insert(1, ("rank", [f"{rank(logits, i):,}" for i in shown.tolist()]))
    columns += [(heading, column(truth, "0")) for heading, truth in explanation.truths.items()]
    columns.append(("softmax", column(logits.softmax(-1), "0")))
    reasons = []
    for outcome in outcomes:
        if not outcome.effects:
            columns.append((outcome.label, column(outcome.probs, "0")))
        for i, effect in enumerate(outcome.effects):
            heading = f"then {effect.label}" if i else effect.label
            columns.append((heading, column(effect.probs, "cut")))
            reasons.append(f"{'  ' if i else ''}{heading} {effect.why}.")
    page.table(columns)
    for reason in reasons:
        page.say(reason)

    for outcome in outcomes:
        if outcome.beams:
            *steps, [(best, p)] = outcome.beams
            page.heading(f'{outcome.label} writes "{show_typed(best)}", which has a probability of {p:.4g}')
            ranks = range(min(MOST_BEAMS, max(map(len, steps))))
            cells = [[f'"{show_typed(text)}" {p:.3g}' for text, p in beams] + [""] * len(ranks) for beams in steps]
            columns = [(f"beam {rank + 1}", [row[rank] for row in cells]) for rank in ranks]
            page.table([("step", [str(step + 1) for step in range(len(steps))]), *columns])

    if draws := int(outcomes[0].counts.sum()):
        page.heading(f"{draws:,} draws, with the expected count in brackets")
        columns = [("token", [*names, "not the leader"])]
        for outcome in outcomes:
            pairs = zip(by_row(outcome.counts, shown, rest), by_row(outcome.probs, shown, rest), strict=True)
            counts = [f"{n:.0f} ({p * draws:.1f})" for n, p in pairs]
            columns.append((outcome.label, [*counts, f"{1 - outcome.counts[shown[0]] / draws:.1%}"]))
        page.table(columns)
    return page


def shown_tokens(explanation: "Explanation", edges: bool = True) -> tuple[Tensor, Tensor]:
    """The ids that get a row each, likeliest first, and the rest.

    Of more tokens than there are rows: those with most weight in any column, and those on either side of each cut.
    """
    ranking = torch.from_numpy((-explanation.logits).numpy().argsort(kind="stable"))
    if len(ranking) <= explanation.rows:
        return ranking, ranking[:0]
    model = explanation.logits.softmax(-1)
    columns = [model, *explanation.truths.values(), *(outcome.probs for outcome in explanation.outcomes)]
    weight = torch.stack([column[ranking].float() for column in columns]).amax(0)
    shown = torch.zeros(len(ranking), dtype=torch.bool)
    shown[weight.topk(explanation.rows).indices] = True
    shown &= weight >= NO_WEIGHT
    shown[0] = True
    for outcome in explanation.outcomes if edges else ():
        kept, possible = ~outcome.cut[ranking], model[ranking] > 0
        edge = int(kept.nonzero()[-1])
        if edge + 1 < len(ranking) and possible[edge + 1] and weight[edge] >= NO_WEIGHT / len(ranking):
            shown[edge : edge + 2] = True
    return ranking[shown], ranking[~shown]


def row_names(tokens: Sequence[str], shown: Tensor, rest: Tensor) -> list[str]:
    names = [show_token(tokens[i]) for i in shown.tolist()]
    return [*names, f"{len(rest):,} more"] if len(rest) else names


def by_row(values: Tensor, shown: Tensor, rest: Tensor) -> list[float]:
    """Each shown token's value and then, if there are others, their sum."""
    own = values[shown].tolist()
    return [*own, values[rest].sum().item()] if len(rest) else own


def rank(logits: Tensor, token: int) -> int:
    return int((logits > logits[token]).sum()) + 1


def entropy(probs: Tensor) -> float:
    return abs(stages.entropy(probs.log()).item())
