"""Decides whether a text is a list, with an item on each line, or prose.

The two mistakes are not equally bad. Prose that is read as a list loses the order of its lines. A list that is read
as prose loses little, unless it is sorted: then the end of the alphabet is held out, and never learned.
So a sorted file is a list, and a doubtful file is prose.
"""

import itertools
import statistics
import unicodedata
from collections.abc import Callable

from rich.cells import cell_len

FEWEST_LINES = 50
PIECES, PIECE_SIZE = 50, 2000  # a long text is judged by this many pieces from all through it
NOTE_CHARACTERS = 2000  # a list may have this much of notes, such as a title or a licence


def looks_like_a_list(text: str) -> bool:
    lines_and_blanks = [line.strip() for line in spread_sample(text, PIECES, PIECE_SIZE, "\n").split("\n")]
    lines = _without_notes([line for line in lines_and_blanks if line])
    if len(lines) < FEWEST_LINES:
        return False
    if _is_sorted(lines):
        return True
    mean_columns = statistics.fmean(map(cell_len, lines))
    is_single_words = mean_columns <= 12 and _share(lines, lambda line: _word_count(line) >= 2) <= 0.2
    if _has_stanzas(lines_and_blanks) and not is_single_words:
        return False
    return mean_columns <= 32 and _share(lines, _is_sentence) <= 0.15 and _share(lines, _is_phrase) <= 0.5


def spread_sample(text: str, pieces: int, size: int, between: str = "") -> str:
    """Returns a short text whole, and evenly spaced pieces of a long one."""
    if len(text) <= pieces * size:
        return text
    step = len(text) // pieces
    return between.join(text[start : start + size] for start in range(0, len(text), step))


def _without_notes(lines: list[str]) -> list[str]:
    """Drops the few longest lines, as long as they are little text."""
    longest = sorted(lines, key=len, reverse=True)[: len(lines) // 20]
    totals = itertools.accumulate(map(len, longest))
    notes = {line for line, total in zip(longest, totals, strict=True) if total <= NOTE_CHARACTERS and len(line) > 60}
    return [line for line in lines if line not in notes]


def _is_sorted(lines: list[str]) -> bool:
    """Whether nine tenths of the lines, and of the characters, are in alphabetical order, forwards or backwards.

    Only letters are compared, because numbered verses and timed subtitles are in order too.
    """
    keys = ["".join(filter(str.isalpha, line[:24])).casefold() for line in lines]
    if len(set(keys)) < FEWEST_LINES // 2:
        return False
    rising, falling = [], []  # the sizes of the lines that sort after, and before, the line above them
    for (above, key), line in zip(itertools.pairwise(keys), lines[1:], strict=True):
        if key > above:
            rising.append(len(line))
        elif key < above:
            falling.append(len(line))
    against, along = sorted((rising, falling), key=len)
    return len(along) >= 9 * len(against) and sum(along) >= 9 * sum(against)


def _has_stanzas(lines_and_blanks: list[str]) -> bool:
    """Whether blank lines cut most of the text into small groups, as in a poem."""
    groups = [len(list(group)) for has_text, group in itertools.groupby(lines_and_blanks, bool) if has_text]
    return sum(size for size in groups if 2 <= size <= 24) > sum(groups) / 2


def _share(lines: list[str], condition: Callable[[str], bool]) -> float:
    """Returns the share of the characters that are in lines which meet the condition."""
    return sum(len(line) for line in lines if condition(line)) / sum(map(len, lines))


def _is_sentence(line: str) -> bool:
    """`Who is there?` is a sentence. `Acme & Sons, Inc.` and `The Old Curiosity Shop` are names."""
    if cell_len(line) > 80:
        return True
    words = _word_count(line)
    is_punctuated = unicodedata.category(line[-1]) == "Po"
    return (words >= 5 or (words >= 2 and is_punctuated)) and not _is_name(line)


def _is_phrase(line: str) -> bool:
    return _word_count(line) >= 3 and not _is_name(line)


def _is_name(line: str) -> bool:
    """Whether at least half of the words after the first have a capital letter, and are not all capitals."""
    later = [word for word in line.split()[1:] if word[0].isalpha()]
    return bool(later) and 2 * sum(word[0].isupper() and not word.isupper() for word in later) >= len(later)


def _word_count(line: str) -> float:
    """Chinese and Japanese have no spaces, so two wide characters count as a word."""
    return max(len(line.split()), (cell_len(line) - len(line)) / 2)
