"""minigpt explain"""

import math
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from rich.text import Text
from torch import Tensor

from minigpt import limits, stages
from minigpt.arguments import add_prompt_flags, chosen_seed, given_prompt
from minigpt.commands.flags import RUN_HELP, add_json_flag, add_sampler_flags, given_settings, print_json
from minigpt.display import read_typed, show_line, show_token, show_typed
from minigpt.explanation import count_draws, trace
from minigpt.files import refuse_overwriting
from minigpt.process import quick_imports
from minigpt.run import load
from minigpt.sampler import Sampler
from minigpt.settings import samplers_from
from minigpt.terminal import Terminal
from minigpt.tokenizer import normalise


@dataclass(frozen=True)
class Question:
    """The logits to explain, and the settings to explain them under."""

    title: str
    tokens: list[str]
    logits: Tensor
    samplers: list[Sampler]
    truth: Tensor | None = None
    note: str = ""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", metavar="RUN", help=RUN_HELP)
    add_prompt_flags(parser, "Explain the token after this text.")
    add("--logits", type=float, nargs="+", metavar="X", help="Explain these logits, with no run. (default: none)")
    add(
        "--tokens",
        type=read_typed,
        nargs="+",
        metavar="TEXT",
        help="A name for each of --logits. (default: 0, 1, 2, ...)",
    )
    add("--draws", type=int, default=0, metavar="N", help="Draw this many tokens, and count them. (default: 0)")
    add("--seed", type=int, default=0, metavar="N", help="The seed of the draws. -1 is fresh. (default: %(default)s)")
    add("--rows", type=int, default=12, metavar="N", help="Show this many of the likeliest. (default: %(default)s)")
    add("--plot", type=Path, metavar="FILE", help="Draw the bars to a .png, .pdf or .svg file. (default: none)")
    add_json_flag(parser)
    add_sampler_flags(parser, several=True)


def run(flags: Namespace) -> None:
    if (flags.run is None) == (flags.logits is None):
        raise ValueError("Give either a run or --logits, as in: minigpt explain --logits 3 2 1 --top_p 0.9")
    limits.check_whole("rows", flags.rows, least=1)
    flags.prompt, flags.seed = given_prompt(flags), chosen_seed(flags.seed)
    if flags.plot:
        refuse_overwriting(flags.plot, [Path(name) for name in (flags.run, flags.prompt_file) if name])
    question = _from_logits(flags) if flags.run is None else _from_run(flags)
    probs = {sampler.label: sampler.probs(question.logits) for sampler in question.samplers}
    counts = {label: count_draws(p, flags.draws, flags.seed) for label, p in probs.items()}
    if flags.plot:
        with quick_imports():
            from minigpt.plots import bars, save
        save(bars.draw_bars(question.title, question.tokens, probs, question.truth), flags.plot)
    if flags.json:
        print_json(_as_json(question, probs, counts))
    else:
        _show(question, probs, counts, flags.rows)


def _from_logits(flags: Namespace) -> Question:
    tokens = [normalise(token) for token in flags.tokens or map(str, range(len(flags.logits)))]
    if len(tokens) != len(flags.logits):
        raise ValueError(f"There are {len(flags.logits)} --logits and {len(tokens)} --tokens. Give a name for each.")
    if flags.prompt is not None:
        raise ValueError("--prompt needs a run. Leave it out with --logits.")
    logits = torch.tensor(flags.logits, dtype=torch.float64)
    return Question("The next token", tokens, logits, samplers_from(given_settings(flags) or [{}]))


def _from_run(flags: Namespace) -> Question:
    if flags.tokens:
        raise ValueError("--tokens names the --logits. Leave it out with a run, which has its own.")
    trained, settings = load(flags.run), given_settings(flags)
    prompt = trained.prompt if flags.prompt is None else flags.prompt
    logits = trained.logits(prompt)
    visible = trained.tokenizer.decode(trained.encode(prompt)[-trained.model.context :])
    truth, note = None, ""
    if trained.language:
        try:
            truth = torch.tensor(list(trained.language.next_token_probs(visible).values()))
        except ValueError as error:
            note = f"{error} So there is no truth to compare with."
    title = f'The next token after "{"…" * (len(visible) > 40)}{show_typed(visible[-40:])}"'
    samplers = samplers_from(settings) if settings else trained.samplers
    return Question(title, trained.tokenizer.tokens, logits, samplers, truth, note)


