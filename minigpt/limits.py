"""The largest inputs that are accepted, and the error that refuses an input. docs/limits.md lists them for users."""

from numbers import Integral
from typing import Any

MOST = {
    "samples": 100_000,
    "length": 1_000_000,
    "characters in all samples": 100_000_000,
    "draws": 10_000_000,
    "settings": 1_000,
    "num_beams": 65_536,
    "best_of": 65_536,
    "particles": 65_536,
    "logits of all beams or particles": 2**26,
    "characters in a pattern": 10_000,
    "characters in a schema": 100_000,
    "characters in all bans": 20_000,
    "tokens in an attention map": 1_024,
    "prompts": 10_000,
    "questions": 100_000,
    "bytes of questions": 100_000_000,
    "samples of all questions": 1_000_000,
    "biased tokens": 100_000,
    "steps of beams shown": 200,
    "written tokens": 2_000,
    "bytes of a request": 100_000,
    "characters of a prompt in the tab": 5_000,
    "length in the tab": 1_000,
    "beams in the tab": 32,
    "texts of a search in the tab": 64,
    "tokens of attention in the tab": 512,
    "jobs in the tab": 100,
    "logits in the tab": 1_000,
    "bytes of logs in the tab": 500_000_000,
    "vocabulary": 65_536,
    "layers": 128,
    "heads": 256,
    "width": 8_192,
    "context": 8_192,
    "expansion": 16,
    "parameters": 1_000_000_000,
    "batch_size": 65_536,
    "activations in a batch": 4_000_000_000,
    "steps_per_epoch": 100_000_000,
    "corpus_size": 10_000_000,
    "texts": 10_000_000,
    "length of a scored text": 10_000,
    "probabilities along a scored text": 160_000_000,
    "windows": 1_000_000,
    "true probabilities in the windows": 250_000_000,
    "bytes of text": 1_000_000_000,
    "bytes of a prompt file": 1_000_000,
    "bytes of YAML": 10_000_000,
    "YAML values with aliases expanded": 2_000_000,
    "YAML nesting": 32,
    "characters emitted in a language": 500_000,
}


class InputError(ValueError):
    """A user's mistake. A command prints only its message, and shows the traceback of any other ValueError."""


def check(name: str, value: object, least: int = 1) -> None:
    """Refuses a value that is not a whole number from `least` to the limit of that name."""
    check_whole(name, value, least)
    assert isinstance(value, Integral)
    if int(value) > MOST[name]:
        raise InputError(f"{name}: {value:,} is past the limit of {MOST[name]:,}. Use fewer.")


def check_whole(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def check_type(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a {kind.__name__}, not a {type(value).__name__}.")


def as_list(value: Any) -> list[Any]:
    """Returns a list for an argument that may be one value, several, or None."""
    if isinstance(value, list | tuple | set):
        return list(value)
    return [] if value is None else [value]


def check_shape(vocabulary: int, block: str, layers: int, heads: int, width: int, context: int, expansion: int) -> None:
    """Refuses the shape of a MiniGPT that cannot be built, or is too large."""
    if block not in ("classic", "modern"):
        raise InputError(f"block must be classic or modern, not {block!r}.")
    sizes = {
        "vocabulary": vocabulary,
        "layers": layers,
        "heads": heads,
        "width": width,
        "context": context,
        "expansion": expansion,
    }
    for name, size in sizes.items():
        check(name, size)
    multiple = heads * (2 if block == "modern" else 1)  # rotary positions turn pairs
    if width % multiple:
        raise InputError(f"width {width} does not split into {heads} heads. Use a multiple of {multiple}.")
    per_layer = (4 + 2 * expansion) * width
    check("parameters", (layers * per_layer + 2 * vocabulary + context) * width)
