"""minigpt sample"""

import sys
from argparse import ArgumentParser, Namespace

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
from minigpt.decoding.endings import about_failures
from minigpt.decoding.sample import Sample
from minigpt.limits import InputError
from minigpt.runs.loading import load
from minigpt.searches.writing import Writer
from minigpt.support.arguments import add_prompt_flags, chosen_seed, given_prompt
from minigpt.support.display import show_text


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help=RUN_HELP)
    add_prompt_flags(parser, "The text to continue.")
    add(
        "--length",
        type=int,
        metavar="N",
        help="The most characters to write. (default: 200, or room for a whole record)",
    )
    add("--samples", type=int, default=1, metavar="N", help="Samples to write. (default: %(default)s)")
    add("--seed", type=int, default=0, metavar="N", help="The same seed writes the same. -1 is fresh. (default: 0)")
    add_stop_flag(parser)
    add("--stride", type=int, metavar="N", help="Tokens dropped when the context is full. (default: context / 8)")
    add_model_flags(parser)
    add_json_flag(parser)
    add_sampler_flags(parser, several=False)


def run(flags: Namespace) -> None:
    settings = given_settings(flags) or [{}]
    trained = load(flags.run, flags.device, flags.chat, flags.system)
    sampler, *others = samplers_for(trained, settings)
    if others:
        raise InputError("minigpt sample writes with one setting. Give either sampler flags or one in --samplers.")
    prompt, seed = given_prompt(flags), chosen_seed(flags.seed)
    prompt = trained.prompt if prompt is None else prompt
    writer = trained.writer(prompt, flags.length, flags.samples, sampler, seed, flags.stop, flags.stride)
    for note in trained.notes_on(writer.prompt):
        print(note, file=sys.stderr)
    if flags.json:
        samples = writer.write(flags.samples)
        texts = {"samples": [sample.text for sample in samples]}
        verdicts = {"endings": [sample.ending for sample in samples], "failed": [sample.failed for sample in samples]}
        print_json({"prompt": prompt, "sampler": sampler.label, "seed": seed} | texts | verdicts)
    else:
        on_one_line = trained.is_list or (trained.language and "\n" not in trained.tokenizer.tokens)
        divider = "" if on_one_line else "─" * 40 + "\n"
        samples = _print_samples(writer, flags.samples, f"{prompt}\n\n" if trained.chat else prompt, divider)
    if message := about_failures(samples):
        print(message, file=sys.stderr)


def _print_samples(writer: Writer, count: int, prompt: str, divider: str) -> list[Sample]:
    """The first sample appears as it is written. The others are written alongside it, and follow."""
    opening, by_number = prompt, {}
    for sample, piece in writer.stream(count):
        by_number[sample.number] = sample
        if sample.number == 0:
            print(show_text(opening + piece), end="", flush=True)
            opening = ""
    print(show_text(opening))
    for number in range(1, count):
        print(divider + show_text(prompt + by_number[number].text))
    return [by_number[number] for number in range(count)]
