"""How far what a setting writes is from the truth, over whole texts. docs/scores.md defines each score.

There are three steps: drawing.py draws texts from each setting and from the truth, following.py follows both
probabilities along them, and estimating.py makes scores of the means. This file runs them in batches.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import torch
from torch import Tensor

from minigpt import limits
from minigpt.decoding.drawing import uniforms
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sample import Length, Sample
from minigpt.decoding.sampler import Sampler
from minigpt.interfaces import Model, Truth
from minigpt.scores import following
from minigpt.scores.drawing import Draw, Policy, draw_texts
from minigpt.scores.estimating import whole_text_scores
from minigpt.scores.moments import Means, Moments, undefined
from minigpt.scores.names import PER_TOKEN
from minigpt.scores.steered import steered_scores
from minigpt.searches.writing import Writer
from minigpt.support.streams import Purpose, stream

AT_ONCE = 2**22  # the most probabilities in a batch
MOST_HELD = 2**25  # the most probabilities that are kept along the truth's texts
NUMBERS_PER_TOKEN = 128  # about what a small model's cache holds for each visible token
MOST_STEERED_TEXTS = 2**12
Progress = Callable[[float], None]
Setting = tuple[Sampler, Sample | None]  # a sampler, and the one text that it writes if it is a beam search


@dataclass(frozen=True)
class TextScorer:
    """Scores continuations of the prompt of at most `length` tokens. With no truth, only `diversity` is defined."""

    truth: Truth | None
    prompt: Prompt
    length: int
    texts: int
    seed: int = 0
    per_token: bool = False
    """Whether to take the per-token scores along the truth's texts too."""
    may_take_fewer: bool = False
    """Whether a search or a constraint, whose texts cost more, may be scored on fewer than `texts`."""
    _true_draws: list[Draw] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        limits.check("length of a scored text", self.length)
        limits.check("probabilities along a scored text", self.length * len(self.prompt.tokenizer))
        limits.check("texts", self.texts, least=2)
        limits.check_whole("seed", self.seed, least=0)

    @torch.inference_mode()
    def __call__(
        self,
        model: Model,
        samplers: Sequence[Sampler],
        progress: Progress = lambda share: None,
        keep: list[Tensor] | None = None,
    ) -> tuple[Means, list[Means]]:
        """Returns the model's scores with the truth's entropy, and each sampler's. `progress` gets each share of work.

        Given `keep`, the texts are the seed's samples, and their ids (S, N, length) are added to it in batches.
        """
        plain = [sampler for sampler in samplers if not is_steered(sampler)]
        share = len(plain) / max(1, len(samplers))
        overall, rows = self._of_plain_settings(model, plain, lambda done: progress(done * share), keep)
        for place, sampler in enumerate(samplers):
            if is_steered(sampler):
                rows.insert(place, self._of_steered_setting(model, sampler))
                progress(1 / len(samplers))
        return overall, rows

    def texts_for(self, sampler: Sampler) -> int:
        if not self.may_take_fewer or not is_steered(sampler):
            return self.texts
        return min(self.texts, max(16, min(self.texts, MOST_STEERED_TEXTS) * 4 // max(4, sampler.width)))

    def _of_steered_setting(self, model: Model, sampler: Sampler) -> Means:
        writer = Writer(model, self.prompt, sampler, Length(tokens=self.length), self.seed)
        scores = steered_scores(writer, self.truth, self.texts_for(sampler))
        return scores | undefined(PER_TOKEN) if self.truth and self.per_token else scores

    def _of_plain_settings(
        self, model: Model, samplers: Sequence[Sampler], progress: Progress, keep: list[Tensor] | None
    ) -> tuple[Means, list[Means]]:
        settings = [(sampler, self._only_text(model, sampler)) for sampler in samplers]
        sampled = self._over_sampled_texts(model, settings, progress, keep) if samplers else Moments()
        overall, true = self._over_true_texts(model, settings) if self.truth else ({}, None)
        rows = [whole_text_scores(sampled, true, number, self.length) for number in range(len(samplers))]
        for number, ((sampler, only_text), row) in enumerate(zip(settings, rows, strict=True)):
            if only_text:
                row["tokens"] = only_text.cost
            if true and self.per_token:
                row |= true.ratios(number, PER_TOKEN, "tokens") if sampler.has_token_probs else undefined(PER_TOKEN)
        return overall, rows

    def _only_text(self, model: Model, sampler: Sampler) -> Sample | None:
        if sampler.num_beams == 1:
            return None
        return Writer(model, self.prompt, sampler, Length(tokens=self.length)).write(1)[0]

    def _over_sampled_texts(
        self, model: Model, settings: list[Setting], progress: Progress, keep: list[Tensor] | None
    ) -> Moments:
        moments = Moments()
        for numbers in self._uniforms(self._rows(model) // len(settings), side=0, as_samples=keep is not None):
            tokens: list[Tensor] = []
            draws = draw_texts(model, self.prompt, self._policies(settings, numbers.shape[1]), numbers)
            share = numbers.shape[1] / self.texts / self.length
            moments.add(
                following.follow_sampled_texts(self.truth, self.prompt, _noting(draws, tokens, progress, share))
            )
            if keep is not None:
                keep.append(torch.cat(tokens, dim=-1))
        return moments

    def _over_true_texts(self, model: Model, settings: list[Setting]) -> tuple[Means, Moments]:
        of_model, of_settings, V = Moments(), Moments(), len(self.prompt.tokenizer)
        held_whole = MOST_HELD // (V * self.length)  # texts whose every position can be held at once
        for numbers in self._uniforms(min(self._rows(model), held_whole), side=1):
            N = numbers.shape[1]
            positions = following.read_true_texts(model, self.prompt, self._draw_true_texts(numbers))
            of_model.add(following.values_of_the_model(positions, with_losses=self.per_token))
            size = max(1, AT_ONCE // 4 // (N * V))  # following a setting makes several copies of its numbers
            parts = [
                following.follow_true_texts(
                    positions, self.prompt, self._policies(settings[start : start + size], N), self.per_token
                )
                for start in range(0, len(settings), size)
            ]
            if parts:
                of_settings.add({name: torch.cat([part[name] for part in parts]) for name in parts[0]})
            del positions  # before the next batch's are made
        return of_model.ratios(0, [name for name in of_model.names if name != "tokens"], "tokens"), of_settings

    def _draw_true_texts(self, numbers: Tensor) -> Iterable[Draw]:
        """If the texts are few, they are kept for the next epoch's model."""
        assert self.truth
        N = numbers.shape[1]
        draws = draw_texts(self.truth, self.prompt, [Policy(Sampler(), self.prompt, N)], numbers)
        if self.texts > N or numbers.numel() * len(self.prompt.tokenizer) > AT_ONCE:
            return draws
        if not self._true_draws:
            self._true_draws.extend(list(draws))
        return self._true_draws

    def _policies(self, settings: list[Setting], texts: int) -> list[Policy]:
        return [Policy(sampler, self.prompt, texts, only.ids if only else None) for sampler, only in settings]

    def _rows(self, model: Model) -> int:
        visible = min(model.context, len(self.prompt.ids) + self.length)
        return AT_ONCE // max(len(self.prompt.tokenizer), NUMBERS_PER_TOKEN * visible)

    def _uniforms(self, batch: int, side: int, as_samples: bool = False) -> Iterator[Tensor]:
        """Yields batches of random numbers (length, N, 1). A text's numbers do not depend on its batch."""
        random, batch = stream(Purpose.TEXTS, self.seed, side), max(1, batch)
        for start in range(0, self.texts, batch):
            numbers = range(start, min(start + batch, self.texts))
            if as_samples:
                by_text = torch.tensor(
                    [list(islice(uniforms(self.seed, n), self.length)) for n in numbers], dtype=torch.float64
                )
            else:  # a stream for each text would be slow for 65,536 of them
                by_text = torch.from_numpy(random.random((len(numbers), self.length)))
            yield by_text.T.contiguous()[..., None]


def is_steered(sampler: Sampler) -> bool:
    """Whether a setting is scored from finished samples, by steered.py. Plain beam search is not."""
    return sampler.is_constrained or sampler.search in ("best_of", "particles")


def _noting(draws: Iterable[Draw], tokens: list[Tensor], progress: Progress, share: float) -> Iterator[Draw]:
    """Passes the draws on. On the way, it notes their tokens and reports a share of progress for each."""
    for draw in draws:
        tokens.append(draw.tokens)
        progress(share)
        yield draw


def usual_texts(parameters: int, vocabulary: int, length: int, settings: int) -> int:
    """Returns as many texts as a few seconds allow. Where there are few texts to write, most of the work is shared."""
    if length * math.log2(vocabulary) <= 22 and parameters < 10**6:
        return 2**16 if settings <= 16 else 2**13
    affordable = 2e10 / (length * max(parameters, 10**4) * max(settings, 8) ** 0.8)
    fewest = 6 if settings <= 8 else 5
    return 2 ** min(13, max(fewest, int(math.log2(max(affordable, 1)))))
