"""minigpt explain"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from minigpt.commands.flags import (
    RUN_HELP,
    add_json_flag,
    add_model_flags,
    add_sampler_flags,
    add_stop_flag,
    given_settings,
    print_json,
    say_what_is_left_out,
)
from minigpt.corpora.tokenizer import normalise
from minigpt.explaining.attention import AttentionMap
from minigpt.explaining.explanation import Explanation, explain
from minigpt.explaining.whole_texts import WholeTexts
from minigpt.limits import InputError
from minigpt.runs.loading import load
from minigpt.support.arguments import Once, add_prompt_flags, chosen_seed, given_prompt
from minigpt.support.display import read_typed
from minigpt.support.files import refuse_overwriting
from minigpt.support.process import quick_imports
from minigpt.support.terminal import Terminal


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", metavar="RUN", help=RUN_HELP)
    add_prompt_flags(parser, "Explain the token after this text.")
    add(
        "--logits",
        type=float,
        nargs="+",
        action=Once,
        metavar="X",
        help="Explain these logits, with no run. (default: none)",
    )
    add(
        "--tokens",
        type=read_typed,
        nargs="+",
        action=Once,
        metavar="TEXT",
        help="A name for each logit. (default: 0, 1, 2, ...)",
    )
    add(
        "--history",
        type=read_typed,
        nargs="+",
        action=Once,
        metavar="TEXT",
        help="The --tokens written so far. (default: none)",
    )
    add(
        "--written",
        type=int,
        nargs="+",
        default=(),
        metavar="ID",
        help="Tokens after the prompt, by id. (default: none)",
    )
    add(
        "--attention",
        action="store_true",
        help="Show what each head attends to. --plot draws a heat map. (default: off)",
    )
    add("--whole", action="store_true", help="Count whole texts, in place of the next token. (default: off)")
    add(
        "--length",
        type=int,
        metavar="N",
        help="The tokens that a search looks ahead. With --whole, the most characters in a text. "
        "(default: 8, or 32 for whole texts that can end)",
    )
    add_stop_flag(parser)
    add(
        "--draws",
        type=int,
        metavar="N",
        help="Draw this many tokens or whole texts, and count them. (default: 0, or up to 2,000 with --whole)",
    )
    add("--seed", type=int, default=0, metavar="N", help="The seed of the draws. -1 is fresh. (default: %(default)s)")
    add("--rows", type=int, default=12, metavar="N", help="Show this many of the likeliest. (default: %(default)s)")
    add("--plot", type=Path, metavar="FILE", help="Draw a figure to a .png, .pdf or .svg file. (default: none)")
    add_model_flags(parser)
    add_json_flag(parser)
    add_sampler_flags(parser, several=True)


def run(flags: Namespace) -> None:
    if (flags.run is None) == (flags.logits is None):
        raise InputError("Give either a run or --logits, as in: minigpt explain --logits 3 2 1 --top_p 0.9")
    if flags.plot:
        refuse_overwriting(flags.plot, [Path(name) for name in (flags.run, flags.prompt_file) if name])
    explanation = _explain(flags)
    if flags.plot:
        with quick_imports():
            from minigpt.plots import save
        save(explanation.figure(), flags.plot)
    if flags.json:
        print_json(explanation.as_json())
    else:
        explanation.page().show(Terminal())


def _explain(flags: Namespace) -> Explanation | WholeTexts | AttentionMap:
    prompt, settings, seed = given_prompt(flags), given_settings(flags) or None, chosen_seed(flags.seed)
    if flags.run is not None:
        if flags.tokens or flags.history:
            raise InputError("--tokens and --history go with --logits. A run has its own tokens, and takes a --prompt.")
        if flags.whole and flags.written:
            raise InputError("--whole counts texts from the prompt on. Leave out --written.")
        if flags.attention and (flags.whole or flags.written or settings):
            raise InputError("--attention shows the model itself, after the prompt. Leave out the flags for sampling.")
        trained = load(flags.run, flags.device, flags.chat, flags.system)
        if flags.attention:
            return trained.explain_attention(prompt)
        say_what_is_left_out(trained, settings)
        if flags.whole:
            return trained.explain_whole(prompt, settings, flags.draws, seed, flags.rows, flags.length, flags.stop)
        length = 8 if flags.length is None else flags.length
        return trained.explain(prompt, settings, flags.draws or 0, seed, flags.rows, length, flags.written, flags.stop)
    if prompt is not None or flags.written or flags.whole or flags.stop or flags.attention:
        raise InputError(
            "--prompt, --written, --stop, --whole and --attention need a run. With --logits, use --history."
        )
    tokens = [normalise(token) for token in flags.tokens or map(str, range(len(flags.logits)))]
    written = [normalise(token) for token in flags.history or ()]
    if unknown := set(written) - set(tokens):
        raise InputError(f"--history has {min(unknown)!r}, which is not one of the --tokens.")
    return explain(flags.logits, settings, tokens, list(map(tokens.index, written)), flags.draws or 0, seed, flags.rows)
