"""Parses the command line as people type it, for both `minigpt` and `minigpt-train`."""

import re
import secrets
import sys
from argparse import Action, ArgumentParser, Namespace
from contextlib import nullcontext
from typing import Any, NoReturn

import webencodings

from minigpt import limits
from minigpt.limits import InputError
from minigpt.support.display import read_typed

VALUE_MARK = "\0"  # hides a value's leading dash from argparse. No real argument can hold it
PROMPT_HELP = r"\n, \t and \\ are read. An empty one starts from scratch."
PROMPT_FILE_HELP = "Take the prompt from a file, exactly as it is. - is standard input."


class Parser(ArgumentParser):
    """This parser reads `--top-p` as `--top_p`, and takes `-ing`, `-inf` or `--` as the value that a flag awaits."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for kind in (None, str, int, float, read_typed):
            self.register("type", kind, lambda word, kind=kind or str: kind(word.removeprefix(VALUE_MARK)))

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        nargs = {flag: action.nargs for action in self._actions for flag in action.option_strings}
        words = []
        awaits_value = False  # the last word was a flag that needs a value
        in_list = False  # the last flag takes several values
        for word in args:
            name = underscored(word).partition("=")[0]
            is_value = awaits_value or (in_list and not _is_flag(word))
            if is_value and word.startswith("-") and name not in nargs:
                words.append(VALUE_MARK + word)
                awaits_value = False
                continue
            words.append(underscored(word))
            awaits_value = name in nargs and nargs[name] != 0 and "=" not in word
            if word.startswith("-"):
                in_list = nargs.get(name) == "+"
        return super().parse_known_args(words, namespace)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message.replace(VALUE_MARK, '')}. See {self.prog} --help.")


class Once(Action):
    """This action stores a flag's value and refuses a second one, which would otherwise silently replace the first."""

    def __call__(self, parser: ArgumentParser, flags: Namespace, value: Any, flag: str | None = None) -> None:
        if getattr(flags, self.dest) is not None:
            raise InputError(f"{flag} was given twice, and takes one value. Give it once.")
        setattr(flags, self.dest, value)


def underscored(word: str) -> str:
    """Returns a flag with underscores in its name: `--top-p=0.9` becomes `--top_p=0.9`. Other words are unchanged."""
    name, equals, value = word.partition("=")
    return "--" + name[2:].replace("-", "_") + equals + value if _is_flag(name) else word


def _is_flag(word: str) -> bool:
    return bool(re.match(r"--[a-z]", word))


def add_prompt_flags(parser: ArgumentParser, purpose: str) -> None:
    flags = parser.add_mutually_exclusive_group()
    flags.add_argument(
        "--prompt",
        action=Once,
        type=read_typed,
        metavar="TEXT",
        help=f"{purpose} {PROMPT_HELP} (default: the run's own)",
    )
    flags.add_argument("--prompt_file", action=Once, metavar="FILE", help=f"{PROMPT_FILE_HELP} (default: none)")


def given_prompt(flags: Namespace) -> str | None:
    """Returns the prompt from --prompt or --prompt_file, or None if neither was given."""
    return flags.prompt if flags.prompt_file is None else read_small_file(flags.prompt_file)


def read_small_file(name: str) -> str:
    """Returns the text of a prompt's or a schema's file. The name - stands for standard input."""
    with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as file:
        data = file.read(limits.MOST["bytes of a prompt file"] + 1)
    limits.check("bytes of a prompt file", len(data), least=0)
    try:
        return webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError:
        raise InputError(f"{name} is not text in UTF-8 or UTF-16. Save it as UTF-8.") from None


def chosen_seed(seed: int, flag: str = "--seed") -> int:
    """Returns the seed. For -1, it draws a fresh one and prints it, so that the command can be repeated."""
    if seed == -1:
        seed = secrets.randbelow(10**6)
        print(f"The seed is {seed}. Repeat this with {flag} {seed}", file=sys.stderr)
    return seed
