"""The fields of `Sampler` that hold texts: `logit_bias`, `ban`, `regex` and `json_schema`. This file checks them."""

import json
import math
import re
import zlib
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from minigpt import limits
from minigpt.limits import InputError, as_list
from minigpt.support.display import show_line

if TYPE_CHECKING:
    from minigpt.decoding.sampler import Sampler

CONSTRAINTS = ("ban", "regex", "json_schema")
TEXT_FIELDS = ("logit_bias", *CONSTRAINTS)
Bias = Mapping[int | str, float]
LONGEST_LABEL = 40


def checked_fields(sampler: "Sampler") -> dict[str, Any]:
    """Returns each field in its one spelling. A field that asks for nothing becomes None."""
    if sampler.regex is not None and sampler.json_schema is not None:
        raise InputError("regex and json_schema each describe the whole sample. Give one of them.")
    if sampler.regex is not None:
        _check_text("regex", sampler.regex)
        limits.check("characters in a pattern", len(sampler.regex))
    return {
        "logit_bias": _checked_bias(sampler.logit_bias),
        "ban": _checked_bans(sampler.ban),
        "json_schema": _checked_schema(sampler.json_schema),
    }


def _check_text(name: str, text: Any) -> None:
    limits.check_type(name, text, str)
    if not text:
        raise InputError(f"{name} is empty. Give at least one character, or leave it out.")
    if re.search("[\ud800-\udfff]", text):  # a shell makes these of bytes that are not UTF-8
        raise InputError(f"{name} holds half a character. Give it in UTF-8.")


def _checked_bans(bans: Any) -> tuple[str, ...] | None:
    texts = as_list(bans)
    for text in texts:
        _check_text("A ban", text)
    limits.check("characters in all bans", sum(map(len, texts)), least=0)
    return tuple(sorted(set(texts))) or None


def _checked_schema(schema: Any) -> dict[str, Any] | None:
    if schema is None:
        return None
    try:
        text = schema if isinstance(schema, str) else json.dumps(schema, allow_nan=False)
        limits.check("characters in a schema", len(text), least=0)
        copy = json.loads(text)
    except (json.JSONDecodeError, TypeError, RecursionError) as error:
        raise InputError(f"json_schema is not JSON: {error}.") from None
    if not isinstance(copy, dict):
        raise InputError('json_schema must be a JSON object, such as {"type": "integer"}.')
    return copy


def _checked_bias(bias: Any) -> Bias | None:
    pairs = list(bias.items() if isinstance(bias, Mapping) else map(_read_bias, as_list(bias)))
    limits.check("biased tokens", len(pairs), least=0)
    checked: dict[int | str, float] = {}
    for token, amount in pairs:
        if not isinstance(token, str):
            limits.check_whole("A token's id in logit_bias", token, least=0)
        is_number = isinstance(amount, Real) and not isinstance(amount, bool)
        if not is_number or not (amount == -math.inf or abs(amount) <= 1e6):
            raise InputError(f"The logit_bias of {token!r} must be from -1e6 to 1e6, or -inf, not {amount!r}.")
        if token in checked:
            raise InputError(f"logit_bias names {token!r} twice. Give it once.")
        checked[int(token) if isinstance(token, Integral) else token] = float(amount)
    return checked or None


def _read_bias(typed: Any) -> tuple[int | str, float]:
    """Reads `TOKEN=AMOUNT`. Digits are an id, as in `7=-2`. Double quotes mark a text, as in `"7"=-2`."""
    token, _, amount = str(typed).rpartition("=")
    try:
        if len(token) > 2 and token[0] == token[-1] == '"':
            return token[1:-1], float(amount)
        if token:
            return int(token) if re.fullmatch("[0-9]+", token) else token, float(amount)
    except ValueError:
        pass
    raise InputError(f"logit_bias takes a token and a number, as in ' Paris=-2' or 1234=5, not {typed!r}.")


def bias_as_typed(bias: Bias) -> list[str]:
    """Returns a bias as the flag takes it. JSON would turn the ids of a mapping into texts."""
    quoted = [f'"{token}"' if re.fullmatch(r'(?s)[0-9]+|".*"', str(token)) else token for token in bias]
    names = [token if isinstance(token, int) else name for token, name in zip(bias, quoted, strict=True)]
    return [f"{name}={amount:.12g}" for name, amount in zip(names, bias.values(), strict=True)]


def bias_vector(bias: Bias, vocabulary: int, tokens: Sequence[str] | None) -> Tensor:
    """Returns what to add to each logit (V,). Where two tokens have the same text, a bias by text moves both."""
    vector = torch.zeros(vocabulary)
    ids_of: dict[int | str, list[int]] = {token: [token] if isinstance(token, int) else [] for token in bias}
    for number, text in enumerate(tokens if tokens and bias else ()):
        if text in ids_of:
            ids_of[text].append(number)
    for token, ids in ids_of.items():
        if not ids:
            raise InputError(_not_a_token(str(token), tokens))
        if max(ids) >= vocabulary:
            raise InputError(f"logit_bias names the id {token}, and token ids go from 0 to {vocabulary - 1}.")
        vector[ids] += bias[token]
    return vector


def _not_a_token(text: str, tokens: Sequence[str] | None) -> str:
    if tokens is None:
        return f"logit_bias names {text!r} by its text, and no tokenizer was given. Give one, or name it by its id."
    hint = f" With a space before it, {' ' + text!r} is one." if f" {text}" in tokens else ""
    return f"logit_bias needs single tokens, and {text!r} is not one.{hint} To keep a word out, use ban."


def label_of(name: str, value: Any) -> str:
    """Returns a short label. A long value is cut, and ends in a checksum so that different values stay different."""
    if name == "logit_bias":
        value = bias_as_typed(value)
    text = value if name == "regex" else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if len(text) > LONGEST_LABEL:
        text = f"{text[: LONGEST_LABEL - 16]}…{zlib.crc32(text.encode()):08x}"
    return f"{name}={show_line(text)}"
