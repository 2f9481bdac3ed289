"""What a sampler remembers through a generation, and the checks on what it is given."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from minigpt.decoding.breakers import find_breakers
from minigpt.decoding.constraint import Constraint, Matchers
from minigpt.decoding.penalties import Breakers, last_n
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.steering import bias_vector
from minigpt.interfaces import Tokenizer
from minigpt.limits import InputError

if TYPE_CHECKING:
    from minigpt.decoding.sampler import Sampler


class SamplerState:
    """All that lasts from one token to the next, with a row for each of B texts. A `Sampler` itself never changes."""

    candidates: Tensor
    """While the stages run, this counts the tokens that the filters have left, for dynatemp."""

    bias: Tensor
    """What `logit_bias` adds to each logit (V,)."""
    matchers: Matchers | None = None
    """Where each text stands in the sampler's constraint, if it has one."""
    breakers: Breakers | None = None
    """The tokens that spell `dry_breakers`."""
    prompt_length: int = 0
    """How many of the history's first ids are the prompt. A history that comes with no prompt counts as written."""

    def __init__(self, sampler: "Sampler", history: Tensor) -> None:
        self.sampler = sampler
        self.history = history
        """The ids (B, T) that were typed or written, however many the model can see, without a start token."""
        if sampler.mirostat_tau:
            self.mu = torch.full((*history.shape[:-1], 1), 2.0 * sampler.mirostat_tau, device=history.device)
            """Mirostat's cut-offs (B, 1), in bits."""

    @classmethod
    def after(cls, prompt: Prompt, sampler: "Sampler", rows: int = 1, stops: Sequence[str] = ()) -> "SamplerState":
        """Returns the state at the start of a generation."""
        state = cls(sampler, torch.tensor([prompt.typed_ids], dtype=torch.long).expand(rows, -1))
        state.prompt_length = len(prompt.typed_ids) - prompt.written
        if sampler.dry_multiplier and sampler.dry_breakers:
            state.breakers = find_breakers(
                tuple(sampler.dry_breakers), tuple(prompt.tokenizer.tokens), prompt.tokenizer
            )
        if sampler.logit_bias:
            state.bias = bias_vector(sampler.logit_bias, len(prompt.tokenizer), prompt.tokenizer.tokens)
        if sampler.is_constrained:
            state.matchers = Matchers([Constraint(sampler, prompt, stops).new_matcher()] * rows)
        return state

    @classmethod
    def for_logits(
        cls,
        sampler: "Sampler",
        logits: Tensor,
        history: Any,
        tokens: Sequence[str] | None = None,
        tokenizer: Tokenizer | None = None,
    ) -> "SamplerState":
        """Returns a state for one step, given the ids so far, and each token's text and the tokenizer if known."""
        state = cls(sampler, _checked_history(history if sampler.reads_history else None, logits))
        if sampler.logit_bias:
            state.bias = bias_vector(sampler.logit_bias, logits.shape[-1], tokens)
        if sampler.dry_multiplier and sampler.dry_breakers:
            if tokens is None:
                raise InputError(
                    "DRY's breakers are texts, and no tokenizer was given. Use a run, or generate_kwargs with a "
                    "tokenizer, or no breakers. For llama.cpp, that is dry_sequence_breakers=[]."
                )
            state.breakers = find_breakers(tuple(sampler.dry_breakers), tuple(tokens), tokenizer)
        return state

    def seen_by(self, penalty: str) -> Tensor:
        """Returns the part of the history that a penalty reads."""
        history, count = self.history, self.sampler.penalty_last_n
        if penalty in ("frequency_penalty", "presence_penalty") and self.sampler.penalties_skip_prompt:
            history = history[..., self.prompt_length :]
        if penalty == "dry_multiplier" and self.sampler.dry_last_n is not None:
            count = self.sampler.dry_last_n
        return last_n(history, count)

    def append(self, tokens: Tensor, probs: Tensor) -> None:
        """Takes in each text's next token (B, 1), and the probabilities (B, V) that it was drawn from."""
        if self.sampler.reads_history:
            self.history = torch.cat((self.history, tokens), dim=1)
        if self.matchers:
            self.matchers.append(tokens[:, 0].tolist())
        if self.sampler.mirostat_tau:
            surprise = -probs.gather(1, tokens).log2()
            surprise = surprise.nan_to_num(posinf=0)  # a text that is scored may hold a token that was cut
            self.mu = self.mu - self.sampler.mirostat_eta * (surprise - self.sampler.mirostat_tau)

    def select(self, rows: Tensor) -> None:
        """Goes on with these texts, in this order. A row may come twice."""
        self.history = self.history[rows]
        if self.matchers:
            self.matchers.select(rows.tolist())
        if self.sampler.mirostat_tau:
            self.mu = self.mu[rows]


def _checked_history(history: Any, logits: Tensor) -> Tensor:
    """Returns ids with a row per row of logits. They may come as a list, or as one row for all."""
    if history is None:
        return logits.new_empty((*logits.shape[:-1], 0), dtype=torch.long)
    ids = torch.as_tensor(history, device=logits.device)
    if ids.numel() and (ids.is_floating_point() or ids.min() < 0 or ids.max() >= logits.shape[-1]):
        raise InputError(f"history must hold token ids, from 0 to {logits.shape[-1] - 1}.")
    try:
        return ids.long().expand(*logits.shape[:-1], ids.shape[-1])
    except (RuntimeError, IndexError):
        raise InputError(f"history {(*ids.shape,)} needs a row for each row of logits {(*logits.shape,)}.") from None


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
