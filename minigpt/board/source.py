"""The run or the model that a request names, with its prompt. Weights are loaded once."""

import copy
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from minigpt import limits
from minigpt.board.catalog import Catalog
from minigpt.board.command import text_flag
from minigpt.board.pausing import PausingModel, pause_before_layers
from minigpt.corpora.pretrained_tokenizer import PretrainedTokenizer
from minigpt.decoding.sample import Sample
from minigpt.explaining.trail import Trail
from minigpt.limits import InputError
from minigpt.runs.loading import checkpoint_in, load, load_trained
from minigpt.runs.run import Run
from minigpt.support.display import END_MARK, show_text, show_token


@dataclass(frozen=True)
class Source:
    run: Run
    prompt: str
    trail: Trail
    """It is kept between requests, so that moving a slider does not run the model. Only quick work may use it."""
    words: list[Any]
    """The words that name the run, the chat and the prompt to a command."""

    def own_trail(self) -> Trail:
        """Returns a trail for slow work, which may pause halfway through a change to it."""
        return Trail(self.trail.model, self.trail.prompt)

    def pieces(self, sample: Sample) -> list[dict[str, Any]]:
        """Returns each token's id, its name, and the text that it adds. Part of a character adds no text."""
        names, ends = self.run.tokenizer.tokens, self.trail.prompt.ends
        return [
            {"id": token, "name": show_token(names[token]), "text": END_MARK if token in ends else show_text(piece)}
            for token, piece in zip(sample.ids, sample.pieces, strict=False)  # a dead end has a piece and no token
        ]

    def about_end_mark(self) -> str | None:
        ends = self.trail.prompt.ends
        if not ends:
            return None
        names = " or ".join(show_token(self.run.tokenizer.tokens[token]) for token in ends[:3])
        named = "" if names == END_MARK else f", {names}"
        cure = " If it ends at once, switch on Chat." if can_chat(self.run) and not self.run.chat else ""
        return f"The mark {END_MARK} is the end token{named}. The model writes it when its text is finished.{cure}"


def open_source(catalog: Catalog, asked: dict[str, Any]) -> Source:
    words: list[Any]
    if "run" in asked:
        folder = catalog.run(asked["run"])
        file = catalog.inside(checkpoint_in(folder))
        run = _trained(file, file.stat().st_mtime_ns)
        words = [folder]
    elif asked["model"] in catalog.models:
        run = _named(asked["model"])
        words = [asked["model"]]
    else:
        raise InputError("That model was not named when the board started.")

    chat = bool(asked.get("chat")) and can_chat(run)
    system = (asked.get("system") or None) if chat else None
    prompt = run.prompt if asked["prompt"] is None else asked["prompt"]
    for text in (prompt, system or ""):
        limits.check_type("prompt", text, str)
        limits.check("characters of a prompt in the tab", len(text), least=0)
    words += ["--chat"] if chat else []
    words += text_flag("system", system) if system else []
    run = _variant(run, chat, system)
    return Source(run, prompt, _trail(run, prompt), [*words, *text_flag("prompt", prompt)])


def can_chat(run: Run) -> bool:
    return isinstance(run.tokenizer, PretrainedTokenizer) and bool(run.tokenizer.wrapped.chat_template)


@lru_cache(4)
def _trained(file: Path, saved_at: int) -> Run:
    return load_trained(file)


@lru_cache(2)
def _named(name: str) -> Run:
    run = load(name)
    if isinstance(run.tokenizer, PretrainedTokenizer):
        pause_before_layers(run.model)
    return run


@lru_cache(8)
def _variant(run: Run, chat: bool, system: str | None) -> Run:
    """Returns a copy of the run that shares its weights, and whose model pauses in slow work."""
    variant = copy.copy(run)
    variant.chat = chat
    variant.system = system
    variant.as_model = lambda: PausingModel(run.as_model())  # type: ignore[method-assign]
    return variant


@lru_cache(8)
def _trail(run: Run, prompt: str) -> Trail:
    return run.trail(prompt)
