"""How far a model, and each sampler on top of it, is from the truth. docs/languages.md explains each score.

t is the truth, m the model's softmax, and q what a sampler makes of the model's logits.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from minigpt.language import Language
from minigpt.model import MiniGPT
from minigpt.sampler import Sampler
from minigpt.text import Text
from minigpt.windows import Windows

Scores = dict[str, Tensor]  # each holds a value for every position, (N, T)
Means = dict[str, float]
REPEAT = 8  # characters in a row that count as a repeat


def model_scores(logits: Tensor, targets: Tensor) -> Scores:
    """`targets` is the truth (N, T, V) or, on text, the next token ids (N, T)."""
    log_m = logits.float().log_softmax(-1)
    if not targets.is_floating_point():
        return {"loss": -log_m.gather(-1, targets.long().unsqueeze(-1)).squeeze(-1)}
    t = targets.float()
    log_t = t.clamp(min=1e-37).log()
    floor, kl = -(t * log_t).sum(-1), F.relu((t * (log_t - log_m)).sum(-1))
    return {"loss": floor + kl, "floor": floor, "kl": kl}


def sampler_scores(q: Tensor, t: Tensor) -> Scores:
    # The sign of a probability is 1 or 0, and multiplies faster than a mask.
    return {"tv": tv(q, t), "impossible": (q - q * t.sign()).sum(-1), "lost": (t - t * q.sign()).sum(-1)}


def tv(q: Tensor, t: Tensor) -> Tensor:
    return (q - t).abs_().sum(-1) / 2


class Scorer:
    """Measures models on one fixed set of windows. Each mean comes with a standard error, as `<score>_se`."""

    def __init__(self, windows: Windows, samplers: Sequence[Sampler]) -> None:
        self.batches, self.weights, self.samplers = windows.batches(), windows.weights, samplers
        self._ideal: dict[Sampler, Means] = {}

    @torch.inference_mode()
    def __call__(self, model: MiniGPT) -> tuple[Means, list[Means]]:
        """The model's scores, and those of each sampler, which text has none of."""
        device = model.head.weight.device
        logits = (model(batch.inputs.to(device)).cpu() for batch in self.batches)
        if not self.batches[0].targets.is_floating_point():
            return self._means(lambda targets: model_scores(next(logits), targets)), [{} for _ in self.samplers]
        kept = list(logits)
        return self._means(model_scores, kept), [self._of_sampler(sampler, kept) for sampler in self.samplers]

    def _of_sampler(self, sampler: Sampler, logits: list[Tensor]) -> Means:
        if sampler not in self._ideal:
            self._ideal[sampler] = self._means(lambda t: {"tv_ideal": tv(sampler.probs(t.log()), t)})
        return self._means(lambda rows, t: sampler_scores(sampler.probs(rows), t), logits) | self._ideal[sampler]

    def _means(self, score: Callable[..., Scores], *inputs: list[Tensor]) -> Means:
        parts = list(map(score, *inputs, [batch.targets for batch in self.batches]))
        positions = self.weights.sum(1, dtype=torch.float64)  # (N,)
        draws = self.weights[:, 0].double()
        means = {}
        for name in parts[0]:
            windows = (torch.cat([part[name] for part in parts]) * self.weights).sum(1) / positions
            mean = windows @ positions / positions.sum()
            variance = (windows - mean).square() @ positions / positions.sum()
            means[name], means[f"{name}_se"] = mean.item(), (variance / max(draws.sum().item() - 1, 1)).sqrt().item()
        return means


def sample_scores(
    corpus: Language | Text, prompt: Sequence[int], samples: Tensor
) -> tuple[list[Means], NDArray[np.int64]]:
    """Scores for each sampler from its samples (samplers, N, T), and how many tokens of each sample are possible."""
    S, N, T = samples.shape
    rows = samples.reshape(S * N, T).numpy()
    scores = {"repeated": np.array([_repeated(row) for row in rows.tolist()])}
    possible: NDArray[np.int64] = np.full(S * N, T)
    if isinstance(corpus, Language):
        whole = np.concatenate((np.tile(prompt, (S * N, 1)), rows), axis=1)
        possible = corpus.chain.possible_lengths(whole) - len(prompt)
        scores["valid"] = possible == T
    else:
        scores["copied"] = corpus.copies.copied(rows).mean(-1)
    means = [{name: float(values[s * N : (s + 1) * N].mean()) for name, values in scores.items()} for s in range(S)]
    return means, possible.reshape(S, N)


def _repeated(ids: list[int]) -> float:
    """The share of a sample's stretches that it has written before."""
    stretches = list(zip(*(ids[i:] for i in range(REPEAT)), strict=False))
    return 1 - len(set(stretches)) / len(stretches) if stretches else 0.0
