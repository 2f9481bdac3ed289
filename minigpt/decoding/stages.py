"""The stages of a sampler. Each takes logits (..., V) and a value, and sets what it cuts to -inf.

A softmax follows whatever comes before it, so each stage sees the renormalised result of the last.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from minigpt.decoding.declaring import SHARE, Option, Seen, Values, stage

TOLERANCE = 1e-6  # so that 0.6 + 0.3 reaches 0.9, however it rounds
TOP_H_TOKENS = 100  # as in transformers, the whole that top-h measures is this many of the likeliest
MASSES = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
FLOORS = (0.3, 0.1, 0.03, 0.01, 0.003, 0.001)


def _why_temperature(seen: Seen, t: float) -> str:
    if t == 0:
        return "takes the likeliest token"
    return f"divides the logits by {t:g}, which {'sharpens' if t < 1 else 'flattens'} the distribution"


@stage(
    1.0,
    Values(0, math.inf, (0, 3)),
    _why_temperature,
    "reshaping",
    sweep=(0, 0.25, 0.5, 0.75, 0.9, 1, 1.25, 1.5, 2),
    common=True,
)
def temperature(logits: Tensor, t: float) -> Tensor:
    """Divides the logits. 0 is greedy."""
    if t == 0:
        return logits.masked_fill(~leader(logits), -math.inf)
    # With the leader at 0 and t inside float32's range, nothing overflows into NaN.
    return (logits - logits.amax(-1, keepdim=True)).div_(min(max(t, 1e-37), 1e37))


@stage(
    None,
    Values(1, math.inf, (0, 100), whole=True, off=(0, -1)),
    lambda seen, k: f"keeps the {k} likeliest",
    sweep=(1, 2, 3, 5, 10, 20, 50, 200, 1000),
    common=True,
)
def top_k(logits: Tensor, k: int) -> Tensor:
    """Keeps exactly the k likeliest tokens. 0 and -1 keep all."""
    ranking = logits.argsort(dim=-1, descending=True, stable=True)  # stable: ties go to the lower id
    return logits.scatter(-1, ranking[..., k:], -math.inf)


@stage(1.0, SHARE, lambda seen, p: f"keeps the likeliest until their mass reaches {p:g}", sweep=MASSES, common=True)
def top_p(logits: Tensor, p: float) -> Tensor:
    """Keeps the likeliest tokens, until their mass reaches p."""
    return _keep_mass(logits, logits, p)


@stage(
    0.0,
    SHARE,
    lambda seen, p: f"needs {p:g} × the leader's {seen.top:.4f} = {p * seen.top:.4f}",
    sweep=FLOORS,
    common=True,
)
def min_p(logits: Tensor, p: float) -> Tensor:
    """Keeps tokens with at least p times the leader's probability."""
    return F.threshold(logits - logits.amax(-1, keepdim=True), math.log(p) - TOLERANCE, -math.inf, inplace=True)


@stage(
    1.0,
    SHARE,
    lambda seen, p: f"keeps those nearest in surprise to the entropy, {seen.entropy:.3f}, up to a mass of {p:g}",
    sweep=MASSES,
)
def typical_p(logits: Tensor, p: float) -> Tensor:
    """Keeps the tokens whose surprise is nearest to the entropy, until their mass reaches p."""
    return _keep_mass(logits, typicality(logits), p)


@stage(0.0, Values(0, 1, (0, 0.2)), lambda seen, epsilon: f"needs a probability of {epsilon:g}", sweep=FLOORS)
def epsilon_cutoff(logits: Tensor, epsilon: float) -> Tensor:
    """Keeps tokens with a probability of at least ε."""
    return keep(logits, logits.softmax(-1) >= epsilon * (1 - TOLERANCE))


def _why_eta(seen: Seen, eta: float) -> str:
    return f"needs min(η, √η · exp(−{seen.entropy:.3f})) = {min(eta, eta**0.5 * math.exp(-seen.entropy)):.4f}"


@stage(0.0, Values(0, 1, (0, 0.2)), _why_eta, sweep=FLOORS)
def eta_cutoff(logits: Tensor, eta: float) -> Tensor:
    """Keeps tokens with a probability of at least min(η, √η · exp(−entropy))."""
    floor = (eta**0.5 * torch.exp(-entropy(logits))).clamp(max=eta)
    return keep(logits, logits.softmax(-1) >= floor * (1 - TOLERANCE))


