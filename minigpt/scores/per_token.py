"""How far a model, and each sampler on top of it, is from the truth at one token. docs/scores.md explains each.

t is the truth, m the model's softmax, and q what a sampler makes of the model's logits.
"""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from minigpt.corpora.windows import Validation
from minigpt.decoding.sampler import Sampler
from minigpt.interfaces import Model
from minigpt.scores.meanings import PER_TOKEN
from minigpt.scores.moments import Means, undefined

Scores = dict[str, Tensor]  # each holds a value for every position, (N, T)


def losses(logits: Tensor, batch: Validation) -> Scores:
    """On text, a token's loss is shared out over its characters, which are its weight."""
    log_m = logits.float().log_softmax(-1)
    if not batch.has_truth:
        return {
            "loss": -log_m.gather(-1, batch.targets.long().unsqueeze(-1)).squeeze(-1)
            / batch.weights.float().clamp(min=1e-9)
        }
    t = batch.targets
    log_t = t.clamp(min=1e-37).log()
    floor, kl = -(t * log_t).sum(-1), F.relu((t * (log_t - log_m)).sum(-1))
    return {"loss": floor + kl, "floor": floor, "kl": kl}


def distances(q: Tensor, t: Tensor) -> Scores:
    # The sign of a probability is 1 or 0, and multiplies faster than a mask.
    return {"tv": tv(q, t), "impossible": (q - q * t.sign()).sum(-1), "lost": (t - t * q.sign()).sum(-1)}


def tv(q: Tensor, t: Tensor) -> Tensor:
    return (q - t).abs_().sum(-1) / 2


class TokenScorer:
    """Measures models on one fixed set of windows. Each mean comes with a standard error, as `<score>_se`."""

    def __init__(self, windows: Validation, samplers: Sequence[Sampler] = (), vocabulary: int = 1) -> None:
        self.batches, self.weights, self.samplers = windows.batches(vocabulary=vocabulary), windows.weights, samplers
        self._ideal: dict[Sampler, Means] = {}

    @torch.inference_mode()
    def __call__(self, model: Model) -> tuple[Means, list[Means]]:
        """The model's scores, and those of each sampler, which text has none of."""
        logits = (model(batch.inputs) for batch in self.batches)
        if not self.batches[0].has_truth:
            return self._means(lambda batch: losses(next(logits), batch)), [{} for _ in self.samplers]
        kept = list(logits)
        overall = self._means(losses, kept)
        return overall, [self._of_sampler(sampler, kept) for sampler in self.samplers]

    def _of_sampler(self, sampler: Sampler, logits: list[Tensor]) -> Means:
        def q(rows: Tensor, batch: Validation) -> Tensor:
            if not sampler.reads_history:
                return sampler.probs(rows)
            each = [sampler.probs(rows[:, t], batch.inputs[:, : t + 1]) for t in range(rows.shape[1])]
            return torch.stack(each, dim=1)

        if sampler.search:  # it has no distribution for one token
            return undefined(PER_TOKEN)
        if sampler not in self._ideal:
            self._ideal[sampler] = self._means(lambda b: {"tv_ideal": tv(q(b.targets.log(), b), b.targets)})
        return self._means(lambda rows, b: distances(q(rows, b), b.targets), logits) | self._ideal[sampler]

    def _means(self, score: Callable[..., Scores], *inputs: list[Tensor]) -> Means:
        parts = list(map(score, *inputs, self.batches))
        positions = self.weights.sum(1, dtype=torch.float64)  # (N,)
        draws = self.weights[:, 0].sum().item() if self.batches[0].has_truth else len(self.weights)
        means: Means = {}
        for name in parts[0]:
            windows = (torch.cat([part[name] for part in parts]) * self.weights).sum(1) / positions
            mean = windows @ positions / positions.sum()
            variance = (windows - mean).square() @ positions / positions.sum()
            means[name], means[f"{name}_se"] = mean.item(), (variance / max(draws - 1, 1)).sqrt().item()
        return means
