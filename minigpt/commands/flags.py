"""The flags that several commands share."""

import inspect
import json
import re
from argparse import ArgumentParser, Namespace
from typing import Any

import yaml

from minigpt import settings
from minigpt.sampler import Sampler
from minigpt.yaml_limits import check_yaml

RUN_HELP = "A run folder, which means its best.ckpt, or a checkpoint file."


def add_sampler_flags(parser: ArgumentParser, several: bool) -> None:
    note = "Several values are compared side by side. With no sampler flag, a run's own settings are used."
    group = parser.add_argument_group("sampler", note if several else None)
    docstrings = dict(re.findall(r'(\w+): .*\n +"""(.*)"""', inspect.getsource(Sampler)))
    for name in settings.FIELDS:
        default = getattr(Sampler, name)
        group.add_argument(
            f"--{name}",
            type=int if default is None else type(default),
            nargs="+" if several else None,
            action="extend" if several else "store",
            metavar="NAME" if name == "order" else "X",
            help=f"{docstrings[name]} (default: {'all' if default is None else default})",
        )
    group.add_argument(
        "--samplers",
        action="append",
        metavar="YAML",
        help="Whole settings, as in '[{top_k: 2}, {my_file.my_stage: 0.2}]'. (default: none)",
    )


def given_settings(flags: Namespace) -> list[Any]:
    """The settings that the flags ask for, which may be none."""
    setting = {name: getattr(flags, name) for name in settings.FIELDS if getattr(flags, name) is not None}
    listed = []
    for text in flags.samplers or ():
        check_yaml(text, "--samplers")
        some = _numbers(yaml.load(text, yaml.BaseLoader))
        settings.samplers_from(some)
        listed += some
    return [*listed, setting] if setting else listed


def _numbers(value: Any) -> Any:
    """Text that reads as a number becomes one. YAML's own rule would leave 1e-3 as text."""
    if isinstance(value, list):
        return [_numbers(item) for item in value]
    if isinstance(value, dict):
        return {key: _numbers(item) for key, item in value.items()}
    try:
        return int(value) if value.removeprefix("-").isdigit() else float(value)
    except (ValueError, AttributeError):
        return value or None


def add_json_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print one JSON object and nothing else. (default: off)")


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))
