"""The per-token scores of a model, and of each sampler on top of it, over fixed windows of a corpus."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from minigpt.corpora.windows import Validation
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.state import SamplerState
from minigpt.interfaces import Model, Tokenizer
from minigpt.scores import definitions
from minigpt.scores.moments import Means, undefined
from minigpt.scores.names import PER_TOKEN

Scores = dict[str, Tensor]  # each holds a value for every position, (N, T)


def losses(logits: Tensor, batch: Validation) -> Scores:
    """On text, a token's loss is shared out over its characters, which are its weight."""
    log_probs = logits.float().log_softmax(-1)
    if batch.has_truth:
        return definitions.losses(batch.targets.log(), log_probs)
    surprise = -log_probs.gather(-1, batch.targets.long().unsqueeze(-1)).squeeze(-1)
    return {"loss": surprise / batch.weights.float().clamp(min=1e-9)}


class TokenScorer:
    """Measures models on one fixed set of windows. Each mean comes with a standard error, as `<score>_se`."""

    def __init__(
        self,
        windows: Validation,
        samplers: Sequence[Sampler] = (),
        vocabulary: int = 1,
        tokenizer: Tokenizer | None = None,
    ) -> None:
        self.batches = windows.batches(vocabulary=vocabulary)
        self.weights = windows.weights
        self.has_truth = windows.has_truth
        self.samplers, self.tokenizer = samplers, tokenizer
        self._ideal: dict[Sampler, Means] = {}  # it does not depend on the model, so each epoch uses it again

    @torch.inference_mode()
    def __call__(self, model: Model) -> tuple[Means, list[Means]]:
        """Returns the model's scores, and each sampler's. A text has no truth, so there a sampler has none."""
        if not self.has_truth:
            overall = self._means(losses(model(batch.inputs), batch) for batch in self.batches)
            return overall, [{} for _ in self.samplers]
        logits = [model(batch.inputs) for batch in self.batches]
        log_truths = [batch.targets.log() for batch in self.batches]
        overall = self._means(map(losses, logits, self.batches))
        return overall, [self._of_sampler(sampler, logits, log_truths) for sampler in self.samplers]

    def _of_sampler(self, sampler: Sampler, logits: list[Tensor], log_truths: list[Tensor]) -> Means:
        if not sampler.has_token_probs or sampler.is_constrained:
            return undefined(PER_TOKEN)
        if sampler not in self._ideal:
            self._ideal[sampler] = self._means(
                {"tv_ideal": definitions.tv(log_t, self._sampled(sampler, log_t, batch))}
                for log_t, batch in zip(log_truths, self.batches, strict=True)
            )
        distances = (
            definitions.distances(log_t, self._sampled(sampler, rows, batch))
            for log_t, rows, batch in zip(log_truths, logits, self.batches, strict=True)
        )
        return self._means(distances) | self._ideal[sampler]

    def _means(self, scores_by_batch: Iterable[Scores]) -> Means:
        """Returns each score's weighted mean. Its standard error treats the windows as the independent draws."""
        sums: dict[str, list[float]] = defaultdict(list)  # per window. Many small tensors would fragment the memory
        for scores, batch in zip(scores_by_batch, self.batches, strict=True):
            for name, values in scores.items():
                sums[name] += (values * batch.weights).sum(1).tolist()
        window_weights = self.weights.sum(1, dtype=torch.float64)  # (N,)
        draws = self.weights[:, 0].sum().item() if self.has_truth else len(self.weights)
        means: Means = {}
        for name in sums:
            by_window = torch.tensor(sums[name], dtype=torch.float64) / window_weights
            mean = by_window @ window_weights / window_weights.sum()
            variance = (by_window - mean).square() @ window_weights / window_weights.sum()
            means[name] = mean.item()
            means[f"{name}_se"] = (variance / (draws - 1)).sqrt().item() if draws > 1 else None
        return means

    def _sampled(self, sampler: Sampler, logits: Tensor, batch: Validation) -> Tensor:
        """Returns the sampler's log-probabilities (N, T, V). A penalty's history is the window up to each position."""

        def log_probs(rows: Tensor, history: Tensor | None) -> Tensor:
            tokens = self.tokenizer.tokens if self.tokenizer else None
            state = SamplerState.for_logits(sampler, rows, history, tokens, self.tokenizer)
            return sampler.process(rows, state).log_softmax(-1)

        if not sampler.reads_history:
            return log_probs(logits, None)
        return torch.stack(
            [log_probs(logits[:, t], batch.inputs[:, : t + 1].long()) for t in range(logits.shape[1])], 1
        )
