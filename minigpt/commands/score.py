"""minigpt score"""

import itertools
import math
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from minigpt.commands.flags import (
    RUN_HELP,
    add_json_flag,
    add_model_flags,
    add_sampler_flags,
    given_settings,
    print_json,
    samplers_for,
)
from minigpt.corpora.listing import list_files
from minigpt.corpora.reading import Reader
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.settings import sweep
from minigpt.limits import InputError
from minigpt.runs.loading import load
from minigpt.runs.run import Run
from minigpt.runs.trained import TrainedRun
from minigpt.scores.estimating import mean_of_results
from minigpt.scores.names import COST, OF_SAMPLES, OF_TEXTS, PER_TOKEN, as_text
from minigpt.support.arguments import (
    PROMPT_FILE_HELP,
    PROMPT_HELP,
    Once,
    chosen_seed,
    read_small_file,
)
from minigpt.support.display import read_typed, show_line, show_typed
from minigpt.support.files import refuse_overwriting, require_picture, write_table
from minigpt.support.page import Page
from minigpt.support.process import quick_imports
from minigpt.support.terminal import Terminal, progress_bar

NOTABLE_OVERLAP = 0.05  # any two texts in one language share a few stretches


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="*", metavar="RUN", help=f"{RUN_HELP} Several, such as seeds, are averaged.")
    add(
        "--prompt",
        type=read_typed,
        nargs="+",
        action="append",
        metavar="TEXT",
        help=f"Score the texts that follow this one. Several are averaged. {PROMPT_HELP} (default: the run's own)",
    )
    add(
        "--prompt_file",
        action="append",
        metavar="FILE",
        help=f"{PROMPT_FILE_HELP} Repeat it for several. (default: none)",
    )
    add("--truth", metavar="RUN", help="A model with the same tokens to stand as the truth. (default: the language)")
    add(
        "--text",
        type=Path,
        action=Once,
        metavar="FILE",
        help="Give the loss of this file or folder, and no more. (default: none)",
    )
    add("--encoding", default="utf-8", metavar="NAME", help="The encoding of --text. (default: %(default)s)")
    add("--field", default="text", metavar="NAME", help="The text's key in a .jsonl --text. (default: %(default)s)")
    add("--length", type=int, metavar="N", help="Tokens in each text. (default: 32, or 24 for a pretrained model)")
    add("--texts", type=int, metavar="N", help="Texts drawn for each setting. (default: what a few seconds allow)")
    add("--seed", type=int, default=0, metavar="N", help="The seed of the texts. -1 is fresh. (default: %(default)s)")
    add("--windows", type=int, metavar="N", help="Windows for the per-token scores. (default: as in training)")
    add("--sweep", action="store_true", help="Run each method across its range, beside any flags. (default: off)")
    add("--plot", type=Path, metavar="FILE", help="Draw each method's curve, as .png, .pdf or .svg. (default: none)")
    add(
        "--axes",
        nargs=2,
        choices=[*OF_TEXTS, *PER_TOKEN],
        metavar=("X", "Y"),
        help="The two scores to draw. (default: diversity and valid, or surprise where all is valid)",
    )
    add("--csv", type=Path, metavar="FILE", help="Write the table of samplers to a file. (default: none)")
    add_model_flags(parser)
    add_json_flag(parser)
    add_sampler_flags(parser, several=True)


def run(flags: Namespace) -> None:
    paths, prompts = _runs_and_prompts(flags)
    runs = [load(path, flags.device, flags.chat, flags.system) for path in paths]
    truth = load(flags.truth, flags.device) if flags.truth else None
    _check(flags, runs, truth)
    first, seed = runs[0], chosen_seed(flags.seed)
    settings = (sweep(len(first.tokenizer)) if flags.sweep else []) + given_settings(flags)
    samplers = [] if flags.text else samplers_for(first, settings)
    prompt = prompts if len(prompts) > 1 else prompts[0] if prompts else first.prompt
    for note in dict.fromkeys(note for each in prompts for note in first.notes_on(first.prepare(each))):
        print(note, file=sys.stderr)
    text = _read_text(flags, first) if flags.text else None
    with progress_bar("Scoring", len(runs)) as advance:
        results: list[dict[str, Any]] = [
            run.score(samplers, flags.windows, prompt, flags.length, flags.texts, seed + i, truth, advance)
            if text is None
            else _loss_of(run, text) | {"text": str(flags.text)}
            for i, run in enumerate(runs)
        ]
    result = results[0]
    if len(runs) > 1:
        result = mean_of_results(results) | {"runs": results}
        result.pop("prompts", None)  # each run has its own

    title = str(first) if len(runs) == 1 else f"The mean of {len(runs)} runs"
    if flags.plot:
        with quick_imports():
            from minigpt.plots import save
            from minigpt.scores.sweep import draw_sweep
        against = f", with {truth} standing as the truth" if truth else ""
        save(draw_sweep(f"{title}{against}: {_asked(result)}", samplers, result, flags.axes), flags.plot)
    if flags.csv:
        write_table(flags.csv, result["samplers"])
    if flags.json:
        print_json(result)
    else:
        _page(title, samplers, result).show(Terminal())


