"""Splits a text into lines, holds a part of it out, and joins each part again. No seed changes the split."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from minigpt.corpora.reading import Contents
from minigpt.support.streams import Purpose, stream

MOST_HELD_OUT_ITEMS = 1000
FEWEST_RECORDS = 10  # with fewer, a tenth of them is less than one
PASSAGE = 200  # characters of held-out lines in a row that count as a copy


def lines_of(documents: list[str]) -> list[str]:
    """Returns the lines that are not blank, without the spaces at their ends."""
    return [item for document in documents for line in document.split("\n") if (item := line.strip())]


def shuffled(items: list[str]) -> list[str]:
    """Shuffles from the sorted order, so that the order in the file makes no difference."""
    items = sorted(items)
    return [items[i] for i in stream(Purpose.HOLD_OUT).permutation(len(items)).tolist()]


def split_items(items: list[str]) -> tuple[list[str], list[str]]:
    """Holds out a tenth of the distinct items of a list, or of the records. All copies of an item go to one side.

    An item that makes up over a hundredth of the whole is the last to be held out, since the model must learn it.
    """
    counts = Counter(item.strip() for item in items)
    rarest = min(counts.values(), default=0)  # in a short list, even the rarest item is over a hundredth
    most_copies = max(len(items) // 100, rarest)
    distinct = sorted(shuffled(list(counts)), key=lambda item: counts[item] > most_copies)
    chosen = set(distinct[: max(1, min(len(distinct) // 10, MOST_HELD_OUT_ITEMS))])
    train = [item for item in items if item.strip() not in chosen]
    held_out = [item for item in items if item.strip() in chosen]
    return train, held_out


def split_prose(files: list[Contents]) -> tuple[list[str], list[str]]:
    """Holds out the last tenth of each document. With ten or more distinct records, it holds out whole records."""
    records = [document for file in files if file.are_records for document in file.documents]
    if len(set(records)) >= FEWEST_RECORDS:
        train, held_out = map(shuffled, split_items(records))
        files = [file for file in files if not file.are_records]
    else:
        train, held_out = [], []
    for document in (document for file in files for document in file.documents):
        cut = len(document) * 9 // 10
        train.append(document[:cut])
        held_out.append(document[cut:])
    return train, held_out


def without_items(items: list[str], held_out: list[str]) -> list[str]:
    """Removes each item, record or document whose lines are all held out."""
    held_out_lines = set(lines_of(held_out))
    return [item for item in items if not held_out_lines.issuperset(lines_of([item]))]


def without_passages(documents: list[str], held_out: list[str]) -> list[str]:
    """Removes each passage of held-out lines from the documents. A single short line, such as `Yes.`, stays."""
    held_out_lines = {"", *lines_of(held_out)}

    def without(document: str) -> str:
        kept: list[str] = []
        first_kept = start = 0  # places in the document
        for is_held_out, lines in groupby(_each_line(document), lambda line: line.strip() in held_out_lines):
            end = start + sum(map(len, lines))
            if is_held_out and len(document[start:end].strip()) >= PASSAGE:
                kept.append(document[first_kept:start])
                first_kept = end
            start = end
        if kept and first_kept == len(document):  # the last passage takes the newline before it along
            return "".join(kept).removesuffix("\n")
        return "".join([*kept, document[first_kept:]])

    return [without(document) for document in documents]


def _each_line(document: str) -> Iterator[str]:
    """Yields each line with its newline. A list of all the lines would take several times the document's memory."""
    return (match[0] for match in re.finditer(".*\n|.+", document))


def joined(documents: list[str]) -> str:
    """Joins documents into one text of prose, in which each starts on a new line."""
    ended = [text if text[-1:] in "\n" else text + "\n" for text in documents[:-1]]
    return "".join(ended + documents[-1:])


def framed(items: list[str], end: str) -> str:
    """Joins items into one text, with the end character before and after each."""
    return end + end.join(items) + end
