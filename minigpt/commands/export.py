"""minigpt export"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from minigpt.runs.export import export
from minigpt.runs.loading import load_trained
from minigpt.support.display import show_line


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="A run folder, which means its best.ckpt, or a checkpoint file.")
    parser.add_argument("folder", type=Path, metavar="DIR", help="A new or empty folder.")


def run(flags: Namespace) -> None:
    export(load_trained(flags.run), flags.folder)
    print(f"Wrote {show_line(str(flags.folder))}. AutoModelForCausalLM and AutoTokenizer load it with from_pretrained.")
