"""One sample while it is written: from its tokens to its text, and when that ends."""

import copy
import sys
from collections.abc import Sequence
from typing import Literal, NamedTuple

from minigpt.decoding import drawing
from minigpt.decoding.prompt import Prompt

Ending = Literal["end token", "stop", "match", "length", "dead end"]


class Length(NamedTuple):
    """Where a sample ends at the latest."""

    characters: int = sys.maxsize
    tokens: int = sys.maxsize
    stops: Sequence[str] = ()
    """A sample ends just before the first of these texts that it writes."""


class Sample:
    def __init__(self, prompt: Prompt, length: Length, seed: int = 0, number: int = 0) -> None:
        self.prompt, self.length, self.number = prompt, length, number
        self.uniforms = drawing.uniforms(seed, number)
        self.ids: list[int] = []
        self.pieces: list[str] = []
        """The text that each token added. It may be empty, as for part of a character."""
        self.ending: Ending | None = None if length.characters and length.tokens else "length"
        """Why it ended, or None while it goes on."""
        self.failed = False
        """Whether it ended without satisfying its constraint."""
        self.cost = 0
        """The tokens that were written to get it, with those of the texts that a search gave up."""
        self._decode = prompt.tokenizer.streaming_decoder()
        self._room = length.characters
        self._held = ""  # text that may be the start of a stop

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def add(self, token: int) -> None:
        if token in self.prompt.ends:
            new, self.ending = "", "end token"
        else:
            already_typed = 0 if self.ids else len(self.prompt.tail)
            new = self._decode(token)[already_typed : already_typed + self._room]
            self._room -= len(new)
            if self._room == 0 or len(self.ids) + 1 == self.length.tokens:
                self.ending = "length"
        self.ids.append(token)
        self.cost += 1
        self.pieces.append(self._before_stop(self._held + new) if self.length.stops else new)

    def end(self, ending: Ending) -> None:
        """Ends the sample for a reason of its constraint's. Text that was held back as a possible stop now counts."""
        self.ending = ending
        self.pieces[-1] += self._held
        self._held = ""

    def fork(self) -> "Sample":
        """Returns a copy that can go on in another way."""
        twin = Sample.__new__(Sample)
        vars(twin).update(vars(self), ids=self.ids.copy(), pieces=self.pieces.copy(), _decode=copy.copy(self._decode))
        return twin

    def _before_stop(self, text: str) -> str:
        """Returns the part of the text that is certain to be in the sample, and holds back the rest."""
        stops = self.length.stops
        if places := [text.index(stop) for stop in stops if stop in text]:
            self.ending, self._held = "stop", ""
            return text[: min(places)]
        certain = len(text)
        if not self.ending:
            certain = next(i for i in range(len(text) + 1) if any(stop.startswith(text[i:]) for stop in stops))
        self._held = text[certain:]
        return text[:certain]
