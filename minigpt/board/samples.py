"""The Playground's slow work: whole samples, and the table of whole texts. Each yields its result so far."""

from collections.abc import Iterator
from typing import Any

from minigpt.board.command import command
from minigpt.board.settings import LetteredSampler
from minigpt.board.source import Source
from minigpt.board.turns import pause
from minigpt.decoding.sample import Length, Sample
from minigpt.scores.inspection import inspect_samples
from minigpt.searches.writing import Writer


def write(source: Source, settings: list[LetteredSampler], length: int, seed: int) -> Iterator[dict[str, Any]]:
    """Writes a sample under each setting, on the same random numbers."""
    cards: list[dict[str, Any]] = [
        {"letters": setting.letters, "label": setting.sampler.label, "tokens": []} for setting in settings
    ]

    def so_far() -> dict[str, Any]:
        return {"prompt": source.prompt, "chat": source.run.chat, "samples": [dict(card) for card in cards]}

    yield so_far()
    for card, setting in zip(cards, settings, strict=True):
        writer = Writer(source.trail.model, source.trail.prompt, setting.sampler, Length(length), seed)
        for sample, _ in writer.stream(1):
            card["tokens"] = source.pieces(sample)
            yield so_far()
        card |= _about_finished(source, setting, sample)
        card["command"] = command("sample", [*source.words, "--length", length, "--seed", seed], [setting.typed])
        yield so_far()


def _about_finished(source: Source, setting: LetteredSampler, sample: Sample) -> dict[str, Any]:
    """Returns each token with its probability, how the sample ended, and where it first left its language."""
    tokens = source.pieces(sample)
    for token, p in zip(tokens, source.own_trail().token_probs(setting.sampler, sample.ids), strict=True):
        token["p"] = p
        pause()
    wrong = inspect_samples([[sample.text]], source.run.language, source.trail.prompt)[0].marks[0]
    impossible = wrong[0][0] if wrong else None
    return {"tokens": tokens, "ending": sample.ending, "failed": sample.failed, "impossible": impossible}


def count_whole_texts(
    source: Source, settings: list[LetteredSampler], length: int, seed: int
) -> Iterator[dict[str, Any]]:
    """Only a pattern gets the whole `length`. Other texts are kept short, or no two of them would be the same."""
    samplers = [setting.sampler for setting in settings]
    has_pattern = any(sampler.has_pattern for sampler in samplers)
    whole = source.run.explain_whole(source.prompt, samplers, seed=seed, length=length if has_pattern else None)
    words = [*source.words, "--whole", "--seed", seed, *(["--length", length] if has_pattern else [])]
    names, truth, shares = whole.table()
    columns = [
        {"letters": setting.letters, "label": setting.sampler.label, "shares": shares[setting.sampler.label]}
        for setting in settings
    ]
    yield {
        "title": whole.title,
        "texts": names,
        "truth": truth,
        "samplers": columns,
        "notes": [f"Each share is an estimate, from {whole.draws:,} samples.", *whole.notes],
        "command": command("explain", words, [each.typed for each in settings]),
    }
