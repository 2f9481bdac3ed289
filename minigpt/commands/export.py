"""minigpt export"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from minigpt.commands.flags import RUN_HELP
from minigpt.runs.export import export
from minigpt.runs.loading import load
from minigpt.support.display import show_line


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    parser.add_argument("folder", type=Path, metavar="DIR", help="A new or empty folder.")


def run(flags: Namespace) -> None:
    export(load(flags.run), flags.folder)
    print(f"Wrote {show_line(str(flags.folder))}. AutoModelForCausalLM and AutoTokenizer load it with from_pretrained.")
