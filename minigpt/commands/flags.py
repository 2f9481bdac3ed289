"""The flags that several commands share."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from minigpt.decoding import settings
from minigpt.decoding.options import RANGES

RUN_HELP = "A run folder, which means its best.ckpt, a checkpoint file, hf:OWNER/MODEL, or a transformers folder."


def add_model_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--chat", action="store_true", help="Put the prompt in a pretrained model's chat template. (default: off)")
    add("--device", default="cpu", help="Where the model runs, such as cuda or mps. (default: %(default)s)")


def add_sampler_flags(parser: ArgumentParser, several: bool) -> None:
    note = "Several values are compared side by side. With no sampler flag, a run's own settings are used."
    add = parser.add_argument_group("sampler", note if several else None).add_argument
    how: dict[str, Any] = {"nargs": "+", "action": "extend"} if several else {}
    for name, default in settings.FIELDS.items():
        kind = str if name not in RANGES else int if RANGES[name].whole else float
        help = f"{settings.help_for(name)} (default: {'off' if default is None else default})"
        add(f"--{name}", type=kind, metavar="NAMES" if kind is str else "X", help=help, **how)
    add(
        "--samplers",
        action="append",
        metavar="YAML",
        help="Whole settings, as in '[{top_k: 2}, {my_file.my_stage: 0.2}]'. (default: none)",
    )


def given_settings(flags: Namespace) -> list[Any]:
    """The settings that the flags ask for, which may be none."""
    setting = {name: getattr(flags, name) for name in settings.FIELDS if getattr(flags, name) is not None}
    listed = [each for text in flags.samplers or () for each in settings.parse(text)]
    return [*listed, setting] if setting else listed


def add_json_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print one JSON object and nothing else. (default: off)")


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))
