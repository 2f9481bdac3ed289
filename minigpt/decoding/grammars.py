"""Writes a sampler's bans, pattern and schema as grammars in llguidance's dialect of Lark.

In that dialect `A & B` matches what both match, and `~A` matches what A does not.
"""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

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
        With `may_stop`, a match may be followed by a stop.
        """
        start = json.dumps(tail) if tail else ""
        stop = f"({_any_of(self.stops)} {ANYTHING})?" if may_stop and self.stops else ""
        conditions = self._without_bans()
        if self.schema is not None:
            schema: dict[str, Any] = json.loads(self.schema)
            grammar = f"{OPTIONS}\nstart: {start} value {'STOP?' if stop else ''}\n"
            grammar += f"value: %json {json.dumps(schema | {'x-guidance': JSON_STYLE})}\n"
            grammar += f"STOP: {stop[:-1]}\n" if stop else ""
            return [grammar, _terminal(start, [ANYTHING, *conditions])] if conditions else [grammar]
        if self.regex is None:
            return [_terminal(start, [ANYTHING, *conditions])]
        if self.stops:  # a stop inside the match would cut it short
            conditions.append(f"~({ANYTHING} {_any_of(self.stops)} {ANYTHING})")
        if alphabet:  # so that no token leads towards a character that the model lacks
            characters = "".join(rf"\x{{{ord(character):x}}}" for character in alphabet)
            conditions.append(f"/[{characters}]*/")
        return [_terminal(start, [_as_lark(self.regex), *conditions], stop)]

    def _without_bans(self) -> list[str]:
        """Returns conditions: the sample holds no banned text, and completes none that the prompt began."""
        spellings = {spelling for ban in self.bans for spelling in (ban, unicodedata.normalize("NFC", ban))}
        bans = [ban for ban in spellings if not any(stop in ban for stop in self.stops)]  # no sample holds a stop
        rests = [ban[cut:] for ban in bans for cut in range(1, len(ban)) if self.prompt_end.endswith(ban[:cut])]
        conditions = [f"~({ANYTHING} {_any_of(bans)} {ANYTHING})"] if bans else []
        return [*conditions, f"~({_any_of(rests)} {ANYTHING})"] if rests else conditions


def _terminal(start: str, conditions: Sequence[str], end: str = "") -> str:
    return f"{OPTIONS}\nstart: TEXT\nTEXT: {start} ({' & '.join(conditions)}) {end}\n"


def _any_of(texts: Iterable[str]) -> str:
    return f"({' | '.join(json.dumps(text, ensure_ascii=False) for text in sorted(texts))})".replace("\x7f", r"\u007f")


def _as_lark(regex: str) -> str:
    from llguidance import regex_to_lark

    return f"/{regex_to_lark(regex, use_ascii='')}/"
