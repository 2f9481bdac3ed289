"""The scores of a setting with a constraint, best-of-N or particles. docs/scores.md defines each score.

Under a constraint C, the truth is P(x | C) = P(x) / Z, where Z is the true probability that a text satisfies C.
Z is found by importance sampling: texts are drawn from R, the truth with the constraint as a mask, and each has the
weight P(x) / R(x). Q(x) is the chance that the setting writes x. For a search, it cannot be computed.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sample import Length, Sample
from minigpt.decoding.sampler import Sampler
from minigpt.interfaces import Truth
from minigpt.limits import InputError
from minigpt.scores import definitions
from minigpt.scores.definitions import NEVER
from minigpt.scores.drawing import Policy, Reader
from minigpt.scores.estimating import FEWEST_VALID, error_of_a_share
from minigpt.scores.moments import Means, Moments, undefined
from minigpt.scores.names import OF_TEXTS
from minigpt.searches.writing import Writer


def steered_scores(writer: Writer, truth: Truth | None, count: int) -> Means:
    """Returns a setting's scores over `count` texts. A score that cannot be computed is None."""
    samples = writer.write(count)
    tokens = torch.tensor([max(1, len(sample.ids)) for sample in samples])
    costs = torch.tensor([sample.cost for sample in samples])
    scores = undefined(OF_TEXTS) | _moments({"tokens": costs}).means(0, "tokens")
    if not writer.sampler.search:
        log_q, entropy = _follow(writer, samples)
        scores |= _moments({"diversity": entropy, "length": tokens}).ratio(0, "diversity", "length")
    if truth is None:
        return scores

    log_p = _true_log_probs(truth, writer, samples)
    log_z, z_error = 0.0, 0.0  # the error is a share of Z
    if writer.sampler.is_constrained:
        true_samples, log_weights = _draw_from_the_truth(truth, writer, max(count, 64))
        log_z = log_weights.logsumexp(0).item() - math.log(len(log_weights))
        weights = (log_weights - log_z).exp()
        z_error = _moments({"z": weights}).error(0, "z")
    scores |= _valid_and_surprise(log_p - log_z, tokens, z_error, is_certain=writer.sampler.search == "num_beams")
    if writer.sampler.search:
        return scores

    # Here the setting is no search, so it has a constraint, and the truth's texts were drawn above.
    is_writable = _follow(writer, true_samples)[0] > NEVER
    scores |= _moments({"covered": weights * is_writable, "z": weights}).ratio(0, "covered", "z")
    scores["covered_se"] = error_of_a_share(scores["covered_se"] or 0, count)
    return scores | _text_tv((log_p - log_z - log_q).exp().nan_to_num(nan=0), z_error)


def _draw_from_the_truth(truth: Truth, writer: Writer, count: int) -> tuple[list[Sample], Tensor]:
    """Returns texts from R, and the log of each one's weight."""
    given = writer.sampler
    mask_alone = Sampler(ban=given.ban, regex=given.regex, json_schema=given.json_schema)
    masked_truth = Writer(truth, writer.prompt, mask_alone, writer.length, writer.seed + 2**32)
    samples = masked_truth.write(count)
    log_p = _true_log_probs(truth, writer, samples)
    if not (log_p > NEVER).any():
        raise InputError(
            f"The truth wrote no text of up to {writer.length.tokens} tokens that satisfies {mask_alone.label}, "
            f"in {count:,} tries. So there is nothing to compare with. Change the constraint or --length."
        )
    return samples, torch.where(log_p > NEVER, log_p - _follow(masked_truth, samples)[0], NEVER)


def _valid_and_surprise(log_p: Tensor, tokens: Tensor, z_error: float, is_certain: bool) -> Means:
    is_valid = log_p > NEVER
    moments = _moments({"valid": is_valid, "surprise": torch.where(is_valid, -log_p, 0), "length": tokens * is_valid})
    scores = moments.means(0, "valid") | moments.ratio(0, "surprise", "length")
    if not is_certain:
        scores["valid_se"] = error_of_a_share(moments.error(0, "valid"), len(log_p))
    if scores["surprise_se"] is not None:
        error = math.hypot(scores["surprise_se"], z_error * moments.mean(0, "valid") / moments.mean(0, "length"))
        scores["surprise_se"] = error if is_certain or is_valid.sum() >= FEWEST_VALID else None
    return scores


def _text_tv(ratios: Tensor, z_error: float) -> Means:
    """The distance is the mean of max(0, 1 − P(x | C) / Q(x)) over the setting's texts, which have these ratios."""
    moments = _moments({"text_tv": (1 - ratios).clamp(min=0), "moves_with_z": torch.where(ratios <= 1, ratios, 0)})
    error = math.hypot(moments.error(0, "text_tv"), z_error * moments.mean(0, "moves_with_z"))
    return {"text_tv": moments.mean(0, "text_tv"), "text_tv_se": error}


def _true_log_probs(truth: Truth, writer: Writer, samples: list[Sample]) -> Tensor:
    """Returns each sample's log P(x). It is -inf for one that failed its constraint or reached a dead end."""
    log_p, _ = _follow(Writer(truth, writer.prompt, Sampler(), writer.length), samples, must_end=True)
    is_void = torch.tensor([sample.failed or sample.ending == "dead end" for sample in samples])
    return log_p.masked_fill(is_void, NEVER)


def _follow(writer: Writer, samples: Sequence[Sample], must_end: bool = False) -> tuple[Tensor, Tensor]:
    """Returns the log-probability (N,) that the writer writes each sample, and the sum of the entropies on the way.

    With `must_end`, a complete match also needs an end token to follow it, where the model has one.
    """
    size = writer.batch_size
    parts = [_follow_batch(writer, samples[i : i + size], must_end) for i in range(0, len(samples), size)]
    return torch.cat([log_probs for log_probs, _ in parts]), torch.cat([entropy for _, entropy in parts])


def _follow_batch(writer: Writer, samples: Sequence[Sample], must_end: bool) -> tuple[Tensor, Tensor]:
    prompt = writer.prompt
    lengths = torch.tensor([len(sample.ids) for sample in samples])
    needs_end = torch.tensor([must_end and _awaits_end(sample, prompt, writer.length) for sample in samples])
    log_probs, entropy = torch.zeros(2, len(samples), dtype=torch.float64)
    reader = Reader(writer.model, prompt, len(samples))
    policy = Policy(writer.sampler, prompt, len(samples))
    positions = int((lengths + needs_end).max())
    for position in range(positions):
        # A language has no logits after a text that it cannot write.
        is_possible = reader.logits.amax(-1, keepdim=True) > NEVER
        log_q = policy.log_probs(torch.where(is_possible, reader.logits, 0))
        tokens = torch.tensor([sample.ids[position : position + 1] or [0] for sample in samples])
        log_probs += torch.where(position < lengths, log_q.gather(1, tokens)[:, 0], 0)
        log_probs += torch.where((position == lengths) & needs_end, log_q[:, list(prompt.ends)].logsumexp(-1), 0)
        entropy += torch.where(position < lengths, definitions.entropy(log_q), 0)
        if position + 1 < positions:
            policy.append(tokens, log_q)
            reader.read(tokens)
    return log_probs, entropy


def _awaits_end(sample: Sample, prompt: Prompt, length: Length) -> bool:
    return bool(prompt.ends) and sample.ending == "match" and len(sample.ids) < length.tokens


def _moments(values: dict[str, Tensor]) -> Moments:
    moments = Moments()
    moments.add({name: column[None] for name, column in values.items()})
    return moments
