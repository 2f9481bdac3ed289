"""What a sampler remembers through a generation, and the checks on what it is given."""

import math
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from minigpt.decoding.penalties import last_n
from minigpt.decoding.prompt import Prompt
from minigpt.limits import InputError

if TYPE_CHECKING:
    from minigpt.decoding.sampler import Sampler


class SamplerState:
    """All that lasts from one token to the next, with a row for each of B texts. A `Sampler` itself never changes."""

    candidates: Tensor
    """While the stages run, this counts the tokens that the filters have left, for dynatemp."""

    def __init__(self, sampler: "Sampler", history: Tensor) -> None:
        self.sampler = sampler
        self.history = history
        """The ids (B, T) that were typed or written, however many the model can see, without a start token."""
        if sampler.mirostat_tau:
            self.mu = torch.full((*history.shape[:-1], 1), 2.0 * sampler.mirostat_tau, device=history.device)
            """Mirostat's cut-offs (B, 1), in bits."""

    @classmethod
    def after(cls, prompt: Prompt, sampler: "Sampler", rows: int = 1) -> "SamplerState":
        """Returns the state at the start of a generation."""
        return cls(sampler, torch.tensor([prompt.typed_ids], dtype=torch.long).expand(rows, -1))

    @classmethod
    def for_logits(cls, sampler: "Sampler", logits: Tensor, history: Any) -> "SamplerState":
        """Returns a state for one step, given the ids so far in any form that has or fits a row per row of logits."""
        if history is None or not sampler.reads_history:
            return cls(sampler, logits.new_empty((*logits.shape[:-1], 0), dtype=torch.long))
        ids = torch.as_tensor(history, device=logits.device)
        if ids.numel() and (ids.is_floating_point() or ids.min() < 0 or ids.max() >= logits.shape[-1]):
            raise InputError(f"history must hold token ids, from 0 to {logits.shape[-1] - 1}.")
        try:
            return cls(sampler, ids.long().expand(*logits.shape[:-1], ids.shape[-1]))
        except (RuntimeError, IndexError):
            shapes = f"history {(*ids.shape,)} needs a row for each row of logits {(*logits.shape,)}."
            raise InputError(shapes) from None

    def last(self, count: int | None) -> Tensor:
        return last_n(self.history, count)

    def append(self, tokens: Tensor, probs: Tensor) -> None:
        """Takes in each text's next token (B, 1), and the probabilities (B, V) that it was drawn from."""
        if self.sampler.reads_history:
            self.history = torch.cat((self.history, tokens), dim=1)
        if self.sampler.mirostat_tau:
            surprise = -probs.gather(1, tokens).log2()
            surprise = surprise.nan_to_num(posinf=0)  # a text that is scored may hold a token that was cut
            self.mu = self.mu - self.sampler.mirostat_eta * (surprise - self.sampler.mirostat_tau)

    def select(self, rows: Tensor) -> None:
        """Goes on with these texts, in this order. A row may come twice."""
        self.history = self.history[rows]
        if self.sampler.mirostat_tau:
            self.mu = self.mu[rows]


def checked_logits(logits: Any) -> Tensor:
    """Returns the logits in float32 or better, and refuses any from which no token can be drawn."""
    if not isinstance(logits, Tensor):
        logits = torch.as_tensor(logits)
    if logits.ndim == 0 or logits.shape[-1] == 0:
        raise InputError(f"Logits need a last dimension of at least one token, not the shape {(*logits.shape,)}.")
    if logits.dtype not in (torch.float32, torch.float64):
        logits = logits.float()
    maxima = logits.amax(-1)  # NaN if any logit is, and -inf if a row allows no token
    total = maxima if maxima.numel() == 1 else maxima.sum()
    if not math.isfinite(total.item()) and not maxima.isfinite().all():
        raise InputError("The logits hold NaN or +inf, or are all -inf in a row, so no token can be drawn.")
    return logits
