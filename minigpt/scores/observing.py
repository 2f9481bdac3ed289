"""One look at a model in training: what each sampler writes, and its scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from minigpt.corpora.language import Language
from minigpt.corpora.text import Text
from minigpt.corpora.windows import Validation
from minigpt.decoding.beam_search import beams_as_text
from minigpt.decoding.explanation import Explanation, explain
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.tables import by_row, row_names, shown_tokens
from minigpt.decoding.window import Window
from minigpt.interfaces import Model, Tokenizer
from minigpt.scores.meanings import OF_TEXTS, PER_TOKEN
from minigpt.scores.moments import Means
from minigpt.scores.per_token import TokenScorer
from minigpt.scores.prompting import prepare
from minigpt.scores.whole_text import TextScorer
from minigpt.scores.written import Written, judge, write_samples

TEXTS, LONGEST = 40, 64  # of the whole-text scores in each epoch. The summary and `minigpt score` take more


@dataclass(frozen=True)
class Report:
    """The lists have an entry for each sampler."""

    next_token: Explanation
    written: list[Written]
    scores: list[Means]

    def for_the_tab(self, samples: int) -> dict[str, Any]:
        """The bars and the first samples, in plain values."""
        found = self.next_token
        shown, rest = shown_tokens(replace(found, rows=8), edges=False)
        return {
            "tokens": row_names(found.tokens, shown, rest),
            "truth": None if found.truth is None else by_row(found.truth, shown, rest),
            "settings": [
                {
                    "label": outcome.label,
                    "probs": by_row(outcome.probs, shown, rest),
                    "texts": written.texts[:samples],
                    "marks": written.marks[:samples],
                }
                for outcome, written in zip(found.outcomes, self.written, strict=True)
            ],
        }


@dataclass
class Observer:
    tokenizer: Tokenizer
    corpus: Language | Text | None
    validation: Validation | None
    prompt: str
    samplers: Sequence[Sampler]
    count: int
    length: int
    seed: int

    def __post_init__(self) -> None:
        self.ids = self._prompt(None).ids
        self.scorer = None
        if isinstance(self.corpus, Language) and self.validation:
            self.corpus.truth_after(self.ids)  # refuses a prompt that the language cannot produce
            self.scorer = TokenScorer(self.validation, self.samplers)
            self.texts = TextScorer(
                self.corpus, Prompt(self.ids), len(self.corpus.tokenizer), min(self.length, LONGEST), TEXTS, self.seed
            )

    def _prompt(self, model: Model | None) -> Prompt:
        if self.corpus:
            return prepare(self.prompt, self.corpus.tokenizer, self.corpus.framing, model)
        return Prompt(self.tokenizer.encode(self.prompt) or [0])

    @property
    def score_names(self) -> list[str]:
        if isinstance(self.corpus, Language):
            return [*OF_TEXTS, *PER_TOKEN, "repeated"]
        return ["repeated", "copied"] if self.corpus else ["repeated"]

    @torch.inference_mode()
    def __call__(self, model: Model) -> Report | None:
        """None if the model has blown up, which is for its module to report."""
        prompt = self._prompt(model)
        logits = prompt.constrain(Window(model).start(prompt.ids))[0]
        if not logits.amax().isfinite():
            return None
        search = partial(beams_as_text, model, self.tokenizer, prompt, min(self.length, 32))
        next_token = explain(logits, self.samplers, self.tokenizer.tokens, prompt.ids, search=search)
        whole: list[Means] = [{} for _ in self.samplers]
        per_token, ids = whole, list[torch.Tensor]()
        if self.scorer and isinstance(self.corpus, Language):
            next_token.truths["truth"] = self.corpus.truth_after(prompt.ids, model.context)
            whole, per_token = self.texts(model, self.samplers, keep=ids)[1], self.scorer(model)[1]
        if ids and self.length <= LONGEST and self.count <= TEXTS:  # the samples are the first of the scored texts
            texts = [list(map(self.tokenizer.decode, rows)) for rows in torch.cat(ids, 1)[:, : self.count].tolist()]
            written = judge(texts, self.corpus, prompt)
        else:
            written = write_samples(
                model, self.tokenizer, self.corpus, prompt, self.samplers, self.count, self.length, self.seed
            )
        return Report(
            next_token, written, [a | b | c.scores for a, b, c in zip(whole, per_token, written, strict=True)]
        )