@stage(
    0.0,
    Values(0, math.inf, (0, 4)),
    lambda seen, n: f"needs a logit within {n:g} × σ = {n * deviation(seen.logits).item():.2f} of the leader's",
    sweep=(0.5, 1, 1.5, 2, 3),
)
def top_n_sigma(logits: Tensor, n: float) -> Tensor:
    """Keeps tokens whose logits are within n standard deviations of the leader's."""
    floor = logits.amax(-1, keepdim=True) - min(n, 1e30) * deviation(logits)
    return torch.where(logits >= floor, logits, -math.inf)


@stage(
    None,
    Values(0, 1, (0, 1), above=True),
    lambda seen, share: f"keeps the likeliest while their entropy is under {share:g} of the whole",
    sweep=(0.4, 0.6, 0.8, 0.95),
)
def top_h(logits: Tensor, share: float) -> Tensor:
    """Keeps the likeliest tokens while their entropy stays under this share of the whole."""
    ranking = logits.argsort(dim=-1, descending=True, stable=True)[..., :TOP_H_TOKENS]
    entropies = torch.special.entr(logits.gather(-1, ranking).softmax(-1)).cumsum(-1)
    under = entropies <= share * entropies[..., -1:]
    return keep(logits, torch.zeros_like(logits, dtype=torch.bool).scatter_(-1, ranking, under))


def _why_xtc(seen: Seen, chance: float) -> str:
    rule = f"cuts all tokens of {seen.given['xtc_threshold']:g} or more but the least likely"
    return rule if chance == 1 else f"{rule}, {chance:.0%} of the time. When it does"


@stage(
    0.0,
    SHARE,
    _why_xtc,
    sweep=(0.1, 0.5, 1),
    by_chance=True,
    also=[Option("xtc_threshold", 0.1, Values(0, 1, (0, 0.5)), "The probability from which XTC cuts a token.")],
)
def xtc_probability(logits: Tensor, chance: float, xtc_threshold: float) -> Tensor:
    """XTC: this often, cuts all tokens at or over the threshold but the least likely of them."""
    over = logits.softmax(-1) >= max(xtc_threshold * (1 - TOLERANCE), 1e-37)
    least = leader(torch.where(over, -logits, -math.inf).flip(-1)).flip(-1)  # of equals, the last in the ranking
    return logits.masked_fill(over & ~least, -math.inf)


def keep(logits: Tensor, kept: Tensor) -> Tensor:
    """Cuts all but the tokens marked in `kept`. Where that would leave none, the leader stays."""
    return or_leader(logits, torch.where(kept, logits, -math.inf))


def or_leader(logits: Tensor, cut: Tensor) -> Tensor:
    """`cut`, with the leader of `logits` put back in each row that has no token left."""
    emptied = cut.amax(-1, keepdim=True) == -math.inf
    return torch.where(emptied & leader(logits), logits, cut) if emptied.any() else cut


def leader(logits: Tensor) -> Tensor:
    """Marks the likeliest token."""
    return torch.arange(logits.shape[-1], device=logits.device) == logits.argmax(-1, keepdim=True)


def entropy(logits: Tensor) -> Tensor:
    """In nats, (..., 1)."""
    log_probs = logits.log_softmax(-1).clamp_(min=-1e30)  # 0 · log 0 is 0, not NaN
    return -log_probs.mul_(logits.softmax(-1)).sum(-1, keepdim=True)


def deviation(logits: Tensor) -> Tensor:
    """The standard deviation (..., 1) of the logits that are not cut."""
    marked = logits.nan_to_num(neginf=math.nan)
    return (marked - marked.nanmean(-1, keepdim=True)).square_().nanmean(-1, keepdim=True).sqrt()


def typicality(logits: Tensor) -> Tensor:
    """Highest for the token whose surprise, −log p, is nearest to the entropy."""
    return logits.log_softmax(-1).add_(entropy(logits)).abs_().neg_()


def _keep_mass(logits: Tensor, score: Tensor, p: float) -> Tensor:
    """Keeps tokens in order of `score`. The one that crosses p is the last kept."""
    ranking = score.argsort(dim=-1, descending=True, stable=True)
    mass = logits.softmax(-1).gather(-1, ranking).cumsum(-1)
    reached = mass[..., :-1] >= (p - TOLERANCE) * mass[..., -1:]  # before the next token is added
    cut = torch.zeros_like(logits, dtype=torch.bool).scatter_(-1, ranking[..., 1:], reached)
    return logits.masked_fill(cut, -math.inf)
