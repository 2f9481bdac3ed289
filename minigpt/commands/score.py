"""minigpt score"""

import csv
import io
import itertools
import math
import statistics
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from minigpt.commands.flags import RUN_HELP, add_json_flag, add_sampler_flags, given_settings, print_json
from minigpt.decoding.settings import samplers_from, sweep
from minigpt.runs.loading import load
from minigpt.support.display import show_line
from minigpt.support.files import refuse_overwriting, write_output
from minigpt.support.process import quick_imports
from minigpt.support.terminal import Terminal

COLUMNS = ("tv", "tv_ideal", "impossible", "lost", "repeated", "copied")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help=f"{RUN_HELP} Several, such as seeds, are averaged.")
    add("--sweep", action="store_true", help="Run each method across its range, beside any flags. (default: off)")
    add("--windows", type=int, metavar="N", help="Windows of the language to measure on. (default: as in training)")
    add(
        "--plot", type=Path, metavar="FILE", help="Draw impossible against lost, as .png, .pdf or .svg. (default: none)"
    )
    add("--csv", type=Path, metavar="FILE", help="Write the table of samplers to a file. (default: none)")
    add_json_flag(parser)
    add_sampler_flags(parser, several=True)


def run(flags: Namespace) -> None:
    runs = [load(path) for path in flags.runs]
    first = runs[0]
    if other := next((run for run in runs if not run.same_corpus(first)), None):
        raise ValueError(f"{first.path} and {other.path} trained on different corpora. Score them one at a time.")
    for a, b in itertools.combinations(runs, 2):
        if a.same_run(b):
            raise ValueError(f"{a.path} and {b.path} are of one run, so they are not two seeds. Give each run once.")
    for output in filter(None, (flags.plot, flags.csv)):
        refuse_overwriting(output, (file for run in runs for file in run.files()))
    if flags.plot and not first.language:
        raise ValueError("--plot needs the truth, and a text has none. Leave it out, or score a run on a language.")
    settings = (sweep(len(first.tokenizer)) if flags.sweep else []) + given_settings(flags)
    samplers = samplers_from(settings) if settings else first.samplers
    results = [run.score(samplers, flags.windows) for run in runs]
    result = results[0]
    if len(runs) > 1:
        rows = [_across(each) for each in zip(*(result["samplers"] for result in results), strict=True)]
        result = {**_across(results), "samplers": rows, "runs": results}

    title = f"{first.path}, step {first.step}" if len(runs) == 1 else f"The mean of {len(runs)} runs"
    if flags.plot:
        with quick_imports():
            from minigpt.plots import save, tradeoff
        save(tradeoff.draw_tradeoff(title, samplers, result["samplers"]), flags.plot)
    if flags.csv:
        writer = csv.DictWriter(table := io.StringIO(), list(result["samplers"][0]))
        writer.writeheader()
        writer.writerows(result["samplers"])
        write_output(flags.csv, table.getvalue().encode())
    if flags.json:
        print_json(result)
    else:
        _show(title, result)


def _across(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Means over runs. The runs share their windows, so the standard error is that between runs."""
    merged = dict(rows[0])
    for name, value in rows[0].items():
        if isinstance(value, float) and not name.endswith("_se"):
            values = [row[name] for row in rows]
            merged[name], merged[f"{name}_se"] = statistics.fmean(values), statistics.stdev(values) / len(rows) ** 0.5
    return merged


def _show(title: str, result: Mapping[str, Any]) -> None:
    terminal = Terminal()
    terminal.say(show_line(title), "bold")
    figures = [f"{name} {_figure(result, name)}" for name in ("loss", "floor", "kl") if result[name] is not None]
    bits = f" ({result['loss'] / math.log(2):.3f} bits per character)" if result["kl"] is None else ""
    terminal.say(f"{', '.join(figures)} nats{bits}. ± is one standard error.\n")
    names = [name for name in COLUMNS if name in result["samplers"][0]]
    rows = ([row["label"], *(_figure(row, name) for name in names)] for row in result["samplers"])
    terminal.table(["sampler", *names], rows)


def _figure(row: Mapping[str, Any], name: str) -> str:
    value, error = row[name], row.get(f"{name}_se")
    if error is None:
        return f"{value:.4f}"
    tiny = 0 < value < 1e-3 and not name.startswith("tv")  # a tiny tv is only rounding
    return f"{value:.1e}±{error:.0e}" if tiny else f"{value:.4f}±{error:.4f}"
