"""All that can be asked of a model with its tokenizer: to write, to explain and to score."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from minigpt import limits
from minigpt.decoding.endings import warn_of_failures
from minigpt.decoding.sample import Sample
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.state import SamplerState
from minigpt.decoding.window import Window
from minigpt.evaluating.evaluation import evaluate, seed_of
from minigpt.evaluating.marking import compile_extract
from minigpt.evaluating.questions import Questions, read_questions
from minigpt.explaining.attention import AttentionMap
from minigpt.explaining.explanation import Explanation
from minigpt.explaining.trail import Trail
from minigpt.explaining.whole_texts import WholeTexts, true_probability
from minigpt.limits import InputError
from minigpt.models.attention import of_minigpt, of_pretrained
from minigpt.models.gpt import MiniGPT
from minigpt.runs import scoring
from minigpt.runs.base import BaseRun, Samplers
from minigpt.runs.notes import annotate
from minigpt.scores.likelihood import log_probs_after
from minigpt.scores.moments import Means
from minigpt.scores.per_token import TokenScorer
from minigpt.support.display import show_typed


class Run(BaseRun):
    """A run is a model with its tokenizer, as `minigpt.load` returns it. docs/python.md describes its methods."""

    def generate(
        self,
        prompt: str | None = None,
        length: int | None = None,
        samples: int = 1,
        sampler: Sampler | None = None,
        seed: int = 0,
        stop: str | Sequence[str] | None = None,
        stride: int | None = None,
    ) -> list[str]:
        """Returns continuations of the prompt, without it. Each ends at `length` characters, or before a `stop`.

        If a sample does not satisfy its constraint, this warns. `write` says so of each sample.
        """
        written = self.write(prompt, length, samples, sampler, seed, stop, stride)
        warn_of_failures(written)
        return [sample.text for sample in written]

    def write(
        self,
        prompt: str | None = None,
        length: int | None = None,
        samples: int = 1,
        sampler: Sampler | None = None,
        seed: int = 0,
        stop: str | Sequence[str] | None = None,
        stride: int | None = None,
    ) -> list[Sample]:
        """Writes what `generate` does. Each sample has its `text`, `ending` and `cost`, and whether it `failed`."""
        return self.writer(prompt, length, samples, sampler, seed, stop, stride).write(samples)

    def stream(
        self,
        prompt: str | None = None,
        length: int | None = None,
        samples: int = 1,
        sampler: Sampler | None = None,
        seed: int = 0,
        stop: str | Sequence[str] | None = None,
        stride: int | None = None,
    ) -> Iterator[tuple[int, str]]:
        """Writes what `generate` does, and yields (the sample's number, its new text) on the way."""
        ended = []
        for sample, new_text in self.writer(prompt, length, samples, sampler, seed, stop, stride).stream(samples):
            yield sample.number, new_text
            ended += [sample] if sample.ending else []
        warn_of_failures(ended)

    def logits(self, prompt: str | None = None) -> Tensor:
        """Returns the next token's logits (V,), given as much of the prompt as the model can see."""
        return self.trail(prompt).logits()[0]

    def next_token_probs(self, prompt: str | None = None, sampler: Sampler | None = None) -> dict[str, float]:
        """Returns each token's text, with the probability that the sampler draws it next."""
        sampler = Sampler() if sampler is None else sampler
        limits.check_type("sampler", sampler, Sampler)
        sampler.require_token_probs()
        trail = self.trail(prompt)
        probs = sampler.probs(trail.logits()[0][None], SamplerState.after(trail.prompt, sampler))[0]
        by_text = dict.fromkeys(self.tokenizer.tokens, 0.0)
        for token, p in zip(self.tokenizer.tokens, probs.tolist(), strict=True):
            by_text[token] += p  # a pretrained model can have two tokens for one text
        return by_text

    def explain(
        self,
        prompt: str | Trail | None = None,
        samplers: Samplers | None = None,
        draws: int = 0,
        seed: int = 0,
        rows: int = 12,
        length: int = 8,
        written: Sequence[int] = (),
        stop: str | Sequence[str] | None = None,
    ) -> Explanation:
        """Returns what `minigpt explain` shows: each stage's work on the next token, and `length` steps of beams.

        `written` is the ids of the tokens that generation has added to the prompt so far.
        """
        limits.check("steps of beams shown", length)
        limits.check("written tokens", len(written), least=0)
        trail = prompt if isinstance(prompt, Trail) else self.trail(prompt, stop)
        samplers = self.samplers_from(samplers)
        outcomes = [trail.outcome(sampler, written, length) for sampler in samplers]
        explanation = Explanation(self.tokenizer.tokens, trail.logits(written)[-1], outcomes, draws, seed, rows)
        annotate(explanation, trail.prompt.followed_by(written), trail.model.context, self.language)
        explanation.notes += [] if written else self.notes_on(trail.prompt)
        return explanation

    def attention(self, prompt: str | None = None) -> Tensor:
        """Returns the attention weights (layers, heads, T, T). T is how much of the prompt the model can see."""
        return self.explain_attention(prompt).weights

    def explain_attention(self, prompt: str | None = None) -> AttentionMap:
        """Returns what `minigpt explain --attention` shows: the weights, with their tokens."""
        ids = Window(self.as_model()).seen_of(self.prepare(prompt).ids)
        limits.check("tokens in an attention map", len(ids))
        weights = of_minigpt(self.model, ids) if isinstance(self.model, MiniGPT) else of_pretrained(self.model, ids)
        title = f'Attention after "{show_typed((self.prompt if prompt is None else prompt)[-40:])}"'
        return AttentionMap(title, [self.tokenizer.tokens[token] for token in ids], weights)

    def explain_whole(
        self,
        prompt: str | None = None,
        samplers: Samplers | None = None,
        draws: int | None = None,
        seed: int = 0,
        rows: int = 12,
        length: int | None = None,
        stop: str | Sequence[str] | None = None,
    ) -> WholeTexts:
        """Returns what `minigpt explain --whole` shows: each setting's share of the commonest whole texts.

        Each setting draws `draws` samples of at most `length` characters.
        """
        samplers = self.samplers_from(samplers)
        limits.check_whole("rows", rows, least=1)
        draws = self._affordable_draws if draws is None else draws
        if length is None:
            has_pattern = any(sampler.has_pattern for sampler in samplers)
            length = 32 if stop or has_pattern or self.prepare(prompt).ends else 8
        writers = [self.writer(prompt, length, draws, sampler, seed, stop) for sampler in samplers]
        text = self.prompt if prompt is None else prompt
        title = f'Whole texts of up to {length} characters after "{show_typed(text[-40:])}"'
        whole = WholeTexts(title, {writer.sampler.label: writer.write(draws) for writer in writers}, rows=rows)
        if self.language:
            seen = self.tokenizer.decode(writers[0].prompt.ids)
            self.language.truth_after(writers[0].prompt.ids)  # this refuses a prompt that the language cannot produce
            whole.true_probability = partial(true_probability, self.language, seen, writers[0].length)
            if any(sampler.is_constrained for sampler in samplers):
                whole.notes.append(
                    "The truth knows no constraint. To condition it, divide by its sum over the matches."
                )
        return whole

    @property
    def _affordable_draws(self) -> int:
        """How many whole texts this model can write per setting in a few seconds."""
        if self.language:
            return 2000
        return 200 if self.parameter_count < 10**7 else 16

    def score(
        self,
        samplers: Samplers | None = None,
        windows: int | None = None,
        prompt: str | Sequence[str] | None = None,
        length: int | None = None,
        texts: int | None = None,
        seed: int = 0,
        truth: "Run | None" = None,
        progress: Callable[[float], None] = lambda share: None,
    ) -> dict[str, Any]:
        """Returns what `minigpt score --json` prints.

        Whole texts have at most `length` tokens after the prompt. `texts` of them are drawn from each setting and from
        the truth. A language's per-token scores are over `windows` windows. `truth` is a model to stand as the truth.
        Given several prompts, it returns the means over them, with each one's own result under `prompts`.
        """
        samplers = [] if samplers in ([], ()) else self.samplers_from(samplers)  # with none, it scores the model alone
        scorer = scoring.RunScorer(self, samplers, truth, windows, length, texts)
        if isinstance(prompt, str | None):
            return scorer.after_prompt(prompt, seed, progress)
        return scorer.after_prompts(prompt, seed, progress)

    def eval(
        self,
        questions: Questions,
        samplers: Samplers | None = None,
        samples: int = 8,
        length: int | None = None,
        stop: str | Sequence[str] | None = None,
        extract: str | None = None,
        seed: int = 0,
        progress: Callable[[float], None] = lambda share: None,
    ) -> dict[str, Any]:
        """Returns what `minigpt eval --json` prints. `questions` is a .jsonl file, or a list of what its lines hold."""
        asked, pattern = read_questions(questions), compile_extract(extract)
        samplers = self.samplers_from(samplers)
        limits.check("samples", samples)
        limits.check("samples of all questions", len(asked) * len(samplers) * samples)
        limits.check_whole("seed", seed, least=0)
        self.stops(stop)  # so that a bad stop is not blamed on a question
        widest = max(samplers, key=lambda sampler: sampler.width)  # it is the one that may pass a limit
        model = self.as_model()
        writers = []
        first_places: dict[str, str] = {}  # of each note
        for number, question in enumerate(asked):
            try:
                run = self.with_system(question.system)
                first = run.writer(question.prompt, length, samples, widest, seed_of(number, seed), stop)
            except InputError as error:
                raise InputError(f"{question.place}: {error}") from None
            writers.append([replace(first, model=model, sampler=sampler) for sampler in samplers])
            for note in run.notes_on(first.prompt):
                first_places.setdefault(note, question.place)
        notes = [f"{place}: {note}" for note, place in first_places.items()]
        return evaluate(asked, writers, samples, pattern, progress) | {"notes": notes}

    @torch.inference_mode()
    def log_probs(self, text: str, prompt: str | None = None) -> list[tuple[str, float]]:
        """Returns each token of the text, with its log-probability after the prompt.

        With no prompt, the tokens are those that `loss` scores. `prompt=""` scores all of them, from a text's start.
        """
        limits.check_type("text", text, str)
        return self._log_probs_in_windows(text) if prompt is None else self._log_probs_after(prompt, text)

    def _log_probs_after(self, prompt: str, text: str) -> list[tuple[str, float]]:
        given, ids = self.continuation(prompt, text)
        if not text or not ids:
            return []
        tokens = [self.tokenizer.tokens[token] for token in ids]
        tokens[0] = tokens[0].removeprefix(given.tail)  # the prompt already holds this part of the first token
        return list(zip(tokens, log_probs_after(self.as_model(), given, ids), strict=True))

    def _log_probs_in_windows(self, text: str) -> list[tuple[str, float]]:
        model = self.as_model()
        pairs: list[tuple[str, float]] = []
        for batch in self.windows(text).batches(vocabulary=len(self.tokenizer)):
            counts, targets = batch.weights > 0, batch.targets.long()
            log_probs = model(batch.inputs).log_softmax(-1).gather(-1, targets[..., None])[..., 0]
            tokens = [self.tokenizer.tokens[i] for i in targets[counts].tolist()]
            pairs += zip(tokens, log_probs[counts].tolist(), strict=True)
        return pairs

    def loss(self, text: str) -> Means:
        """Returns the text's mean cross-entropy in nats per character, and its standard error."""
        windows = self.windows(text)
        if not windows.weights.any():
            raise InputError("The text has fewer than two tokens, so there is nothing to predict.")
        return TokenScorer(windows, vocabulary=len(self.tokenizer))(self.as_model())[0]
