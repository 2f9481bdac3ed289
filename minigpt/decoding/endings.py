"""How a constraint ends a sample: at a complete match, or at a dead end. It also marks the samples that failed."""

import warnings

from torch import Tensor

from minigpt.decoding.sample import Sample
from minigpt.decoding.state import SamplerState


def append_under_constraint(samples: list[Sample], state: SamplerState, tokens: Tensor, probs: Tensor) -> None:
    """Adds each token (B, 1) to its sample. A forbidden token was only drawn for lack of any other."""
    assert state.matchers
    ids = tokens[:, 0].tolist()
    were_allowed = [matcher.allowed[token] for matcher, token in zip(state.matchers.rows, ids, strict=True)]
    state.append(tokens, probs)

    # Particles must weigh the chance that the model really ends the text there, so they go on to an end or a stop.
    can_end = bool(samples[0].prompt.ends or samples[0].length.stops)
    ends_at_match = not (can_end and state.sampler.search == "particles")
    for sample, token, was_allowed, matcher in zip(samples, ids, were_allowed, state.matchers.rows, strict=True):
        constraint = matcher.constraint
        if not was_allowed:
            sample.pieces.append("")
            sample.end("dead end")
            if constraint.rules.has_pattern and constraint.is_satisfied_by(sample.text):
                sample.ending = "match"
        else:
            sample.add(token)
            if ends_at_match and matcher.is_complete and sample.ending in (None, "length"):
                sample.end("match")
        if sample.ending:
            sample.failed = not constraint.is_satisfied_by(sample.text)
            if sample.failed and sample.ending == "match":  # the length fell inside the last token
                sample.ending = "length"


def about_failures(samples: list[Sample]) -> str | None:
    """Returns a sentence that names the samples that failed and says why, or None if none did."""
    failed = [sample for sample in samples if sample.failed]
    if not failed:
        return None
    named = ", ".join(f"sample {sample.number + 1} ({sample.ending})" for sample in failed[:10])
    cure = (
        " Allow a greater length, or give the pattern a clear end."
        if any(sample.ending == "length" for sample in failed)
        else ""
    )
    more = ", ..." if len(failed) > 10 else ""
    return f"{len(failed)} of {len(samples)} samples failed to satisfy the constraint: {named}{more}.{cure}"


def warn_of_failures(samples: list[Sample]) -> None:
    if message := about_failures(samples):
        warnings.warn(message, stacklevel=3)
