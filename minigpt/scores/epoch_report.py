"""One look at a model in training: what each sampler writes, and its scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from minigpt.corpora.language import Language
from minigpt.corpora.text import Text
from minigpt.corpora.windows import Validation
from minigpt.decoding.prompt import Prompt, own_prompt
from minigpt.decoding.sample import Length
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.state import SamplerState
from minigpt.explaining.explanation import Explanation
from minigpt.explaining.trail import Trail
from minigpt.interfaces import Model, Tokenizer
from minigpt.scores.inspection import Inspection, inspect_samples
from minigpt.scores.moments import Means
from minigpt.scores.names import OF_TEXTS, PER_TOKEN, TEXTS_PER_EPOCH
from minigpt.scores.per_token import TokenScorer
from minigpt.scores.whole_text import TextScorer, is_steered
from minigpt.searches.writing import Writer, write_each

LONGEST = 64  # each epoch scores texts of at most this many tokens
BARS_IN_THE_TAB, BEAM_STEPS = 8, 32


@dataclass(frozen=True)
class Report:
    """The lists have an entry for each sampler."""

    prompt: Prompt
    next_token: Explanation
    written: list[Inspection]
    scores: list[Means]
    failed: list[list[bool]]
    """Marks the samples that do not satisfy their constraint."""

    def for_the_tab(self, samples: int) -> dict[str, Any]:
        """Returns the explanation of the first token in plain values, with each sampler's samples and scores."""
        record = self.next_token.as_json(self.next_token.choose_rows(BARS_IN_THE_TAB, edges=False))
        for entry, written, scores, failed in zip(
            record["samplers"], self.written, self.scores, self.failed, strict=True
        ):
            entry |= {"texts": written.texts[:samples], "marks": written.marks[:samples], "scores": scores}
            entry |= {"failed": failed[:samples]}
            entry |= {"stages": [], "beams": []}  # the Training view does not show them
        return record


@dataclass
class Reporter:
    """Makes a report of each epoch's model. With data of the user's own, there is no corpus."""

    tokenizer: Tokenizer
    corpus: Language | Text | None
    validation: Validation | None
    prompt: str
    samplers: Sequence[Sampler]
    count: int
    length: int
    seed: int

    def __post_init__(self) -> None:
        prompt = self._prompt(None)  # this refuses a character that the vocabulary lacks
        for sampler in self.samplers:
            SamplerState.after(prompt, sampler)  # this refuses a bias or a constraint that does not suit the tokens
        self.token_scorer = self.text_scorer = None
        if isinstance(self.corpus, Language) and self.validation:
            self.corpus.truth_after(prompt.ids)  # this refuses a prompt that the language cannot produce
            self.token_scorer = TokenScorer(self.validation, self.samplers, tokenizer=self.tokenizer)
            self.text_scorer = TextScorer(
                self.corpus, prompt, min(self.length, LONGEST), TEXTS_PER_EPOCH, self.seed, may_take_fewer=True
            )

    @property
    def score_names(self) -> list[str]:
        if isinstance(self.corpus, Language):
            return [*OF_TEXTS, *PER_TOKEN, "repeated"]
        return ["repeated", "copied"] if self.corpus else ["repeated"]

    @torch.inference_mode()
    def __call__(self, model: Model) -> Report | None:
        """Returns None if the model has blown up, which is for its module to report."""
        trail = Trail(model, prompt := self._prompt(model))
        (logits,) = trail.logits()
        if not logits.amax().isfinite():
            return None
        outcomes = [trail.outcome(sampler, lookahead=min(self.length, BEAM_STEPS)) for sampler in self.samplers]
        next_token = Explanation(self.tokenizer.tokens, logits, outcomes)

        scores: list[Means] = [{} for _ in self.samplers]
        scored_ids: list[Tensor] = []
        if isinstance(self.corpus, Language) and self.text_scorer and self.token_scorer:
            next_token.truths["truth"] = self.corpus.truth_after(prompt.ids, model.context)
            _, of_texts = self.text_scorer(model, self.samplers, keep=scored_ids)
            _, of_tokens = self.token_scorer(model)
            scores = [whole | per_token for whole, per_token in zip(of_texts, of_tokens, strict=True)]

        texts, failed = self._samples(model, prompt, scored_ids)
        written = inspect_samples(texts, self.corpus, prompt)
        scores = [own | each.scores for own, each in zip(scores, written, strict=True)]
        return Report(prompt, next_token, written, scores, failed)

    def _prompt(self, model: Model | None) -> Prompt:
        if self.corpus:
            return own_prompt(self.prompt, self.tokenizer, self.corpus.framing, model)
        ids = self.tokenizer.encode(self.prompt)
        return Prompt(ids or [0], self.tokenizer, lead_in=0 if ids else 1)

    def _samples(
        self, model: Model, prompt: Prompt, scored_ids: list[Tensor]
    ) -> tuple[list[list[str]], list[list[bool]]]:
        """Returns each sampler's texts, and which of them failed. If they can, they reuse the scored texts."""
        are_enough = self.length <= LONGEST and self.count <= TEXTS_PER_EPOCH
        if scored_ids and are_enough and not any(map(is_steered, self.samplers)):
            ids = torch.cat(scored_ids, 1)[:, : self.count].tolist()
            return [list(map(self.tokenizer.decode, rows)) for rows in ids], [[False] * self.count for _ in ids]
        writers = [Writer(model, prompt, sampler, Length(self.length), self.seed) for sampler in self.samplers]
        samples = write_each(writers, self.count)
        return [[each.text for each in own] for own in samples], [[each.failed for each in own] for own in samples]
