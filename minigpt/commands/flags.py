"""The flags that several commands share."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from minigpt.decoding import settings
from minigpt.decoding.options import RANGES
from minigpt.decoding.steering import TEXT_FIELDS
from minigpt.support.arguments import Once, read_small_file
from minigpt.support.display import read_typed

RUN_HELP = "A run folder, which means its best.ckpt, a checkpoint file, hf:OWNER/MODEL, or a transformers folder."
MORE_HELP = {
    "logit_bias": "For example: ' Paris=-2' 1234=5.",
    "json_schema": "Give the JSON itself, or the name of a file.",
}


def add_stop_flag(parser: ArgumentParser) -> None:
    help = "End a sample just before this text. Repeat the flag for several. (default: none)"
    parser.add_argument("--stop", type=read_typed, action="append", metavar="TEXT", help=help)


def add_model_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--chat", action="store_true", help="Put the prompt in a pretrained model's chat template. (default: off)")
    add("--system", type=read_typed, action=Once, metavar="TEXT", help="A system prompt, with --chat. (default: none)")
    add("--device", default="cpu", help="Where the model runs, such as cuda or mps. (default: %(default)s)")


def add_sampler_flags(parser: ArgumentParser, several: bool) -> None:
    note = "Several values are compared side by side. With no sampler flag, a run's own settings are used."
    add = parser.add_argument_group("sampler", note if several else None).add_argument
    how: dict[str, Any] = {"nargs": "+", "action": "extend"} if several else {}
    for name, default in settings.FIELDS.items():
        help = f"{settings.help_for(name)} {MORE_HELP.get(name, '')} (default: {'off' if default is None else default})"
        if name in ("ban", "logit_bias"):  # all their values belong to one setting
            add(f"--{name}", type=read_typed, nargs="+", action="extend", metavar="TEXT", help=help)
        elif name in RANGES:
            add(f"--{name}", type=int if RANGES[name].whole else float, metavar="X", help=help, **how)
        else:
            once: dict[str, Any] = {"action": Once} if name in TEXT_FIELDS else {}
            add(f"--{name}", metavar="TEXT", help=help, **how or once)
    add(
        "--samplers",
        action="append",
        metavar="YAML",
        help="Whole settings, as in '[{top_k: 2}, {my_file.my_stage: 0.2}]'. (default: none)",
    )


def _schema_text(typed: str | list[str]) -> Any:
    if isinstance(typed, list):
        return list(map(_schema_text, typed))
    return typed if typed.lstrip().startswith("{") else read_small_file(typed)


def given_settings(flags: Namespace) -> list[Any]:
    """The settings that the flags ask for, which may be none."""
    setting = {name: getattr(flags, name) for name in settings.FIELDS if getattr(flags, name) is not None}
    if "json_schema" in setting:
        setting["json_schema"] = _schema_text(setting["json_schema"])
    listed = [each for text in flags.samplers or () for each in settings.parse(text)]
    return [*listed, setting] if setting else listed


def add_json_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print one JSON object and nothing else. (default: off)")


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))
