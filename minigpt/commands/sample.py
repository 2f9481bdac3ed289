"""minigpt sample"""

from argparse import ArgumentParser, Namespace
from collections import defaultdict

from minigpt.commands.flags import (
    RUN_HELP,
    add_json_flag,
    add_model_flags,
    add_sampler_flags,
    given_settings,
    print_json,
)
from minigpt.decoding.settings import samplers_from
from minigpt.limits import InputError
from minigpt.runs.loading import load
from minigpt.support.arguments import add_prompt_flags, chosen_seed, given_prompt
from minigpt.support.display import read_typed, show_text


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
    add(
        "--stop",
        type=read_typed,
        action="append",
        metavar="TEXT",
        help="End a sample just before this text. Repeat the flag for several. (default: none)",
    )
    add("--stride", type=int, metavar="N", help="Tokens dropped when the context is full. (default: context / 8)")
    add_model_flags(parser)
    add_json_flag(parser)
    add_sampler_flags(parser, several=False)


def run(flags: Namespace) -> None:
    sampler, *others = samplers_from(given_settings(flags) or [{}])
    if others:
        raise InputError("minigpt sample writes with one setting. Give either sampler flags or one in --samplers.")
    trained = load(flags.run, flags.device, flags.chat)
    prompt, seed = given_prompt(flags), chosen_seed(flags.seed)
    prompt = trained.prompt if prompt is None else prompt
    request = (prompt, flags.length, flags.samples, sampler, seed, flags.stop, flags.stride)
    if flags.json:
        print_json({"prompt": prompt, "sampler": sampler.label, "seed": seed, "samples": trained.generate(*request)})
        return

    # The first sample appears as it is written. The others are written alongside it, and follow.
    prompt = f"{prompt}\n\n" if trained.chat else prompt
    opening, later = prompt, defaultdict(list)
    for sample, piece in trained.stream(*request):
        if sample == 0:
            print(show_text(opening + piece), end="", flush=True)
            opening = ""
        else:
            later[sample].append(piece)
    print(show_text(opening))
    on_one_line = trained.is_list or (trained.language and "\n" not in trained.tokenizer.tokens)
    divider = "" if on_one_line else "─" * 40 + "\n"
    for sample in range(1, flags.samples):
        print(divider + show_text(prompt + "".join(later[sample])))
