"""The `minigpt` command. Each subcommand is a module with `add_arguments` and `run`."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from minigpt import __version__
from minigpt.support.arguments import Parser
from minigpt.support.process import command, quick_imports

COMMANDS = {
    "sample": "Write text with a trained run.",
    "explain": "Show what each stage of a sampler does to the next token's probabilities.",
    "score": "Measure a run, and each sampler on it, against the truth.",
    "eval": "Compare settings on questions with known answers.",
    "board": "Serve TensorBoard, with the Decoding tab.",
    "export": "Write a run as a folder that transformers loads.",
    "languages": "List the built-in languages.",
}


def main(arguments: Sequence[str] | None = None) -> None:
    with command("minigpt"):
        flags = parse(sys.argv[1:] if arguments is None else arguments)
        flags.command(flags)


def parse(arguments: Sequence[str]) -> Namespace:
    parser = Parser(prog="minigpt", description="Look inside decoding. To train a run, use minigpt-train.")
    parser.add_argument("--version", action="version", version=f"minigpt-lab {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name in arguments[:1]:  # only the chosen command pays for its imports
            with quick_imports():
                module = import_module(f"minigpt.commands.{name}")
            module.add_arguments(subparser)
            return subparser.parse_args(arguments[1:], Namespace(command=module.run))
    return parser.parse_args(arguments or ["--help"])
