"""How far what a sampler writes is from the truth, over whole texts. docs/scores.md defines each score.

P(x) is the truth's probability of a text and Q(x) generation's. Texts are drawn from each, and both are followed
along every text. At the last token nothing is drawn: a sum over the vocabulary takes its place.

Shape letters: S samplers, N texts, V vocabulary. t and q are the next token's distributions under P and Q.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from minigpt import limits
from minigpt.decoding.beam_search import at_length, beam_search
from minigpt.decoding.fast_sampling import shortlist
from minigpt.decoding.generation import Chooser, Draw, generate, uniforms_of
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.window import SharedWindow, Window
from minigpt.interfaces import Model, Truth
from minigpt.scores.meanings import OF_TEXTS, PER_TOKEN
from minigpt.scores.moments import Means, Moments, undefined
from minigpt.scores.per_token import tv
from minigpt.support.streams import Purpose, stream

AT_ONCE = 2**22  # probabilities in a batch, and 128 times its visible tokens


@dataclass(frozen=True)
class TextScorer:
    """Scores continuations of the prompt that are `length` tokens long. With no truth, only `diversity` is defined."""

    truth: Truth | None
    prompt: Prompt
    vocabulary: int
    length: int
    texts: int
    seed: int = 0
    per_token: bool = False
    """Whether to take the per-token scores along the truth's texts too."""
    _drawn: list[list[Draw]] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        limits.check("length of a scored text", self.length)
        limits.check("probabilities along a scored text", self.length * self.vocabulary)
        limits.check("texts", self.texts, least=2)
        limits.check_whole("seed", self.seed, least=0)

    @torch.inference_mode()
    def __call__(
        self,
        model: Model,
        samplers: Sequence[Sampler],
        progress: Callable[[float], None] = lambda share: None,
        keep: list[Tensor] | None = None,
    ) -> tuple[Means, list[Means]]:
        """The truth's entropy, and each sampler's scores. `progress` is told each share of the work as it is done.

        Given `keep`, the texts are the seed's samples, and their ids (S, N, length) are added to it in batches.
        """
        asked, samplers = samplers, [self._as_drawing(model, sampler) for sampler in samplers]
        visible = min(model.context, len(self.prompt.ids) + self.length)
        rows = max(1, AT_ONCE // max(self.vocabulary, 128 * visible))
        written, true, overall = Moments(), Moments(), Moments()
        for uniforms in self._uniforms(rows // len(samplers), side=0, as_samples=keep is not None) if samplers else ():
            path = self._from_samplers(model, samplers, uniforms, progress)
            written.add(path.as_written(self.length))
            if keep is not None:
                keep.append(torch.cat(path.tokens, dim=-1))
        kept = min(rows, 8 * AT_ONCE // (self.vocabulary * self.length))  # texts whose every step is held at once
        for uniforms in self._uniforms(kept, side=1) if self.truth else ():
            steps = self._true_steps(model, uniforms)  # they serve every sampler
            overall.add(self._of_the_model(steps))
            size = max(1, AT_ONCE // 4 // steps[0].logits.numel())
            parts = [self._from_truth(steps, samplers[start : start + size]) for start in range(0, len(samplers), size)]
            if parts:
                true.add({name: torch.cat([part[name] for part in parts]) for name in parts[0]})
            del steps  # before the next batch's are made
        found = [self._scores(written, true, s) for s in range(len(samplers))]
        if self.per_token:
            none = undefined(PER_TOKEN)
            found = [row | (none if asked[s].search else true.means(s, *PER_TOKEN)) for s, row in enumerate(found)]
        return overall.means(0), found

    def _from_samplers(
        self, model: Model, samplers: Sequence[Sampler], uniforms: Tensor, progress: Callable[[float], None]
    ) -> "_Path":
        S, N, V = len(samplers), uniforms.shape[1], self.vocabulary
        path, truth = _Path(self.prompt.ends), SharedWindow(self.truth) if self.truth else None
        log_t = self.prompt.constrain(truth.start(self.prompt.ids, S * N)) if truth else torch.zeros(S * N, V)
        for step, draws in enumerate(generate(SharedWindow(model), self.prompt, samplers, uniforms), 1):
            path.look(log_t.reshape(S, N, V), torch.stack([draw.choices.whole(V) for draw in draws]))
            path.tokens.append(tokens := torch.stack([draw.tokens for draw in draws]))
            if step < self.length:
                path.take(tokens)
                log_t = truth.feed(tokens.view(-1, 1)) if truth else log_t
            progress(N / self.texts / self.length)
        return path

    def _true_steps(self, model: Model, uniforms: Tensor) -> list["_Step"]:
        N, window, ends = uniforms.shape[1], SharedWindow(model), torch.tensor(self.prompt.ends, dtype=torch.long)
        steps: list[_Step] = []
        for (draw,) in self._true_draws(uniforms):
            if steps:
                logits, going = (
                    window.feed(steps[-1].tokens),
                    steps[-1].going * ~torch.isin(steps[-1].tokens[:, 0], ends),
                )
            else:
                logits, going = self.prompt.constrain(window.start(self.prompt.ids, N)), torch.ones(N)
            steps.append(_Step(draw.choices.whole(self.vocabulary).log_softmax(-1), logits, draw.tokens, going))
        return steps

    def _of_the_model(self, steps: list["_Step"]) -> dict[str, Tensor]:
        going = torch.stack([step.going for step in steps])  # (length, N)
        floor = (torch.stack([_entropy(step.log_t) for step in steps]) * going).sum(0, keepdim=True)
        if not self.per_token:
            return {"entropy": floor / self.length}
        gaps = (step.log_t.exp() * (step.log_t - step.logits.log_softmax(-1)).nan_to_num(0, 1e30, 0) for step in steps)
        kl, tokens = (torch.stack([gap.sum(-1) for gap in gaps]) * going).sum(0, keepdim=True), going.sum(0)
        return {
            "entropy": floor / self.length,
            "loss": (floor + kl) / tokens,
            "floor": floor / tokens,
            "kl": kl / tokens,
        }

    def _from_truth(self, steps: list["_Step"], samplers: Sequence[Sampler]) -> dict[str, Tensor]:
        S, (N, V), path = len(samplers), steps[0].logits.shape, _Path(self.prompt.ends)
        choosers, tokens_in_text = (
            [Chooser(sampler, self.prompt.ids) for sampler in samplers],
            sum(s.going for s in steps),
        )
        per_token: dict[str, Tensor] = {}
        for step in steps:
            choices = [chooser.choices(step.logits) for chooser in choosers]
            path.look(step.log_t.expand(S, N, V), torch.stack([each.whole(V) for each in choices]))
            if self.per_token:
                ideal = torch.stack([shortlist(c.sampler.steps, step.log_t, c.history).whole(V) for c in choosers])
                for name, value in (path.distances() | {"tv_ideal": tv(ideal.softmax(-1), step.log_t.exp())}).items():
                    per_token[name] = per_token.get(name, 0) + value * step.going / tokens_in_text
            if step is not steps[-1]:
                path.take(step.tokens.expand(S, N, 1))
                for chooser, each in zip(choosers, choices, strict=True):
                    chooser.accept(each, step.tokens)
        return path.as_true() | per_token

    def _true_draws(self, uniforms: Tensor) -> Iterable[list[Draw]]:
        """If they are few, they are kept for the next model."""
        assert self.truth
        draws = generate(SharedWindow(self.truth), self.prompt, [Sampler()], uniforms)
        if uniforms.shape[1] < self.texts or uniforms.numel() * self.vocabulary > AT_ONCE:
            return draws
        if not self._drawn:
            self._drawn.extend(list(draws))
        return self._drawn

    def _scores(self, written: Moments, true: Moments, s: int) -> Means:
        found = undefined(OF_TEXTS) | written.means(s, "diversity")
        if not self.truth:
            return found
        found |= written.means(s, "valid") | true.means(s, "covered") | written.ratio(s, "surprise", "valid")
        if not written.mean(s, "forked"):  # it writes one text, whose probability is known
            reach = written.mean(s, "reach")
            return found | {"covered": reach, "covered_se": 0.0, "text_tv": 1 - reach, "text_tv_se": 0.0}
        found["text_tv"] = min(1, written.mean(s, "half_tv") + true.mean(s, "half_tv"))
        found["text_tv_se"] = math.hypot(written.error(s, "half_tv"), true.error(s, "half_tv"))
        # A share that no text, or every text, counts towards is only known to within about 3/N of that.
        for name, side, limited in (("valid", written, "forbids"), ("covered", true, "cuts")):
            if not written.mean(s, limited) + true.mean(s, limited):
                found |= {name: 1.0, f"{name}_se": 0.0}
            elif self.length > 1:
                found[f"{name}_se"] = max(side.error(s, name), 1 / self.texts)
        return found

    def _uniforms(self, batch: int, side: int, as_samples: bool = False) -> Iterator[Tensor]:
        """Batches (length, N, 1). A text's random numbers do not depend on the batch that it is in."""
        random, batch = stream(Purpose.TEXTS, self.seed, side), max(1, batch)
        for start in range(0, self.texts, batch):
            numbers = range(start, min(start + batch, self.texts))
            if as_samples:
                yield torch.stack(list(islice(uniforms_of(self.seed, numbers), self.length)))
            else:  # a stream for each text would be slow for 65,536 of them
                yield torch.from_numpy(random.random((len(numbers), self.length)).T.copy())[..., None]

    def _as_drawing(self, model: Model, sampler: Sampler) -> Sampler:
        """Beam search writes one text, so it stands as a sampler that allows only that."""
        if sampler.num_beams == 1:
            return sampler
        best = beam_search(Window(model), self.prompt, sampler, at_length(self.length, self.prompt.ends))
        best += best[-1:] * (self.length - len(best))

        def follow(logits: Tensor, value: float, history: Tensor) -> Tensor:
            return logits.masked_fill(
                torch.arange(logits.shape[-1]) != best[history.shape[-1] - len(self.prompt.ids)], -math.inf
            )

        return Sampler(custom={follow: 1})


class _Step(NamedTuple):
    """One position in N texts that the truth wrote."""

    log_t: Tensor
    logits: Tensor
    """The model's."""
    tokens: Tensor
    going: Tensor
    """1 for a text that has not ended yet."""


class _Path:
    """P and Q along texts (S, N), in logarithms, so that only a cut gives -inf."""

    def __init__(self, ends: Sequence[int]) -> None:
        self.ends, self.ended = torch.tensor(ends, dtype=torch.long), torch.zeros((), dtype=torch.bool)
        self.tokens: list[Tensor] = []
        self.log_p = self.log_q = self.entropy = torch.zeros((), dtype=torch.float64)
        self.most_choices = self.forbids = self.cuts = torch.zeros((), dtype=torch.bool)

    def look(self, true_logits: Tensor, logits: Tensor) -> None:
        """At the next token's logits (S, N, V)."""
        self.next_t = true_logits.log_softmax(-1).nan_to_num_(
            nan=-math.inf, neginf=-math.inf
        )  # NaN after the impossible
        self.next_q = logits.log_softmax(-1)
        self.forbids = self.forbids | (self.next_t.amin(-1) == -math.inf)
        self.cuts = self.cuts | (self.next_q.amin(-1) == -math.inf)
        if len(self.ends) and self.ended.any():  # a text that has ended stays so, for certain
            certain = torch.full(logits.shape[-1:], -math.inf).index_fill_(0, self.ends[:1], 0)
            self.next_t[self.ended] = self.next_q[self.ended] = certain
        self.entropy = self.entropy + _entropy(self.next_q)
        self.most_choices = (self.next_q > -math.inf).sum(-1).maximum(self.most_choices)

    def take(self, tokens: Tensor) -> None:
        if len(self.ends):
            tokens = torch.where(self.ended[..., None], self.ends[0], tokens)
            self.ended = torch.isin(tokens[..., 0], self.ends)
        self.log_p = self.log_p + self.next_t.gather(-1, tokens)[..., 0].double()
        self.log_q = self.log_q + self.next_q.gather(-1, tokens)[..., 0].double()

    def distances(self) -> dict[str, Tensor]:
        t, q = self.next_t.exp(), self.next_q.exp()
        impossible, lost = (q * (self.next_t == -math.inf)).sum(-1), (t * (self.next_q == -math.inf)).sum(-1)
        return {"tv": tv(q, t), "impossible": impossible, "lost": lost}

    def as_written(self, length: int) -> dict[str, Tensor]:
        log_p = self.log_p[..., None] + self.next_t  # of each way to end
        allowed = torch.where(log_p > -math.inf, self.next_q.softmax(-1), 0)
        return self._from_either_side() | {
            "valid": allowed.sum(-1).clamp(max=1),
            "surprise": -(allowed * log_p.clamp(min=-1e30)).sum(-1) / length,
            "diversity": self.entropy / length,
            "forked": self.most_choices > 1,
            "reach": torch.where(self.next_q > -math.inf, log_p, -math.inf).amax(-1).exp(),
        }

    def as_true(self) -> dict[str, Tensor]:
        writable = (self.log_q[..., None] + self.next_q) > -math.inf
        return self._from_either_side() | {"covered": (self.next_t.exp() * writable).sum(-1).clamp(max=1)}

    def _from_either_side(self) -> dict[str, Tensor]:
        """½ Σ |Q − P| is the mean of ½ |Q − P| / (Q + P) under P, plus the same under Q. Neither can pass ½."""
        p_share = torch.sigmoid(self.log_p - self.log_q).float()[..., None]
        gap = (p_share * self.next_t.exp() - (1 - p_share) * self.next_q.exp()).abs_().sum(-1)
        return {"half_tv": gap / 2, "forbids": self.forbids, "cuts": self.cuts}


def _entropy(log_probs: Tensor) -> Tensor:
    return -(log_probs.exp() * log_probs.clamp(min=-1e30)).sum(-1)


def usual_texts(parameters: int, vocabulary: int, length: int, settings: int) -> int:
    """As many as a few seconds allow. Where there are few texts to write, most of the work is shared."""
    if length * math.log2(vocabulary) <= 22 and parameters < 10**6:
        return 2**16 if settings <= 16 else 2**13
    affordable = 2e10 / (length * max(parameters, 10**4) * max(settings, 8) ** 0.8)
    return 2 ** min(13, max(6 if settings <= 8 else 5, int(math.log2(max(affordable, 1)))))
