"""The choice of the next token, as `minigpt explain` gives it, with what the page needs to go on from there."""

from itertools import islice
from typing import Any

from minigpt import limits
from minigpt.board import settings
from minigpt.board.command import command
from minigpt.board.source import Source, can_chat
from minigpt.board.typed_logits import read_logits
from minigpt.decoding.drawing import pick, uniforms
from minigpt.decoding.sample import Length, Sample
from minigpt.decoding.sampler import Sampler
from minigpt.explaining.explanation import Explanation, explain
from minigpt.explaining.trail import Trail
from minigpt.limits import InputError
from minigpt.support.display import show_text, show_typed

DRAWS = 1000
ABOUT_SEARCHES = (
    "A search chose this sample as a whole text. These bars are the probabilities that it worked with at this token."
)


class Choice:
    """`written` is the ids after the prompt. `chosen` is the id that a sample took next, if one was clicked."""

    settings: list[settings.LetteredSampler]
    needs_search = False

    def __init__(self, asked: dict[str, Any]) -> None:
        self.seed = asked["seed"]
        self.written = asked["written"]
        self.chosen = asked.get("chosen")
        self.draws = DRAWS if asked.get("count") else 0
        limits.check("written tokens", len(self.written), least=0)
        if not all(type(token) is int and token >= 0 for token in self.written):
            raise InputError("The written tokens must be ids.")

    @property
    def samplers(self) -> list[Sampler]:
        return [setting.sampler for setting in self.settings]

    def explain(self) -> dict[str, Any]:
        raise NotImplementedError

    def as_json(self, explanation: Explanation, words: list[Any]) -> dict[str, Any]:
        answer = explanation.as_json(explanation.choose_rows(also=self.chosen))
        uniform = next(islice(uniforms(self.seed), len(self.written), None))  # as `minigpt sample` has it here
        for shown, setting, outcome in zip(answer["samplers"], self.settings, explanation.outcomes, strict=True):
            shown["letters"] = setting.letters
            shown["drawn"] = pick(outcome.probs, uniform)
        counting = ["--draws", self.draws, "--seed", self.seed] if self.draws else []
        answer["command"] = command("explain", [*words, *counting], [setting.typed for setting in self.settings])
        return answer


class ChoiceAmongLogits(Choice):
    def __init__(self, asked: dict[str, Any]) -> None:
        super().__init__(asked)
        self.settings = settings.read(asked["settings"])
        self.tokens, self.logits = read_logits(asked["logits"])
        if max(self.written, default=0) >= len(self.tokens):
            raise InputError("A written token is no longer among the logits. Clear them.")

    def explain(self) -> dict[str, Any]:
        explanation = explain(self.logits, self.samplers, self.tokens, self.written, self.draws, self.seed)
        history = [self.tokens[token] for token in self.written]
        words = ["--logits", *map(repr, self.logits), "--tokens", *map(show_typed, self.tokens)]
        words += ["--history", *map(show_typed, history)] if history else []
        pieces = [{"text": show_text(f"{token} ")} for token in history]
        return self.as_json(explanation, words) | {"prompt": "", "pieces": pieces}


class ChoiceOfModel(Choice):
    def __init__(self, asked: dict[str, Any], source: Source) -> None:
        super().__init__(asked)
        self.source = source
        self.settings = settings.read(asked["settings"], source.run.generation_config)
        self.has_ended = bool(self.written) and self.written[-1] in source.trail.prompt.ends
        has_search = any(sampler.search for sampler in self.samplers)
        self.notes = [ABOUT_SEARCHES] if has_search and self.chosen is not None else []
        # A new search from a clicked token would look less far ahead than the sample's did, and could choose otherwise.
        if has_search and (self.chosen is not None or self.has_ended or self._is_over_for_any_setting()):
            self.settings = settings.merged([setting.without_search() for setting in self.settings])
        self.needs_search = any(sampler.search for sampler in self.samplers)

    def _is_over_for_any_setting(self) -> bool:
        return any(self._is_over(self.source.trail, sampler) for sampler in self.samplers)

    def _is_over(self, trail: Trail, sampler: Sampler) -> bool:
        return self.has_ended or trail.constraint_has_ended(sampler, self.written)

    def explain(self) -> dict[str, Any]:
        source = self.source
        trail = source.own_trail() if self.needs_search else source.trail
        explanation = source.run.explain(trail, self.samplers, self.draws, self.seed, written=self.written)
        explanation.notes += self.notes
        answer = self.as_json(explanation, [*source.words, *(["--written", *self.written] if self.written else [])])
        for shown, sampler in zip(answer["samplers"], self.samplers, strict=True):
            shown["ended"] = self._is_over(trail, sampler)
        sample = Sample(trail.prompt, Length())
        for token in self.written:
            sample.add(token)
        return answer | {
            "prompt": source.prompt,
            "pieces": source.pieces(sample),
            "can_chat": can_chat(source.run),
            "chat": source.run.chat,
            "end_mark": source.about_end_mark(),
        }
