"""Reads a YAML file's bytes, once it is known that the document stays small when its aliases expand."""

from pathlib import Path
from typing import Any

import yaml

from minigpt import limits
from minigpt.limits import InputError

LONGEST_KEY = 1024  # YAML's own limit, which a phrase may pass


class LongKeys(yaml.BaseLoader):
    """This loader accepts keys longer than YAML's limit of 1,024 characters, since a phrase is written as a key."""

    def stale_possible_simple_keys(self) -> None:
        for key in self.possible_simple_keys.values() if self.flow_level <= 2 else ():
            key.index = self.index  # as if it had only just begun
        super().stale_possible_simple_keys()


def text_loader(data: bytes | str) -> Any:
    """Returns a loader that keeps `01` and `no` as text and, given bytes, reads the byte order mark.

    The C loader is quicker, but it refuses long keys, so it is used only when every line is short.
    """
    short = max(map(len, data.splitlines()), default=0) < LONGEST_KEY
    return yaml.CBaseLoader if short and yaml.__with_libyaml__ else LongKeys


def read_yaml(path: Path) -> bytes:
    with open(path, "rb") as file:
        data = file.read(limits.MOST["bytes of YAML"] + 1)
    check_yaml(data, str(path))
    return data


def check_yaml(data: bytes | str, source: str) -> None:
    """Raises InputError if the YAML is invalid, too deeply nested, or too large once its aliases expand."""
    count = 0
    unclosed = []
    sizes: dict[str | None, int] = {}
    try:
        limits.check("bytes of YAML", len(data), least=0)
        for event in yaml.parse(data, text_loader(data)):
            if isinstance(event, yaml.AliasEvent):
                count += sizes.get(event.anchor, 1)
            elif isinstance(event, yaml.CollectionStartEvent):
                unclosed.append((event.anchor, count))
                count += 1
                limits.check("YAML nesting", len(unclosed))
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, before = unclosed.pop()
                sizes[anchor] = count - before
                limits.check("YAML values with aliases expanded", count)
            else:
                count += 1
    except yaml.YAMLError as error:
        raise InputError(f"{source}: {yaml_problem(error)}") from None
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def yaml_problem(error: yaml.YAMLError) -> str:
    """Returns a message that says where a YAML error is and how to fix it."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        problem = " ".join(filter(None, (error.context, error.problem)))
        advice = "Use plain spaces, not tabs or no-break ones, and quote symbols."
        return f"line {error.problem_mark.line + 1}: not valid YAML ({problem}). {advice}"
    return "this is not text in UTF-8 or UTF-16. Save it as UTF-8."
