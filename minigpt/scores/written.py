"""Each sampler's samples, and what can be said of them by looking: repeats, and impossible or copied stretches."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from minigpt.corpora.language import Language
from minigpt.corpora.text import Text
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.writing import Sample, write
from minigpt.interfaces import Model, Tokenizer

REPEAT = 8  # characters in a row that count as a repeat
Stretch = tuple[int, int]  # from one character to before another


@dataclass(frozen=True)
class Written:
    """One sampler's samples."""

    texts: list[str]
    marks: list[list[Stretch]]
    """For each text, what is impossible in a language, or copied from a text."""
    scores: dict[str, float]


def write_samples(
    model: Model,
    tokenizer: Tokenizer,
    corpus: Language | Text | None,
    prompt: Prompt,
    samplers: Sequence[Sampler],
    count: int,
    length: int,
    seed: int = 0,
) -> list[Written]:
    samples = [[Sample(tokenizer, prompt, length) for _ in range(count)] for _ in samplers]
    for _ in write(model, prompt, samplers, samples, seed):
        pass
    return judge([[sample.text for sample in row] for row in samples], corpus, prompt)


def judge(rows: list[list[str]], corpus: Language | Text | None, prompt: Prompt) -> list[Written]:
    """Judges the texts that each sampler wrote after the prompt."""
    marks, found = iter(_marks([text for texts in rows for text in texts], corpus, prompt)), []
    for texts in rows:
        own = [next(marks) for _ in texts]
        scores = {"repeated": statistics.fmean(map(_repeated, texts))}
        if isinstance(corpus, Text):
            sizes = [sum(max(1, end - start) for start, end in stretches) for stretches in own]
            scores["copied"] = statistics.fmean(
                size / max(1, len(text)) for size, text in zip(sizes, texts, strict=True)
            )
        found.append(Written(texts, own, scores))
    return found


def _marks(texts: list[str], corpus: Language | Text | None, prompt: Prompt) -> list[list[Stretch]]:
    if isinstance(corpus, Text):
        typed = corpus.tokenizer.decode(prompt.ids) + prompt.tail
        return corpus.copied(typed.rpartition(corpus.end or "\n")[2], texts)
    if corpus is None:
        return [[] for _ in texts]
    ids = np.array([[corpus.tokenizer.ids[character] for character in text] for text in texts])
    lengths = corpus.chain.possible_lengths(prompt.ids, ids).tolist()
    return [[(n, n + 1)] if n < len(text) else [] for n, text in zip(lengths, texts, strict=True)]


def _repeated(text: str) -> float:
    """The share of a sample's stretches that it has written before."""
    stretches = [text[start : start + REPEAT] for start in range(len(text) - REPEAT + 1)]
    return 1 - len(set(stretches)) / len(stretches) if stretches else 0.0
