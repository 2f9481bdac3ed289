"""How beam search and best-of-N compare whole texts."""

from minigpt.decoding.sample import Sample


def rank(sample: Sample, log_prob: float, length_penalty: float) -> tuple[bool, float]:
    """Returns a key by which the better text is the greater. One that failed its constraint loses to any other."""
    return not sample.failed, log_prob / max(1, len(sample.ids)) ** length_penalty
