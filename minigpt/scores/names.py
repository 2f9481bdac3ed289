"""What each score is called and means, wherever it is shown."""

from collections.abc import Mapping
from typing import Any

OF_TEXTS = {
    "valid": "the share of its texts that the truth allows",
    "covered": "the share of the truth's texts that it can ever write",
    "text_tv": "the distance between its texts and the truth's",
    "diversity": "how varied its texts are, in nats per token",
    "surprise": "how unlikely the truth finds its valid texts, in nats per token",
}
PER_TOKEN = {
    "tv": "per token: its distance from the truth",
    "impossible": "per token: how often it writes what the truth forbids",
    "lost": "per token: the true probability that it cuts",
    "tv_ideal": "per token: the tv that it would have on a perfect model",
}
OF_SAMPLES = {
    "repeated": "the share of a sample's 8-character stretches that it has written before",
    "copied": "the share of its samples that is copied from the training text",
}
COST = {"tokens": "the tokens that are written for each text"}
MEANINGS = OF_TEXTS | PER_TOKEN | OF_SAMPLES | COST
OF_THE_MODEL = {"val/loss": "the model's loss on held-out text, in nats per character"}
BETTER = (
    dict.fromkeys(MEANINGS | OF_THE_MODEL, "lower is better")
    | dict.fromkeys(("valid", "covered"), "higher is better")
    | dict.fromkeys(("diversity", "surprise"), "best at the truth's entropy")
    | {"repeated": "high values can mean a loop"}
)
TEXTS_PER_EPOCH = 40  # training estimates the scores of texts from this many. `minigpt score` takes more


def of_the_truth(name: str, entropy: float) -> float:
    """Returns the score of a sampler that writes exactly the truth."""
    return {"valid": 1, "covered": 1, "diversity": entropy, "surprise": entropy}.get(name, 0)


def as_text(row: Mapping[str, Any], name: str, with_error: bool = True) -> str:
    """Returns a score as a table shows it, such as `0.390±0.017` or `>0.99`."""
    value, error = row.get(name), row.get(f"{name}_se")
    if value is None:
        return "–"
    if name in ("valid", "covered") and error and not error / 2 < value < 1 - error / 2:
        bound = max(0.001, float(f"{3 * error:.1g}"))  # no text, or every text, counted
        return f"<{bound:g}" if value < 0.5 else f">{max(0, 1 - bound):g}"
    tiny = 0 < value < 1e-3 and name in ("valid", "covered", "impossible", "lost", "kl")  # a tiny tv is only rounding
    digits = 1 if name in COST else 4 if name in ("loss", "floor", "kl", "entropy") else 3
    text = f"{value:.1e}" if tiny else f"{value:.{digits}f}"
    if with_error and error is None and f"{name}_se" in row:
        return f"{text}±?"
    if not with_error or not error or (not tiny and error < 0.5 * 10**-digits):
        return text
    return f"{text}±{error:.0e}" if tiny else f"{text}±{error:.{digits}f}"
