"""Reads the two YAML forms of a language. Every mistake is reported with its file and line."""

import math
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple, NoReturn

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from minigpt import limits
from minigpt.limits import InputError
from minigpt.support.yaml_limits import read_yaml, text_loader, yaml_problem


class Rule(NamedTuple):
    """A rule says that in `state`, with this weight, the language emits some characters and goes `to` a state."""

    state: str
    emit: str
    to: str
    weight: float


class Definition(NamedTuple):
    rules: list[Rule]
    prompt: str | None
    description: str


def read_language(path: Path) -> Definition:
    try:
        return _read(path)
    except InputError:
        if path.suffix.lower() in (".yaml", ".yml") or _names_a_form(path):
            raise
        raise InputError(
            f"{path} is not a language, which is a YAML file. To learn it as a text, use --text."
        ) from None


def _names_a_form(path: Path) -> bool:
    """Returns whether the file mentions `phrases:` or `states:`, and so was meant as a language."""
    with open(path, "rb") as file:
        return bool(re.search(rb"(phrases|states) *:", file.read(2**16)))


def _read(path: Path) -> Definition:
    data = read_yaml(path)
    try:
        return _definition(yaml.compose(data, text_loader(data)))
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {yaml_problem(error)}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _definition(root: Node | None) -> Definition:
    if root is None:
        raise InputError("the file is empty. A language needs `phrases:` or `states:`.")
    top = _mapping(root, "`phrases:` or `states:`", allowed=("description", "prompt", "phrases", "states"))
    if ("phrases" in top) == ("states" in top):
        _fail(root, "a language needs either `phrases:` or `states:`, and not both.")
    rules = _phrases(top["phrases"][1]) if "phrases" in top else _states(top["states"][1])
    limits.check("characters emitted in a language", sum(len(rule.emit) for rule in rules))
    prompt, description = (_text(top[key][1]) if key in top else "" for key in ("prompt", "description"))
    return Definition(rules, prompt or None, description)


def _phrases(node: Node) -> list[Rule]:
    phrases = _mapping(node, "lines of `phrase: weight`").values()
    rules = [Rule("start", _emission(key), "start", _weight(value)) for key, value in phrases]
    if not any(rule.weight for rule in rules):
        _fail(node, "a dead end: no phrase has a weight above 0.")
    return rules


def _states(node: Node) -> list[Rule]:
    states = _mapping(node, "states, each with a list of edges")
    rules = []
    for state, (key, edges) in states.items():
        if isinstance(edges, MappingNode) or (isinstance(edges, ScalarNode) and edges.value):
            _fail(edges, f"state {state!r} needs a list of edges, each as `- {{emit: A, to: {state}, p: 1}}`.")
        state_rules = []
        for edge in edges.value if isinstance(edges, SequenceNode) else ():
            parts = _mapping(edge, "an edge, as `{emit: A, to: state, p: 1}`", allowed=("emit", "to", "p"))
            if missing := [name for name in ("emit", "to", "p") if name not in parts]:
                _fail(edge, f"this edge of state {state!r} lacks `{missing[0]}`.")
            to = _text(parts["to"][1])
            if to not in states:
                _fail(parts["to"][1], f"unknown state {to!r}. The states are: {', '.join(list(states)[:20])}.")
            state_rules.append(Rule(state, _emission(parts["emit"][1]), to, _weight(parts["p"][1])))
        if not any(rule.weight for rule in state_rules):
            _fail(key, f"state {state!r} is a dead end. Give it an edge with a weight above 0.")
        rules += state_rules

    first = next(iter(states))
    links = [(rule.state, rule.to) for rule in rules if rule.weight]
    forward = _reached(first, links)
    backward = _reached(first, [(b, a) for a, b in links])
    for state, (key, _) in states.items():
        if state not in forward:
            _fail(key, f"state {state!r} is unreachable from {first!r}. Add an edge to it, or remove it.")
    for state, (key, _) in states.items():
        if state not in backward:
            _fail(key, f"state {first!r} is unreachable from {state!r}. Text is endless, so add a way back.")
    return rules


def _reached(start: str, links: list[tuple[str, str]]) -> set[str]:
    """Returns the states that the links (from, to) lead to from `start`, including `start`."""
    neighbours: dict[str, list[str]] = {}
    for a, b in links:
        neighbours.setdefault(a, []).append(b)
    reached = {start}
    waiting = [start]
    while waiting:
        new = set(neighbours.get(waiting.pop(), ())) - reached
        reached |= new
        waiting += new
    return reached


def _mapping(node: Node, expected: str, allowed: tuple[str, ...] = ()) -> dict[str, tuple[Node, Node]]:
    """Returns a YAML mapping as {name: (key node, value node)}. The nodes know their lines, for error messages."""
    if not isinstance(node, MappingNode) or not node.value:
        _fail(node, f"expected {expected}.")
    entries: dict[str, tuple[Node, Node]] = {}
    for key, value in node.value:
        name = _text(key)
        if node.flow_style and name.isdigit() and value.value == "":  # YAML splits {p: 0,5} at the comma
            _fail(key, f"the stray {name!r} looks like a decimal comma. Write weights with a point, as 0.5.")
        if allowed and name not in allowed:
            _fail(key, f"unknown key {name!r}. The keys here are: {', '.join(allowed)}.")
        if name in entries:
            _fail(key, f"duplicate key {name!r}, first on line {entries[name][0].start_mark.line + 1}. Keep one.")
        entries[name] = key, value
    return entries


def _text(node: Node) -> str:
    if not isinstance(node, ScalarNode):
        _fail(node, "expected text. Put quotes around anything with brackets, a colon or a dash.")
    return unicodedata.normalize("NFC", node.value)


def _emission(node: Node) -> str:
    return _text(node) or _fail(node, 'an empty emission. Give at least one character, and quote a space: " ".')


def _weight(node: Node) -> float:
    text = _text(node)
    if "," in text:
        _fail(node, f"the weight {text!r} has a comma. Write a decimal point and no separators, as 0.5 or 1500.")
    if "%" in text:
        _fail(node, f"the weight {text!r} has a percent sign. Leave it out: weights need not sum to 1.")
    numerator, slash, denominator = text.partition("/")
    try:
        weight = float(numerator) / (float(denominator) if slash else 1)
    except (ValueError, ZeroDivisionError):
        weight = math.nan
    if not math.isfinite(weight):
        _fail(node, f"the weight {text!r} is not a number. Write it as 0.25 or 1/4.")
    if weight < 0:
        _fail(node, f"the weight {text} is negative. Use 0 or more.")
    if weight and not 1e-100 <= weight <= 1e100:
        _fail(node, f"the weight {text} is out of range. Keep it between 1e-100 and 1e100.")
    return weight


def _fail(node: Node, problem: str) -> NoReturn:
    raise InputError(f"line {node.start_mark.line + 1}: {problem}")
