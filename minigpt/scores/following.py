"""Follows two probabilities along texts: P(x), the truth's, and Q(x), the chance that a setting writes x.

At a text's last token nothing is drawn: a sum over the vocabulary takes the draw's place, which lowers the error.
Each function returns values (S, N) per text, whose means estimating.py turns into scores.
Shape letters: S settings, N texts, V vocabulary. t and q are the next token's distributions under P and Q.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from minigpt.decoding.prompt import Prompt
from minigpt.interfaces import Model, Truth
from minigpt.scores import definitions
from minigpt.scores.definitions import NEVER
from minigpt.scores.drawing import Draw, Policy, Reader

Values = dict[str, Tensor]


class Paths:
    """Holds log P and log Q of the texts (S, N) so far, and the distributions of their next token."""

    def __init__(self, ends: Sequence[int]) -> None:
        self.ends = torch.tensor(ends, dtype=torch.long)
        self.has_ended = torch.zeros((), dtype=torch.bool)
        self.text_log_p = self.text_log_q = torch.zeros((), dtype=torch.float64)
        self.entropy = torch.zeros((), dtype=torch.float64)
        """The sum of q's entropies along each text."""
        self.tokens = torch.zeros((), dtype=torch.float64)
        """How many tokens each text really has, with its end token."""
        self.has_forked = self.truth_forbids = self.sampler_cuts = torch.zeros((), dtype=torch.bool)

    def look(self, log_t: Tensor, log_q: Tensor) -> None:
        """Takes in the next token's log-probabilities (S, N, V)."""
        self.truth_forbids = self.truth_forbids | (log_t.amin(-1) == NEVER)
        self.sampler_cuts = self.sampler_cuts | (log_q.amin(-1) == NEVER)
        if self.has_ended.any():  # a text that has ended stays so, for certain
            certain = torch.full(log_q.shape[-1:], NEVER).index_fill_(0, self.ends[:1], 0)
            log_t, log_q = (torch.where(self.has_ended[..., None], certain, each) for each in (log_t, log_q))
        self.log_t, self.log_q = log_t, log_q
        self.entropy = self.entropy + definitions.entropy(log_q)
        self.tokens = self.tokens + (~self.has_ended).expand(log_q.shape[:-1])
        self.has_forked = self.has_forked | ((log_q > NEVER).sum(-1) > 1)

    def take(self, tokens: Tensor) -> None:
        """Goes on with these tokens (S, N, 1)."""
        if len(self.ends):
            tokens = torch.where(self.has_ended[..., None], self.ends[0], tokens)
            self.has_ended = torch.isin(tokens[..., 0], self.ends)
        self.text_log_p = self.text_log_p + self.log_t.gather(-1, tokens)[..., 0]
        self.text_log_q = self.text_log_q + self.log_q.gather(-1, tokens)[..., 0]

    def values_on_either_side(self) -> Values:
        """Returns the values that are needed on both sides: over the settings' texts, and over the truth's.

        ½ Σ |Q − P| is the mean of ½ |Q − P| / (Q + P) over P's texts, plus the same over Q's. Neither can pass ½.
        """
        p_share = torch.sigmoid(self.text_log_p - self.text_log_q).float()[..., None]  # P / (P + Q)
        gap = (p_share * self.log_t.exp() - (1 - p_share) * self.log_q.exp()).abs().sum(-1)
        return {
            "half_tv": gap / 2,
            "truth_forbids": self.truth_forbids,
            "sampler_cuts": self.sampler_cuts,
            "tokens": self.tokens,
        }


def follow_sampled_texts(truth: Truth | None, prompt: Prompt, draws: Iterable[Draw]) -> Values:
    """Follows the truth along texts that the settings drew."""
    paths, reader = Paths(prompt.ends), None
    last: Draw | None = None
    for draw in draws:
        if last:
            paths.take(last.tokens)
        if truth and reader and last:
            reader.read(last.tokens)
        elif truth:
            reader = Reader(truth, prompt, draw.tokens.numel())
        true_logits = reader.logits.reshape(draw.log_probs.shape) if reader else torch.zeros_like(draw.log_probs)
        log_t = true_logits.log_softmax(-1).nan_to_num(nan=NEVER, neginf=NEVER)  # it is NaN after an impossible token
        paths.look(log_t, draw.log_probs)
        last = draw

    log_p = paths.text_log_p[..., None] + paths.log_t  # of each way to end the text
    allowed = torch.where(log_p > NEVER, paths.log_q.softmax(-1), 0)
    valid = allowed.sum(-1).clamp(max=1)
    return paths.values_on_either_side() | {
        "valid": valid,
        "valid_squared": valid.square(),
        "valid_tokens": valid * paths.tokens,
        "surprise": -(allowed * log_p.clamp(min=-1e30)).sum(-1),
        "diversity": paths.entropy,
        "has_forked": paths.has_forked,
        "likeliest_p": torch.where(paths.log_q > NEVER, log_p, NEVER).amax(-1).exp(),
    }


class TruePosition(NamedTuple):
    """One position in N texts that the truth wrote."""

    log_t: Tensor
    logits: Tensor
    """The model's logits (N, V)."""
    tokens: Tensor
    is_going: Tensor
    """Marks the texts (N,) that have not ended before this position."""


def read_true_texts(model: Model, prompt: Prompt, draws: Iterable[Draw]) -> list[TruePosition]:
    """Runs the model along texts that the truth drew. The result serves every setting."""
    positions: list[TruePosition] = []
    ends = torch.tensor(prompt.ends, dtype=torch.long)
    for (log_t,), (tokens,) in draws:
        if not positions:
            reader, is_going = Reader(model, prompt, len(tokens)), torch.ones(len(tokens), dtype=torch.bool)
        else:
            reader.read(positions[-1].tokens)
            is_going = is_going & ~torch.isin(positions[-1].tokens[:, 0], ends)
        positions.append(TruePosition(log_t, reader.logits, tokens, is_going))
    return positions


def values_of_the_model(positions: list[TruePosition], with_losses: bool) -> Values:
    sums: Any = Counter()
    for log_t, logits, _, is_going in positions:
        values = {"entropy": definitions.entropy(log_t), "tokens": torch.ones(len(log_t))}
        if with_losses:
            values |= definitions.losses(log_t, logits.log_softmax(-1))
        for name, value in values.items():
            sums[name] += (value * is_going)[None]
    return dict(sums)


def follow_true_texts(
    positions: list[TruePosition], prompt: Prompt, policies: Sequence[Policy], per_token: bool
) -> Values:
    """Follows the settings along texts that the truth drew. With `per_token`, it sums those scores along them too."""
    paths, S = Paths(prompt.ends), len(policies)
    sums: Any = Counter()
    for position in positions:
        log_q = torch.stack([policy.log_probs(position.logits) for policy in policies])
        paths.look(position.log_t.expand(S, -1, -1), log_q)
        if per_token:
            ideal = torch.stack([policy.log_probs(position.log_t) for policy in policies])
            values = definitions.distances(position.log_t, log_q) | {"tv_ideal": definitions.tv(position.log_t, ideal)}
            for name, value in values.items():
                sums[name] += value * position.is_going
        if position is not positions[-1]:
            paths.take(position.tokens.expand(S, -1, -1))
            for policy, own_log_q in zip(policies, log_q, strict=True):
                policy.append(position.tokens, own_log_q)

    is_writable = (paths.text_log_q[..., None] + paths.log_q) > NEVER
    covered = (paths.log_t.exp() * is_writable).sum(-1).clamp(max=1)
    return paths.values_on_either_side() | {"covered": covered} | dict(sums)
