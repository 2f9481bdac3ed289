"""The flags that several commands share."""

import json
import re
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from minigpt.decoding import engines, settings
from minigpt.decoding.options import COMMON, FILTERS, PENALTIES, RANGES, SEARCHES
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.steering import TEXT_FIELDS
from minigpt.limits import InputError
from minigpt.runs.run import Run
from minigpt.support.arguments import Once, read_small_file
from minigpt.support.display import read_typed, show_line

RUN_HELP = "A run folder, which means its best.ckpt, a checkpoint file, hf:OWNER/MODEL, or a transformers folder."
MORE_HELP = {
    "logit_bias": "For example: ' Paris=-2' 1234=5.",
    "json_schema": "Give the JSON itself, or the name of a file.",
}
GROUPS = {
    "common sampler flags": COMMON,
    "steering whole texts": [*TEXT_FIELDS, *SEARCHES, "length_penalty"],
    "penalties": [
        *(name for name in PENALTIES if name not in COMMON),
        *(name for name in settings.FIELDS if name.startswith(("penalt", "dry"))),
    ],
    "more filters and temperatures": [
        *(name for name in FILTERS if name not in COMMON),
        *(name for name in settings.FIELDS if name.startswith(("xtc", "dynatemp", "mirostat"))),
    ],
}
OTHER_FLAGS = "order, names and whole settings"
ENGINE_FLAGS = [name for name in engines.NAMES if name not in (*settings.FIELDS, "samplers")]
"""The flags that only another engine has. They work with --engine, and --help leaves them out."""


def add_stop_flag(parser: ArgumentParser) -> None:
    help = "End a sample just before this text. Repeat the flag for several. (default: none)"
    parser.add_argument("--stop", type=read_typed, action="append", metavar="TEXT", help=help)


def add_model_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--chat", action="store_true", help="Put the prompt in a pretrained model's chat template. (default: off)")
    add("--system", type=read_typed, action=Once, metavar="TEXT", help="A system prompt, with --chat. (default: none)")
    add("--device", default="cpu", help="Where the model runs, such as cuda or mps. (default: %(default)s)")


def add_sampler_flags(parser: ArgumentParser, several: bool) -> None:
    """Adds a flag for each field of `Sampler`. With `several`, a flag takes many values, to compare."""
    how: dict[str, Any] = {"nargs": "+", "action": "extend"} if several else {}
    note = "Several values are compared side by side. With no sampler flag, a run's own settings are used."
    groups = {title: parser.add_argument_group(title) for title in (*GROUPS, OTHER_FLAGS)}
    groups["common sampler flags"].description = note if several else None
    title_of = {name: title for title, names in GROUPS.items() for name in names}
    for name in dict.fromkeys([*title_of, *settings.FIELDS]):
        _add_field(groups[title_of.get(name, OTHER_FLAGS)].add_argument, name, how)

    add = groups[OTHER_FLAGS].add_argument
    help = "Whole settings, as in '[{top_k: 2}, {my_file.my_stage: 0.2}]'. (default: none)"
    add("--samplers", action="append", metavar="YAML", help=help)
    help = (
        f"Read the sampler flags as one of {', '.join(engines.ENGINES)} does, with its own names and defaults, "
        "as in --engine llama.cpp --temp 0.7 --repeat-penalty 1.1. (default: none)"
    )
    add("--engine", metavar="NAME", help=help, **how)
    _add_engine_flags(add, how)


def _add_field(add: Callable[..., Any], name: str, how: dict[str, Any]) -> None:
    default = settings.FIELDS[name]
    help = f"{settings.help_for(name)} {MORE_HELP.get(name, '')} (default: {'off' if default is None else default})"
    if name in ("ban", "logit_bias", "dry_breakers"):  # all their values belong to one setting
        add(f"--{name}", type=read_typed, nargs="+", action="extend", metavar="TEXT", help=help)
    elif name == "name":
        add("--name", action=Once, metavar="TEXT", help=help)
    elif name == "penalties_skip_prompt":
        add(f"--{name}", nargs="?", const="true", metavar="true", help=help)
    elif name in RANGES:
        add(f"--{name}", type=int if RANGES[name].whole else float, metavar="X", help=help, **how)
    else:
        once: dict[str, Any] = {"action": Once} if name in TEXT_FIELDS else {}
        add(f"--{name}", metavar="TEXT", help=help, **how or once)


