"""Writes a sampler's bans, pattern and schema as grammars in llguidance's dialect of Lark.

In that dialect `A & B` matches what both match, and `~A` matches what A does not.
"""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

ANYTHING = "/(?s:.*)/"
# By default, llguidance allows only the usual way of splitting a forced text into tokens. That would change the odds.
OPTIONS = '%llguidance {"no_forcing": true}'
# With free white space, a small model can write spaces until the length runs out.
JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ?", "key_separator": ": ?"}


@dataclass(frozen=True)
class Rules:
    """All that decides whether a sample is acceptable."""

    bans: tuple[str, ...] = ()
    regex: str | None = None
    schema: str | None = None
    """A JSON schema, as text."""
    stops: tuple[str, ...] = ()
    prompt_end: str = ""
    """The last characters of the prompt, where a banned text may begin."""

    @property
    def has_pattern(self) -> bool:
        return self.regex is not None or self.schema is not None

    def grammars(self, tail: str = "", alphabet: str | None = None, may_stop: bool = False) -> list[str]:
        """Returns grammars that the sample must all follow. The first holds the pattern, if there is one.

        `tail` is text that was typed, which the first token repeats. `alphabet` is all that the model can write.
        With `may_stop`, a stop may follow. It is no part of the sample, so no rule applies to it.
        """
        start = json.dumps(tail) if tail else ""
        stop = f"{_any_of(self.stops)} {ANYTHING}" if may_stop and self.stops else ""
        conditions = self._without_bans()
        bans_alone = _terminal(start, [ANYTHING, *conditions], stop)
        if self.schema is not None:
            return [self._as_json(self.schema, start, stop), *([bans_alone] if conditions else [])]
        if self.regex is None:
            return [bans_alone]
        if self.stops:  # a stop inside the match would cut it short
            conditions.append(f"~({ANYTHING} {_any_of(self.stops)} {ANYTHING})")
        if alphabet:  # so that no token leads towards a character that the model lacks
            characters = "".join(rf"\x{{{ord(character):x}}}" for character in alphabet)
            conditions.append(f"/[{characters}]*/")
        return [_terminal(start, [_as_lark(self.regex), *conditions], stop)]

    @staticmethod
    def _as_json(schema: str, start: str, stop: str) -> str:
        value = f"value: %json {json.dumps(json.loads(schema) | {'x-guidance': JSON_STYLE})}"
        if stop:
            return f"{OPTIONS}\nstart: {start} value STOP?\n{value}\nSTOP: {stop}\n"
        return f"{OPTIONS}\nstart: {start} value\n{value}\n"

    def _without_bans(self) -> list[str]:
        """Returns conditions: the sample holds no banned text, and completes none that the prompt began."""
        bans = {spelling for ban in self.bans for spelling in (ban, unicodedata.normalize("NFC", ban))}
        rests = [ban[cut:] for ban in bans for cut in range(1, len(ban)) if self.prompt_end.endswith(ban[:cut])]
        conditions = [f"~({ANYTHING} {_any_of(bans)} {ANYTHING})"] if bans else []
        return [*conditions, f"~({_any_of(rests)} {ANYTHING})"] if rests else conditions


def _terminal(start: str, conditions: Sequence[str], stop: str) -> str:
    maybe_stop = f"({stop})?" if stop else ""
    return f"{OPTIONS}\nstart: TEXT\nTEXT: {start} ({' & '.join(conditions)}) {maybe_stop}\n"


def _any_of(texts: Iterable[str]) -> str:
    return f"({' | '.join(json.dumps(text, ensure_ascii=False) for text in sorted(texts))})".replace("\x7f", r"\u007f")


def _as_lark(regex: str) -> str:
    from llguidance import regex_to_lark

    return f"/{regex_to_lark(regex, use_ascii='')}/"
