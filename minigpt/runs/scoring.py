"""Puts together the result of `run.score`: the scores over whole texts, per token, and of samples."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from minigpt import limits
from minigpt.decoding.sampler import Sampler
from minigpt.limits import InputError
from minigpt.runs.base import BaseRun
from minigpt.scores.estimating import mean_of_results
from minigpt.scores.moments import Means
from minigpt.scores.whole_text import Progress, TextScorer, usual_texts

SEEDS_APART = 2**20  # `score` gives its i-th run the seed + i, so the seeds of the prompts must be far apart


class RunScorer:
    """Scores one run under some samplers. `truth` is a model that stands in for the run's language."""

    def __init__(
        self,
        run: BaseRun,
        samplers: Sequence[Sampler],
        truth: BaseRun | None,
        windows: int | None,
        length: int | None,
        texts: int | None,
    ) -> None:
        self.run = run
        self.samplers = samplers
        self.truth = truth
        self.windows = windows
        self.length = run.scored_length if length is None else length
        limits.check("length of a scored text", self.length)
        if truth and list(truth.tokenizer.tokens) != list(run.tokenizer.tokens):
            raise InputError(f"{run.path} and {truth.path} have different tokens, so one cannot be the other's truth.")
        if windows is not None and (truth or not run.language):
            raise InputError("--windows works only for a run on a language, without --truth. Leave it out.")
        self.may_take_fewer = texts is None
        if texts is None:
            texts = usual_texts(run.parameter_count, len(run.tokenizer), self.length, len(samplers))
        self.texts = texts

    def after_prompts(self, prompts: Sequence[str], seed: int, progress: Progress) -> dict[str, Any]:
        """Returns the means over the prompts, with each one's own result under `prompts`."""
        limits.check("prompts", len(prompts))
        results = [
            self.after_prompt(prompt, seed + number * SEEDS_APART, lambda share: progress(share / len(prompts)))
            for number, prompt in enumerate(prompts)
        ]
        return mean_of_results(results) | {"prompt": list(prompts), "prompts": results}

    def after_prompt(self, text: str | None, seed: int, progress: Progress) -> dict[str, Any]:
        run, prompt = self.run, self.run.prepare(text)
        if run.language and not self.truth:
            run.language.truth_after(prompt.ids)  # this refuses a prompt that the language cannot produce
        truth = self.truth.as_model() if self.truth else run.language
        scorer = TextScorer(
            truth, prompt, self.length, self.texts, seed, per_token=bool(self.truth), may_take_fewer=self.may_take_fewer
        )

        model_on_corpus, samplers_on_corpus = self._corpus_scores
        samplers_in_samples = self._no_scores if self.truth else run.sample_scores(self.samplers, prompt, seed)
        model_on_texts, samplers_on_texts = scorer(run.as_model(), self.samplers, progress)
        rows = [
            {
                "label": sampler.label,
                **samplers_on_texts[place],
                **samplers_on_corpus[place],
                **samplers_in_samples[place],
                "texts": scorer.texts_for(sampler),
                "conditioned": sampler.is_constrained and truth is not None,
            }
            for place, sampler in enumerate(self.samplers)
        ]
        return {
            "prompt": run.prompt if text is None else text,
            "length": self.length,
            "texts": self.texts,
            "truth": self.truth and str(self.truth.path),
            **dict.fromkeys(("entropy", "loss", "floor", "kl")),
            **model_on_texts,
            **model_on_corpus,
            "samplers": rows,
        }

    @cached_property
    def _corpus_scores(self) -> tuple[Means, list[Means]]:
        """These scores depend on no prompt. With another model as the truth, they come from its texts instead."""
        return ({}, self._no_scores) if self.truth else self.run.corpus_scores(self.samplers, self.windows)

    @property
    def _no_scores(self) -> list[Means]:
        return [{} for _ in self.samplers]
