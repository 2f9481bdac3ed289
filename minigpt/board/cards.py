"""Turns one epoch's record into what the Training view draws: a card of bars and samples per sampler."""

import itertools
import re
from typing import TYPE_CHECKING, Any

from minigpt.support.display import show_text

if TYPE_CHECKING:
    from minigpt.corpora.language import Language


def cards_of(record: dict[str, Any]) -> dict[str, Any]:
    cards = [
        {"label": sampler["label"], "bars": _bars(record, sampler), "samples": _samples(sampler)}
        for sampler in record["samplers"]
    ]
    return {"prompt": _visible(record["prompt"]), "marks": record["marks"], "cards": cards}


def record_from_samples(epoch: dict[str, Any], language: "Language | None") -> dict[str, Any]:
    """Returns a record without bars, for an epoch that only samples.jsonl has. A language can still mark it."""
    from minigpt.decoding.prompt import Prompt
    from minigpt.scores.inspection import inspect_samples

    samplers = []
    for label, samples in epoch["by"].items():
        texts = [sample["text"] for sample in samples]
        failed = [sample.get("failed", False) for sample in samples]
        marks: list[Any] = [[] for _ in texts]
        if language:
            prompt = Prompt(language.tokenizer.encode(epoch["prompt"] or language.lead_in), language.tokenizer)
            marks = inspect_samples([texts], language, prompt)[0].marks
        samplers.append({"label": label, "texts": texts, "marks": marks, "failed": failed})
    return {"prompt": epoch["prompt"], "marks": "impossible" if language else None, "samplers": samplers}


def _bars(record: dict[str, Any], sampler: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns the bars in alphabetical order, which is the same in every epoch. A row such as "57 more" is last."""
    tokens = record.get("tokens", [])
    truths = record.get("truth") or [None] * len(tokens)
    cuts = sampler.get("cut") or [False] * len(tokens)  # format 2 did not record them
    bars = [
        {"token": token, "p": p, "text": _probability(p), "truth": truth, "cut": cut}
        for token, p, truth, cut in zip(tokens, sampler.get("probs", []), truths, cuts, strict=True)
    ]
    return sorted(bars, key=lambda bar: (bar["token"].endswith(" more"), bar["token"]))


def _probability(p: float) -> str:
    """Returns a figure such as 0.002 or 3e-07, so that a small probability never looks like none."""
    if p == 0:
        return "0"
    return f"{p:.3f}" if p >= 0.001 else f"{p:.0e}"


def _samples(sampler: dict[str, Any]) -> list[dict[str, Any]]:
    failed = sampler.get("failed") or [False] * len(sampler["texts"])
    return [
        {"stretches": _stretches(text, marks), "failed": has_failed}
        for text, marks, has_failed in zip(sampler["texts"], sampler["marks"], failed, strict=True)
    ]


def _stretches(text: str, marks: list[list[int]]) -> list[dict[str, Any]]:
    """Splits a text where its marks start and end, since JavaScript counts characters differently."""
    edges = [0, *itertools.chain.from_iterable(marks), len(text)]
    return [
        {"text": _visible(text[start:end]), "marked": number % 2 == 1}
        for number, (start, end) in enumerate(itertools.pairwise(edges))
        if end > start
    ]


def _visible(text: str) -> str:
    """Shows each newline as ↵. Several in a row break the line only once."""
    return re.sub(r"\n\s*\n|\n", lambda blank: blank[0].replace("\n", "↵") + "\n", show_text(text))
