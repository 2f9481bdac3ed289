"""Reads logits that were typed by hand."""

import re

from minigpt import limits
from minigpt.limits import InputError


def read_logits(text: str) -> tuple[list[str], list[float]]:
    """Returns the tokens and their logits. A line has a token and its logit, or only logits.

    `3 2` is two logits. A token that is a number goes in double quotes, as in `"3" 2`.
    """
    tokens: list[str] = []
    logits: list[float] = []
    for number, line in enumerate(text.replace("−", "-").splitlines(), 1):
        words = line.split()
        if all(_is_bare_logit(word) for word in words):
            tokens += [str(len(tokens) + place) for place in range(len(words))]
            logits += [float(word.removesuffix(",")) for word in words]
        else:
            logits.append(_logit(words[-1], number))
            tokens.append(_token(words[:-1], number) or str(len(tokens)))
    if not logits:
        raise InputError("Type a token and its logit on each line, as in: the 2.5")
    limits.check("logits in the tab", len(logits))
    if len(set(tokens)) < len(tokens):
        raise InputError("Two tokens have the same name. Give each its own.")
    return tokens, logits


def _is_bare_logit(word: str) -> bool:
    return bool(re.fullmatch(r"([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|-inf),?", word, re.IGNORECASE))


def _logit(word: str, line: int) -> float:
    try:
        return float(word.removesuffix(","))
    except ValueError:
        cure = "Write a decimal point." if re.fullmatch(r"-?\d+,\d+", word) else "Write it as: the 2.5"
        raise InputError(f"Line {line} does not end in a logit. {cure}") from None


def _token(words: list[str], line: int) -> str:
    if any(map(_is_bare_logit, words)):
        raise InputError(f"Line {line} has several numbers. Give each token and its logit a line of their own.")
    return re.sub(r'^"(.+)"$', r"\1", " ".join(words))