def _as_json(question: Question, probs: dict[str, Tensor], counts: dict[str, Tensor]) -> dict[str, Any]:
    return {
        "tokens": question.tokens,
        "logits": [logit if logit > -math.inf else None for logit in question.logits.tolist()],
        "truth": None if question.truth is None else question.truth.tolist(),
        "greedy": question.tokens[question.logits.argmax()],
        "entropy": _entropy(question.logits.softmax(-1)),
        "samplers": [
            {
                "label": sampler.label,
                "probs": probs[sampler.label].tolist(),
                "counts": counts[sampler.label].tolist(),
                "entropy": _entropy(probs[sampler.label]),
                "stages": [
                    {"label": step.label, "probs": step.probs.tolist(), "why": step.why}
                    for step in trace(sampler, question.logits)
                ],
            }
            for sampler in question.samplers
        ],
    }


def _show(question: Question, probs: dict[str, Tensor], counts: dict[str, Tensor], rows: int) -> None:
    terminal, logits = Terminal(), question.logits
    shown, rest = logits.argsort(descending=True, stable=True).tensor_split([rows])
    names = [show_token(question.tokens[i]) for i in shown.tolist()] + [f"{len(rest)} more"] * bool(len(rest))

    def by_row(values: Tensor) -> list[float]:
        return [*values[shown].tolist(), values[rest].sum().item()][: len(names)]

    def column(values: Tensor, zero: str = "cut") -> list[Any]:
        cells = [Text(zero, "dim") if p == 0 else f"{p:.4f}" if p >= 5e-5 else f"{p:.0e}" for p in by_row(values)]
        return [*cells, f"{_entropy(values):.3f}"]

    def table(columns: list[tuple[str, list[Any]]], last: str) -> None:
        """As many tables as the terminal's width needs, each with the tokens at its left."""
        fit = max(1, (terminal.width - 10) // (max(max(len(head), *map(len, cells)) for head, cells in columns) + 2))
        for start in range(0, len(columns), fit):
            headers, cells = zip(*columns[start : start + fit], strict=True)
            terminal.say()
            terminal.table(["token", *headers], zip([*names, last], *cells, strict=True))

    terminal.say(show_line(question.title), "bold")
    terminal.say(f"The greedy pick is {names[0]}. The entropy is {_entropy(logits.softmax(-1)):.3f} nats.")
    if question.note:
        terminal.say(show_line(question.note))
    columns = [("logit", [f"{x:.2f}" for x in logits[shown].tolist()] + [""] * (1 + bool(len(rest))))]
    columns += [] if question.truth is None else [("truth", column(question.truth, "0"))]
    columns.append(("softmax", column(logits.softmax(-1), "0")))
    reasons = []
    for sampler in question.samplers:
        steps = trace(sampler, logits)
        columns += [(f"then {step.label}" if i else step.label, column(step.probs)) for i, step in enumerate(steps)]
        columns += [] if steps else [(sampler.label, column(probs[sampler.label], "0"))]
        reasons += [f"{'  then ' * bool(i)}{step.label} {step.why}." for i, step in enumerate(steps)]
    table(columns, "entropy")
    if reasons:
        terminal.say("\n" + "\n".join(reasons))

    if draws := int(next(iter(counts.values())).sum()):
        terminal.say(f"\n{draws:,} draws, with the expected count in brackets", "bold")
        columns = []
        for label, drawn in counts.items():
            cells = [f"{n:.0f} ({p * draws:.1f})" for n, p in zip(by_row(drawn), by_row(probs[label]), strict=True)]
            columns.append((label, [*cells, f"{1 - drawn[shown[0]] / draws:.1%}"]))
        table(columns, "not the leader")


def _entropy(probs: Tensor) -> float:
    return abs(stages.entropy(probs.log()).item())