def _runs_and_prompts(flags: Namespace) -> tuple[list[str], list[str]]:
    """--prompt takes all the words after it. In `score --prompt TEXT RUN`, those after the first are the runs."""
    typed = flags.prompt or [[]]
    paths = flags.runs or typed[-1][1:]
    if not paths:
        raise InputError("Name a run to score, as in: minigpt score runs/abc")
    last = typed[-1] if flags.runs else typed[-1][:1]
    prompts = [*itertools.chain(*typed[:-1]), *last]
    return paths, [*prompts, *map(read_small_file, flags.prompt_file or ())]


def _loss_of(run: Run, text: str) -> dict[str, Any]:
    return {"floor": None, "kl": None, **run.loss(text), "trained_on": run.share_trained_on(text), "samplers": []}


def _read_text(flags: Namespace, run: Run) -> str:
    listing = list_files(flags.text)
    if listing.skipped:
        print(listing.about_skipped(), file=sys.stderr)
    return run.join(Reader(flags.encoding, flags.field, flag_prefix="--").read(listing.files))


def _check(flags: Namespace, runs: Sequence[Run], truth: Run | None) -> None:
    for a, b in itertools.combinations(runs, 2):
        if not (isinstance(a, TrainedRun) and isinstance(b, TrainedRun)):
            raise InputError(
                "Only runs that trained on one corpus are averaged. Score pretrained models one at a time."
            )
        if not a.same_corpus(b):
            raise InputError(f"{a.path} and {b.path} trained on different corpora. Score them one at a time.")
        if a.same_run(b):
            raise InputError(f"{a.path} and {b.path} are of one run, so they are not two seeds. Give each run once.")
    for output in filter(None, (flags.plot, flags.csv)):
        refuse_overwriting(
            output,
            [*(file for run in (*runs, truth) if run for file in run.files()), *map(Path, flags.prompt_file or ())],
        )
    if flags.text and (truth or flags.sweep or flags.plot or flags.csv or given_settings(flags)):
        raise InputError("--text gives the model's loss, which no sampler changes. Leave out the flags for samplers.")
    if flags.text and (flags.prompt or flags.prompt_file):
        raise InputError("--text gives the loss of the file alone. Leave out the prompt, or put it in the file.")
    if flags.plot:
        require_picture(flags.plot)
        if not runs[0].language and not truth:
            raise InputError("--plot needs the truth, and a text has none. Name a better model with --truth.")


def _asked(result: Mapping[str, Any]) -> str:
    if isinstance(result["prompt"], list):
        return f"texts of {result['length']} tokens after each of {len(result['prompt'])} prompts"
    return f'texts of {result["length"]} tokens after "{show_typed(result["prompt"][-30:])}"'


def _page(title: str, samplers: Sequence[Sampler], result: Mapping[str, Any]) -> Page:
    page, rows = Page(), result["samplers"]
    page.heading(show_line(title))
    if figures := [f"{name} {as_text(result, name)}" for name in ("loss", "floor", "kl") if result[name] is not None]:
        bits = f" a character ({result['loss'] / math.log(2):.3f} bits)" if result["kl"] is None else ""
        page.say(f"{', '.join(figures)} nats{bits}. ± is one standard error.")
    if (result.get("trained_on") or 0) >= NOTABLE_OVERLAP:
        share = f"about {result['trained_on']:.0%} of this text"
        page.say(f"This loss is not held out: the model trained on {share}. On new text, its loss will be higher.")
    if result.get("truth"):
        page.say(show_line(f"The truth here is {result['truth']}: a stand-in, and not the truth of any real language."))
    if not rows:
        return page
    entropy = "" if result["entropy"] is None else f" The truth's entropy is {as_text(result, 'entropy')}."
    headings = (f"Whole {_asked(result)}, from {result['texts']:,} of them.{entropy}", "Per token", "In samples")
    of_texts = OF_TEXTS | COST if any(sampler.search for sampler in samplers) else OF_TEXTS
    for heading, scores in zip(headings, (of_texts, PER_TOKEN, OF_SAMPLES), strict=True):
        if names := [name for name in scores if any(row.get(name) is not None for row in rows)]:
            page.heading(heading)
            labels = ("sampler", [row["label"] for row in rows])
            page.table([labels, *((name, [as_text(row, name) for row in rows]) for name in names)])
        if scores is of_texts:
            _add_notes(page, rows, result["texts"])
    return page


def _add_notes(page: Page, rows: Sequence[Mapping[str, Any]], texts: int) -> None:
    for row in rows:
        if row["conditioned"]:
            page.say(f"{row['label']} is judged against the truth conditioned on its constraint.")
    if fewer := [row["texts"] for row in rows if row["texts"] < texts]:
        page.say(f"Searches and constraints cost more, so they have fewer texts, down to {min(fewer):,}. See --texts.")
