"""The sentence that says what a stage did, and why. A stage with no sentence here is described by its field's help."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor

from minigpt.decoding import options, penalties, stages
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.settings import help_for
from minigpt.decoding.state import SamplerState
from minigpt.support.display import show_token

SHOWN_HITS = 6


class Seen(NamedTuple):
    """What a stage was given, and what it made of it. The logits are one row (V,)."""

    sampler: Sampler
    state: SamplerState
    before: Tensor
    after: Tensor
    tokens: Sequence[str]


def reason(stage: options.Stage, seen: Seen) -> str:
    """Returns the rest of a sentence that starts with the stage's label."""
    if stage == "constraint":
        return _about_the_constraint(seen)
    rule = _rule(stage, seen) if isinstance(stage, str) else "is your own stage"
    is_kept = seen.after > -math.inf
    cut = int(((seen.before > -math.inf) & ~is_kept).sum())
    if not cut and stage not in options.FILTERS and isinstance(stage, str):
        return rule
    mass = seen.before.softmax(-1)[is_kept].sum()
    return f"{rule}: {int(is_kept.sum()):,} kept with a mass of {mass:.4f}, {cut:,} cut"


def _about_the_constraint(seen: Seen) -> str:
    assert seen.state.matchers
    is_possible = seen.before > -math.inf
    is_allowed = seen.state.matchers.allowed()[0] & is_possible
    if not is_allowed.any():
        return "allows no token, so the sample ends here and this column does not apply"
    is_cut = is_possible & ~is_allowed
    mass = seen.before.softmax(-1)[is_cut].sum()
    return f"allows {int(is_allowed.sum()):,} of the tokens, and cuts {int(is_cut.sum()):,} with a mass of {mass:.4f}"


def _rule(stage: str, seen: Seen) -> str:
    sampler, value = seen.sampler, getattr(seen.sampler, stage)
    entropy = abs(stages.entropy(seen.before).item())
    match stage:
        case "logit_bias":
            return _hits(seen, lambda token: f"{seen.state.bias[token]:+g}")
        case "repetition_penalty" | "frequency_penalty" | "presence_penalty":
            history = seen.state.seen_by(stage)
            return _hits(seen, lambda token: f"seen {int((history == token).sum())}×")
        case "dry_multiplier" | "no_repeat_ngram_size":
            is_dry = stage == "dry_multiplier"
            history = seen.state.seen_by(stage) if is_dry else seen.state.history
            lengths = penalties.unbroken_repeat_lengths(history, seen.state.breakers if is_dry else None)
            return _hits(seen, lambda token: f"would extend a repeat of {int(lengths[history == token].max())}")
        case "temperature" if value == 0:
            return "takes the likeliest token"
        case "temperature":
            return f"divides the logits by {value:g}, which {'sharpens' if value < 1 else 'flattens'} the distribution"
        case "dynatemp_range":
            candidates = seen.state.candidates
            t = stages.dynamic_temperature(
                seen.before, sampler.temperature, value, sampler.dynatemp_exponent, candidates
            )
            most = candidates.log().item()
            return f"divides the logits by {t.item():.3g}, as the entropy is {entropy:.3f} of at most {most:.3f}"
        case "top_k":
            return f"keeps the {value} likeliest"
        case "top_p":
            return f"keeps the likeliest until their mass reaches {value:g}"
        case "min_p":
            top = seen.before.softmax(-1).max().item()
            return f"needs {value:g} × the top token's {top:.4f} = {value * top:.4f}"
        case "typical_p":
            return f"keeps those nearest in surprise to the entropy, {entropy:.3f}, up to a mass of {value:g}"
        case "epsilon_cutoff":
            return f"needs a probability of {value:g}"
        case "eta_cutoff":
            return f"needs min(η, √η · exp(−{entropy:.3f})) = {min(value, value**0.5 * math.exp(-entropy)):.4f}"
        case "top_n_sigma":
            distance = value * stages.standard_deviation(seen.before).item()
            return f"needs a logit within {value:g} × σ = {distance:.2f} of the top one"
        case "top_h":
            return f"keeps the likeliest while their entropy is under {value:g} of the whole"
        case "xtc_probability":
            rule = f"cuts all tokens of {sampler.xtc_threshold:g} or more but the least likely"
            return rule if value == 1 else f"{rule}, {value:.0%} of the time. When it does"
        case "mirostat_tau":
            return f"cuts at {seen.state.mu.item():.3g} bits, and moves that to aim at {value:g}"
        case _:
            return help_for(stage)[0].lower() + help_for(stage)[1:].rstrip(".")


def _hits(seen: Seen, cause: Callable[[int], str]) -> str:
    """Names the tokens that a penalty changed, likeliest first."""
    changed = (seen.after != seen.before).nonzero()[:, 0]
    hit = changed[seen.before[changed].argsort(descending=True, stable=True)].tolist()
    named = [
        f"{show_token(seen.tokens[i])} ({cause(i)}, {seen.before[i]:.2f} → {seen.after[i]:.3g})"
        for i in hit[:SHOWN_HITS]
    ]
    more = f" and {len(hit) - SHOWN_HITS:,} more" if len(hit) > SHOWN_HITS else ""
    return f"hits {', '.join(named)}{more}" if hit else "hits no token"
