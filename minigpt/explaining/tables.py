"""Lays an explanation out as sentences and tables."""

from typing import TYPE_CHECKING

from torch import Tensor

from minigpt.decoding import stages
from minigpt.explaining.outcome import Outcome
from minigpt.explaining.rows import NO_WEIGHT, Rows
from minigpt.support.display import show_line, show_typed
from minigpt.support.page import Column, Page

if TYPE_CHECKING:
    from minigpt.explaining.explanation import Explanation

MOST_BEAMS = 8


def lay_out(explanation: "Explanation") -> Page:
    page, rows, logits = Page(), explanation.choose_rows(), explanation.logits
    names = rows.names(explanation.tokens)
    page.heading(show_line(explanation.title))
    page.say(f"The greedy pick is {names[0]}. The entropy is {_entropy(logits.softmax(-1))} nats.")
    for note in explanation.notes:
        page.say(show_line(note))

    columns: list[Column] = [("token", [*names, "entropy"])]
    if len(rows.rest):
        columns.append(("rank", [f"{rank:,}" for rank in ranks(logits, rows)]))
    columns.append(("logit", [f"{logit:.2f}" for logit in logits[rows.shown].tolist()]))
    columns += [(heading, _cells(rows, truth)) for heading, truth in explanation.truths.items()]
    columns.append(("softmax", _cells(rows, logits.softmax(-1))))
    outcomes = explanation.outcomes
    if len(outcomes) > 1 and any(len(outcome.effects) > 1 for outcome in outcomes):
        # One table would not show where a setting's stages end and the next one's begin.
        for outcome in outcomes:
            page.heading(show_line(outcome.label))
            _add_stages(page, columns, [outcome], rows)
    else:
        _add_stages(page, columns, outcomes, rows)

    for outcome in explanation.outcomes:
        if outcome.beams:
            _add_beams(page, outcome)
    if explanation.draws:
        _add_draws(page, explanation, rows)
    return page


def ranks(logits: Tensor, rows: Rows) -> list[int]:
    return [int((logits > logits[token]).sum()) + 1 for token in rows.shown.tolist()]


def _add_stages(page: Page, first_columns: list[Column], outcomes: list[Outcome], rows: Rows) -> None:
    """Adds a table with a column per stage. Below it come a sentence per stage, and each setting's notes."""
    columns = list(first_columns)
    sentences = []
    for outcome in outcomes:
        if not outcome.effects:
            columns.append((outcome.label, _cells(rows, outcome.probs)))
        for place, effect in enumerate(outcome.effects):
            heading = f"then {effect.label}" if place else effect.label
            columns.append((heading, _cells(rows, effect.probs, effect.cut)))
            sentences.append(f"{'  ' if place else ''}{heading} {effect.why}.")
        whose = f"{outcome.label}: " if len(outcomes) > 1 else ""
        sentences += [show_line(whose + note) for note in outcome.notes]
    page.table(columns)
    for sentence in sentences:
        page.say(sentence)


def _cells(rows: Rows, probs: Tensor, cut: Tensor | None = None) -> list[str]:
    """Returns a column of probabilities, with their entropy below. After a stage, a 0 that is no cut shows as `~0`."""
    cells = [f"{p:.4f}" if p >= NO_WEIGHT else f"{p:.0e}" if p else "0" for p in rows.sums(probs)]
    if cut is not None:
        cells = [
            "cut" if is_cut else "~0" if cell == "0" else cell
            for cell, is_cut in zip(cells, rows.all_of(cut), strict=True)
        ]
    return [*cells, _entropy(probs)]


def _entropy(probs: Tensor) -> str:
    return f"{abs(stages.entropy(probs.log()).item()):.3f}"


def _add_beams(page: Page, outcome: Outcome) -> None:
    *steps, [(best, best_p)] = outcome.beams
    page.heading(f'{outcome.label} writes "{show_typed(best)}", which has a probability of {best_p:.4g}')
    columns: list[Column] = [("step", [str(step + 1) for step in range(len(steps))])]
    for place in range(min(MOST_BEAMS, max(map(len, steps)))):
        cells = [
            f'"{show_typed(beams[place][0])}" {beams[place][1]:.3g}' if place < len(beams) else "" for beams in steps
        ]
        columns.append((f"beam {place + 1}", cells))
    page.table(columns)


def _add_draws(page: Page, explanation: "Explanation", rows: Rows) -> None:
    draws = explanation.draws
    page.heading(f"{draws:,} draws, with the expected count in brackets")
    columns: list[Column] = [("token", [*rows.names(explanation.tokens), "not the top token"])]
    for outcome in explanation.outcomes:
        counts = rows.sums(explanation.counts(outcome))
        cells = [f"{count} ({p * draws:.1f})" for count, p in zip(counts, rows.sums(outcome.probs), strict=True)]
        columns.append((outcome.label, [*cells, f"{1 - counts[0] / draws:.1%}"]))
    page.table(columns)
