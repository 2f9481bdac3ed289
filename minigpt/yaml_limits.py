"""Reads a YAML file's bytes, once it is known that the document stays small when its aliases expand."""

from pathlib import Path

import yaml

from minigpt import limits

# BaseLoader keeps `01` and `no` as text and, given bytes, reads the BOM.
TextLoader = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader


def read_yaml(path: Path) -> bytes:
    try:
        limits.check("bytes of YAML", path.stat().st_size, least=0)
        data = path.read_bytes()
        check_yaml(data)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return data


def check_yaml(data: bytes | str) -> None:
    count, sizes, unclosed = 0, {}, []
    try:
        for event in yaml.parse(data, TextLoader):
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
        raise ValueError(describe(error)) from None


def describe(error: yaml.YAMLError) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        problem = " ".join(filter(None, (error.context, error.problem)))
        return f"line {error.problem_mark.line + 1}: not valid YAML ({problem}). Indent with spaces, and quote symbols."
    return "this is not text in UTF-8 or UTF-16. Save it as UTF-8."
