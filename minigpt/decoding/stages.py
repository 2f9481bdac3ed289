"""The formula of each stage that reads only the logits. Each takes logits (..., V), and sets what it cuts to -inf.

A stage takes the softmax of the logits that it is given, so it sees the renormalised result of the stage before it.
"""

import math

import torch
from torch import Tensor

from minigpt.support.fast_paths import replaceable

TOLERANCE = 1e-6  # so that 0.6 + 0.3 reaches 0.9, however it rounds
TOP_H_TOKENS = 100  # as in transformers, top-h measures the entropy of this many of the likeliest


def mask(logits: Tensor, allowed: Tensor) -> Tensor:
    """Cuts the tokens that a constraint does not allow. If it allows none, the generation loop ends the sample."""
    allowed = allowed[..., : logits.shape[-1]].to(logits.device)  # a tokenizer may have more tokens than its model
    return or_top_token(logits, torch.where(allowed, logits, -math.inf))


def logit_bias(logits: Tensor, bias: Tensor) -> Tensor:
    """Adds a fixed amount (V,) to each logit."""
    return or_top_token(logits, logits + bias.to(logits.device))


def temperature(logits: Tensor, t: float) -> Tensor:
    """Divides the logits by t. Under 1 that sharpens the distribution, and over 1 it flattens it."""
    if t < 0.01:  # float32 would overflow, or lose the gaps. Moving all the logits alike changes no probability
        logits = logits - logits.amax(-1, keepdim=True)
    return logits / min(max(t, 1e-30), 1e30)


def greedy(logits: Tensor) -> Tensor:
    """Keeps only the top token. This is temperature 0."""
    return logits.masked_fill(~is_top_token(logits), -math.inf)


@replaceable
def top_k(logits: Tensor, k: int) -> Tensor:
    """Keeps exactly the k likeliest tokens."""
    ranking = logits.argsort(dim=-1, descending=True, stable=True)  # stable, so a tie goes to the lower id
    return logits.scatter(-1, ranking[..., k:], -math.inf)


@replaceable
def top_p(logits: Tensor, p: float) -> Tensor:
    """Keeps the likeliest tokens until their mass reaches p. The token that crosses p is the last one kept."""
    ranking = logits.argsort(dim=-1, descending=True, stable=True)
    return keep_mass(logits, ranking, p)


def min_p(logits: Tensor, p: float) -> Tensor:
    """Keeps the tokens that have at least p times the top token's probability."""
    floor = logits.amax(-1, keepdim=True) + (math.log(p) - TOLERANCE)  # a ratio of probabilities is a gap in logits
    return logits.masked_fill(logits < floor, -math.inf)


@replaceable
def typical_p(logits: Tensor, p: float) -> Tensor:
    """Keeps the tokens whose surprise, −log p, is nearest to the entropy, until their mass reaches p."""
    ranking = distance_from_entropy(logits).argsort(dim=-1, stable=True)
    return keep_mass(logits, ranking, p)


def epsilon_cutoff(logits: Tensor, epsilon: float) -> Tensor:
    """Keeps the tokens with a probability of at least ε."""
    return keep(logits, logits.softmax(-1) >= epsilon * (1 - TOLERANCE))


def eta_cutoff(logits: Tensor, eta: float) -> Tensor:
    """Keeps the tokens with a probability of at least min(η, √η · exp(−entropy))."""
    floor = (eta**0.5 * torch.exp(-entropy(logits))).clamp(max=eta)
    return keep(logits, logits.softmax(-1) >= floor * (1 - TOLERANCE))


def top_n_sigma(logits: Tensor, n: float) -> Tensor:
    """Keeps the tokens whose logits are within n standard deviations of the top logit."""
    floor = logits.amax(-1, keepdim=True) - min(n, 1e30) * standard_deviation(logits)
    return logits.masked_fill(logits < floor, -math.inf)


@replaceable
def top_h(logits: Tensor, share: float) -> Tensor:
    """Keeps the likeliest tokens while their terms of the entropy, −p log p, add up to at most this share of it."""
    ranking = logits.argsort(dim=-1, descending=True, stable=True)[..., :TOP_H_TOKENS]
    entropy_so_far = torch.special.entr(logits.gather(-1, ranking).softmax(-1)).cumsum(-1)
    is_under = entropy_so_far <= share * entropy_so_far[..., -1:]
    return keep(logits, torch.zeros_like(logits, dtype=torch.bool).scatter(-1, ranking, is_under))


