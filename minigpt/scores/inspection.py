"""What can be said of samples by looking at them: repeats, and stretches that are impossible or copied."""

import statistics
from dataclasses import dataclass

import numpy as np

from minigpt.corpora.language import Language
from minigpt.corpora.text import Stretch, Text
from minigpt.decoding.prompt import Prompt

REPEAT = 8  # characters in a row that count as a repeat


@dataclass(frozen=True)
class Inspection:
    """One sampler's samples, and what was seen in them."""

    texts: list[str]
    marks: list[list[Stretch]]
    """For each text, the first character that its language forbids, or the stretches that it copied."""
    scores: dict[str, float]


def inspect_samples(
    texts_by_sampler: list[list[str]], corpus: Language | Text | None, prompt: Prompt
) -> list[Inspection]:
    """Inspects the texts that each sampler wrote after the prompt."""
    all_texts = [text for texts in texts_by_sampler for text in texts]
    all_marks = iter(_marks(all_texts, corpus, prompt) if all_texts else ())
    inspections = []
    for texts in texts_by_sampler:
        marks = [next(all_marks) for _ in texts]
        scores = {"repeated": statistics.fmean(map(_repeated, texts))}
        if isinstance(corpus, Text):
            scores["copied"] = statistics.fmean(map(_marked_share, texts, marks))
        inspections.append(Inspection(texts, marks, scores))
    return inspections


def _marks(texts: list[str], corpus: Language | Text | None, prompt: Prompt) -> list[list[Stretch]]:
    if isinstance(corpus, Text):
        return corpus.copied(corpus.tokenizer.decode(prompt.typed_ids) + prompt.tail, texts)
    if corpus is None:
        return [[] for _ in texts]
    ids = np.zeros((len(texts), max(map(len, texts))), dtype=np.int64)
    for row, text in zip(ids, texts, strict=True):
        row[: len(text)] = [corpus.tokenizer.ids[character] for character in text]
    lengths = corpus.chain.possible_lengths(prompt.ids, ids).tolist()
    return [[(length, length + 1)] if length < len(text) else [] for length, text in zip(lengths, texts, strict=True)]


def _marked_share(text: str, marks: list[Stretch]) -> float:
    """An empty sample is wholly copied if its prompt is an item already."""
    return sum(max(1, end - start) for start, end in marks) / max(1, len(text))


def _repeated(text: str) -> float:
    """Returns the share of a sample's stretches that it has written before."""
    stretches = [text[start : start + REPEAT] for start in range(len(text) - REPEAT + 1)]
    return 1 - len(set(stretches)) / len(stretches) if stretches else 0.0