def _add_engine_flags(add: Callable[..., Any], how: dict[str, Any]) -> None:
    """Each is a flag in its own right, or argparse would take --temp as short for --temperature."""
    for name in ENGINE_FLAGS:
        if name in settings.LISTS:
            add(f"--{name}", type=read_typed, action="append", help=SUPPRESS)
        elif name in engines.SWITCHES:
            add(f"--{name}", nargs="?", const="true", help=SUPPRESS)
        else:
            add(f"--{name}", help=SUPPRESS, **how)
    # llama.cpp has these other spellings for two flags that mean the same here.
    add("-l", dest="logit_bias", action="append", help=SUPPRESS)
    add("-j", "-jf", "--json_schema_file", dest="json_schema", help=SUPPRESS, **how or {"action": Once})


def _schema_text(typed: str | list[str]) -> Any:
    if isinstance(typed, list):
        return list(map(_schema_text, typed))
    return typed if typed.lstrip().startswith("{") else read_small_file(typed)


def given_settings(flags: Namespace) -> list[Any]:
    """The settings that the flags ask for, which may be none."""
    names = ["engine", *settings.FIELDS, *ENGINE_FLAGS]
    setting = {name: getattr(flags, name) for name in names if getattr(flags, name) is not None}
    for name in setting.keys() - settings.TEXTS:  # a flag that takes several values would swallow `-n 20`
        for value in setting[name] if isinstance(setting[name], list) else ():
            if re.fullmatch("-(?!inf)[a-z]+", str(value)):
                raise InputError(
                    f"{value} is not a flag here. Leave it out. The model comes first, and -n is --length."
                )
    if "json_schema" in setting:
        setting["json_schema"] = _schema_text(setting["json_schema"])
    listed = []
    for text in flags.samplers or ():
        if _is_llama_cpp_order(text, flags):
            setting["samplers"] = text
        else:
            listed += settings.parse(text)
    _check_engine(setting, listed)
    return [*listed, setting] if setting else listed


def _is_llama_cpp_order(text: str, flags: Namespace) -> bool:
    """llama.cpp has a --samplers too. It lists stages, as in `top_k;temperature`."""
    return bool(re.fullmatch(r"[\w;-]+", text)) and (";" in text or flags.engine is not None)


def _check_engine(setting: dict[str, Any], listed: list[Any]) -> None:
    foreign = [name for name in setting if name not in settings.FIELDS]
    if foreign and "engine" not in setting:
        owners = engines.owners_of(foreign[0])
        flag = "--samplers with semicolons" if foreign[0] == "samplers" else f"--{foreign[0].replace('_', '-')}"
        ours = engines.ENGINES[owners[0]].field_of(foreign[0])
        other_cure = f", or use --{ours} for that stage alone" if ours in settings.FIELDS else ""
        raise InputError(f"{flag} is a flag of {' and '.join(owners)}. Add --engine {owners[0]}{other_cure}.")
    if listed and list(setting) == ["engine"]:
        raise InputError("--engine does not reach into --samplers. Put it in each setting, as in '[{engine: vllm}]'.")


def samplers_for(run: Run, given: list[Any] | None) -> list[Sampler]:
    """Returns the samplers for this run. On stderr, it says what another engine's setting switched on unasked."""
    samplers = run.samplers_from(given or None)
    say_what_is_left_out(run, given)
    for note in dict.fromkeys(sampler.engine_note for sampler in samplers if sampler.engine_note):
        print(show_line(note), file=sys.stderr)
    return samplers


def say_what_is_left_out(run: Run, given: list[Any] | None) -> None:
    """If the run's own settings are used and some of them name code, this says so on stderr."""
    if not given and (note := run.about_left_out_settings()):
        print(note, file=sys.stderr)


def add_json_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print one JSON object and nothing else. (default: off)")


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))
