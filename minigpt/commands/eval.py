"""minigpt eval"""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from minigpt.commands.flags import (
    RUN_HELP,
    add_json_flag,
    add_model_flags,
    add_sampler_flags,
    add_stop_flag,
    given_settings,
    print_json,
    samplers_for,
)
from minigpt.corpora.listing import count_of
from minigpt.evaluating.comparing import OF_ANSWERS
from minigpt.evaluating.marking import compile_extract
from minigpt.evaluating.questions import EXAMPLE, read_questions
from minigpt.limits import InputError
from minigpt.runs.loading import load
from minigpt.scores.names import as_text
from minigpt.support.arguments import Once, chosen_seed
from minigpt.support.display import show_line, show_typed
from minigpt.support.files import refuse_overwriting, require_picture, write_table
from minigpt.support.page import Page
from minigpt.support.process import quick_imports
from minigpt.support.terminal import Terminal, progress_bar


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help=RUN_HELP)
    add("questions", type=Path, metavar="QUESTIONS", help=f"A .jsonl file of lines like {EXAMPLE}")
    add("--samples", type=int, default=8, metavar="K", help="Samples per question and setting. (default: %(default)s)")
    add("--length", type=int, metavar="N", help="The most characters in a sample. (default: 200)")
    add_stop_flag(parser)
    add(
        "--extract",
        action=Once,
        metavar="REGEX",
        help="The last match in a sample is its answer, and must equal a right one. (default: look for a right word)",
    )
    add("--seed", type=int, default=0, metavar="N", help="The same seed writes the same. -1 is fresh. (default: 0)")
    add("--encoding", default="utf-8", metavar="NAME", help="The encoding of the questions. (default: %(default)s)")
    add("--csv", type=Path, metavar="FILE", help="Write every sample and its mark to a file. (default: none)")
    add("--plot", type=Path, metavar="FILE", help="Draw accuracy against cost, as .png, .pdf or .svg. (default: none)")
    add_model_flags(parser)
    add_json_flag(parser)
    add_sampler_flags(parser, several=True)


def run(flags: Namespace) -> None:
    # All that can be refused without the model comes first, since loading one is slow.
    questions = read_questions(flags.questions, flags.encoding)
    compile_extract(flags.extract)
    settings = given_settings(flags)
    for question in questions:
        if question.system is not None and not flags.chat:
            raise InputError(f"{question.place}: a system prompt belongs to a chat. Add --chat.")
    if flags.plot:
        require_picture(flags.plot)
        if not questions[0].answers:
            raise InputError("--plot draws the accuracy, and these questions have no answers.")

    trained = load(flags.run, flags.device, flags.chat, flags.system)
    for output in filter(None, (flags.plot, flags.csv)):
        refuse_overwriting(output, [flags.questions, *trained.files()])
    samplers, seed = samplers_for(trained, settings), chosen_seed(flags.seed)
    with progress_bar("Answering") as advance:
        result = trained.eval(
            questions, samplers, flags.samples, flags.length, flags.stop, flags.extract, seed, advance
        )

    title = f"{trained}: {count_of(result['questions'], 'question')}, {count_of(result['k'], 'sample')} each"
    if flags.json:
        print_json(result)
    else:
        (_scores if questions[0].answers else _side_by_side)(title, result).show(Terminal())
    if flags.csv:
        rows = [row | {"answer": " | ".join(row["answer"])} for row in result["samples"]]
        write_table(flags.csv, rows, "utf-8-sig")  # without the mark, Excel garbles all but English
    if flags.plot:
        _plot(title, result, flags.plot)
    if result["unfinished"]:
        raise KeyboardInterrupt


def _scores(title: str, result: Mapping[str, Any]) -> Page:
    page, rows = Page(), result["samplers"]
    page.heading(show_line(title))
    columns = [(name, [as_text(row, name) for row in rows]) for name in (*OF_ANSWERS, "tokens")]
    verdicts = [("versus the best", [row["versus_best"] for row in rows])] if len(rows) > 1 else []
    page.table([("sampler", [show_line(row["label"]) for row in rows]), *columns, *verdicts])
    page.say("± is one standard error, over questions. tokens is the cost of all of a question's samples.")
    if len(rows) > 1:
        page.say(show_line(_verdict(rows, result["questions"])))
    if _votes_say_little(result):
        page.say("Most votes were ties between different texts, so majority says little. To vote, use --extract.")
    if (cut_short := max(row["cut_short"] for row in rows)) >= 0.1:
        page.say(f"Up to {cut_short:.0%} of a setting's samples reached --length. An answer after that is not seen.")
    for row in rows:
        if row["failed"]:
            page.say(show_line(f"{row['failed']:.0%} of the samples of {row['label']} failed their constraint."))
    _add_notes(page, result)
    return page


def _votes_say_little(result: Mapping[str, Any]) -> bool:
    return any(row["no_two_agree"] > 0.5 for row in result["samplers"]) and result["k"] > 1


def _verdict(rows: list[dict[str, Any]], questions: int) -> str:
    best = next(row["label"] for row in rows if row["versus_best"] == "best")
    close = [row["label"] for row in rows if row["versus_best"] == "cannot tell"]
    if not close:
        return f"{best} has the highest accuracy, by more than chance explains."
    few = count_of(questions, "question")
    return (
        f"With {few}, these cannot be told apart from {best}, which has the highest accuracy: "
        f"{'; '.join(close)}. The differences may be luck. To decide, add questions."
    )


def _side_by_side(title: str, result: Mapping[str, Any]) -> Page:
    page = Page()
    page.heading(show_line(title))
    width = max(len(show_line(row["label"])) for row in result["samplers"])
    for (number, prompt), rows in groupby(result["samples"], lambda row: (row["question"], row["prompt"])):
        page.heading(f"{number}. {show_typed(prompt)}")
        for row in rows:
            label = show_line(row["sampler"]) if row["sample"] == 1 else ""
            page.say(f"{label:{width}}  {show_typed(row['text'])}{'  (failed)' if row['failed'] else ''}")
    page.say('No line has the key "answer", so the samples are not marked.')
    _add_notes(page, result)
    return page


def _add_notes(page: Page, result: Mapping[str, Any]) -> None:
    for note in result["notes"]:
        page.say(show_line(note))
    if result["unfinished"]:
        page.say(f"It was stopped. The last {result['unfinished']:,} questions were not finished, and are left out.")


def _plot(title: str, result: Mapping[str, Any], path: Path) -> None:
    with quick_imports():
        from minigpt.plots import save
        from minigpt.plots.accuracy import draw_accuracy
        from minigpt.plots.curves import Point

    def points(name: str, share_of_cost: float) -> list[Point]:
        return [
            Point(
                row["tokens"] * share_of_cost,
                row[name],
                row["tokens_se"] and row["tokens_se"] * share_of_cost,
                row[f"{name}_se"],
                row["label"],
            )
            for row in result["samplers"]
        ]

    # One answer costs one sample, and a vote costs all k.
    votes = points("majority", 1) if result["k"] > 1 and not _votes_say_little(result) else []
    save(draw_accuracy(title, points("accuracy", 1 / result["k"]), votes), path)