def xtc(logits: Tensor, threshold: float) -> Tensor:
    """XTC, "exclude top choices", cuts all the tokens at or over the threshold but the least likely of them."""
    is_over = logits.softmax(-1) >= max(threshold * (1 - TOLERANCE), 1e-37)
    is_least = is_top_token(torch.where(is_over, -logits, -math.inf).flip(-1)).flip(-1)  # of equals, the highest id
    return logits.masked_fill(is_over & ~is_least, -math.inf)


def mixture(heads: Tensor, tails: Tensor, chance: float) -> Tensor:
    """Returns the logits of drawing from `heads` with this chance, and otherwise from `tails`."""
    return torch.logaddexp(heads.log_softmax(-1) + math.log(chance), tails.log_softmax(-1) + math.log1p(-chance))


def dynatemp(logits: Tensor, t: float, width: float, exponent: float, candidates: Tensor) -> Tensor:
    """Divides the logits by a temperature within t ± width: low where the entropy is low, and high where it is high."""
    moved = dynamic_temperature(logits, t, width, exponent, candidates)
    scaled = (logits - logits.amax(-1, keepdim=True)) / moved.clamp(1e-30, 1e30)
    return scaled if moved.all() else torch.where(moved == 0, greedy(scaled), scaled)


def dynamic_temperature(logits: Tensor, t: float, width: float, exponent: float, candidates: Tensor) -> Tensor:
    """Returns dynatemp's temperature (..., 1). The entropy can be at most the log of the number of candidates."""
    share = (entropy(logits) / candidates.clamp(min=2).log()).clamp(0, 1)
    low = max(0, min(t, 1e30) - width)
    high = min(t, 1e30) + width
    return low + (high - low) * share**exponent


def count_candidates(candidates: Tensor, stage: str, before: Tensor, after: Tensor, k: int | None) -> Tensor:
    """Returns how many candidates (..., 1) llama.cpp has after a filter, which only dynatemp needs to know.

    Most of its filters drop what they cut. Top-n-sigma only sets it to -inf, so it counts until the next filter.
    """
    left = (after > -math.inf).sum(-1, keepdim=True)
    match stage:
        case "top_n_sigma":
            return candidates
        case "top_k":
            return candidates.clamp(max=min(k or 0, 2**62))
        case "xtc_probability":
            return candidates - ((before > -math.inf).sum(-1, keepdim=True) - left)
        case _:
            return left


def mirostat(logits: Tensor, mu: Tensor) -> Tensor:
    """Mirostat 2 keeps the tokens whose surprise is at most μ bits. `SamplerState.append` moves μ after each draw."""
    return keep(logits, logits.log_softmax(-1) / -math.log(2) <= mu)


def keep(logits: Tensor, is_kept: Tensor) -> Tensor:
    """Cuts all but the marked tokens. In a row where that would leave none, the top token stays."""
    return or_top_token(logits, torch.where(is_kept, logits, -math.inf))


def or_top_token(before: Tensor, after: Tensor) -> Tensor:
    """Returns `after`, with the top token of `before` put back in each row that has no token left."""
    is_empty = after.amax(-1, keepdim=True) == -math.inf
    return torch.where(is_empty, greedy(before), after) if is_empty.any() else after


def keep_mass(logits: Tensor, ranking: Tensor, p: float) -> Tensor:
    """Keeps tokens in the order of `ranking`, until their mass reaches p."""
    mass = logits.softmax(-1).gather(-1, ranking).cumsum(-1)
    is_enough = mass[..., :-1] >= (p - TOLERANCE) * mass[..., -1:]  # the mass before each token but the first
    is_cut = torch.zeros_like(logits, dtype=torch.bool).scatter(-1, ranking[..., 1:], is_enough)
    return logits.masked_fill(is_cut, -math.inf)


def is_top_token(logits: Tensor) -> Tensor:
    return torch.arange(logits.shape[-1], device=logits.device) == logits.argmax(-1, keepdim=True)


def entropy(logits: Tensor) -> Tensor:
    """Returns the entropy (..., 1) in nats."""
    log_probs = logits.log_softmax(-1).clamp(min=-1e30)  # so that 0 · log 0 is 0, and not NaN
    return -(logits.softmax(-1) * log_probs).sum(-1, keepdim=True)


def distance_from_entropy(logits: Tensor) -> Tensor:
    return (logits.log_softmax(-1) + entropy(logits)).abs()


def standard_deviation(logits: Tensor) -> Tensor:
    """Returns the standard deviation (..., 1) of the logits that are not cut."""
    uncut = logits.nan_to_num(neginf=math.nan)
    return (uncut - uncut.nanmean(-1, keepdim=True)).square().nanmean(-1, keepdim=True).sqrt()
