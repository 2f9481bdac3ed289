"""Made-up inputs of any size, which no recipe was tuned on."""

from pathlib import Path

import numpy as np

LETTERS = list("abcçdefgğhıijklmnoöprsştuüvyz")


def words(count: int) -> list[str]:
    random, words = np.random.default_rng(0), {}
    while len(words) < count:
        words["".join(random.choice(LETTERS, random.integers(2, 10)))] = None
    return list(words)


def write_text(path: Path, characters: int) -> Path:
    """Lines of words with Zipf's frequencies."""
    vocabulary, weights = np.array(words(5000)), 1 / np.arange(1, 5001)
    random = np.random.default_rng(1)
    with open(path, "w", encoding="utf-8") as file:
        while characters > 0:
            lines = random.choice(vocabulary, (2000, 10), p=weights / weights.sum()).tolist()
            characters -= file.write("".join(" ".join(line) + ".\n" for line in lines)[:characters])
    return path


def write_phrases(path: Path, count: int) -> Path:
    lines = (f'  "{word} ": 1/{rank}\n' for rank, word in enumerate(words(count), 1))
    path.write_text("phrases:\n" + "".join(lines), encoding="utf-8")
    return path


def write_list(path: Path, count: int) -> Path:
    path.write_text("\n".join(sorted(words(count))), encoding="utf-8")
    return path
