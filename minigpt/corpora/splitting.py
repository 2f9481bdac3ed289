"""Which part of a text is held out. It never depends on the seed, so that runs compare."""

import unicodedata

from rich.cells import cell_len

from minigpt.support.streams import Purpose, stream

MOST_HELD_OUT_ITEMS = 1000
MANY_RECORDS = 20


def looks_like_a_list(documents: list[str]) -> bool:
    """Many short lines, few of which end as a sentence or a line of verse does."""
    starts = items_of([document[:200_000] for document in documents[:20_000]])
    if len(starts) < 50 or max(map(len, starts)) > 200:
        return False
    punctuated = sum(unicodedata.category(line[-1]) == "Po" for line in starts)
    return sum(map(cell_len, starts)) <= 24 * len(starts) and punctuated <= len(starts) / 5


def items_of(documents: list[str]) -> list[str]:
    return [item for document in documents for line in document.split("\n") if (item := line.strip())]


def split_items(items: list[str], hold_out: bool = True) -> tuple[str, str]:
    """Shuffled from their sorted order, so that the file's own order makes no difference. Each follows a line's end."""
    items = sorted(items)
    items = [items[i] for i in stream(Purpose.HOLD_OUT).permutation(len(items)).tolist()]
    held = max(1, min(len(items) // 10, MOST_HELD_OUT_ITEMS)) if hold_out else 0
    return "\n" + "\n".join(items[held:]) + "\n", "\n" + "\n".join(items[:held]) + "\n"


def split_files(files: list[list[str]]) -> tuple[str, str]:
    """The last tenth of each file or, of a file of many records, a random tenth of those."""
    train: list[str] = []
    held_out: list[str] = []
    for documents in files:
        if len(documents) >= MANY_RECORDS:
            held = set(stream(Purpose.HOLD_OUT).permutation(len(documents))[: len(documents) // 10].tolist())
            for i, document in enumerate(documents):
                (held_out if i in held else train).append(document)
        else:
            for document in documents:
                train.append(document[: len(document) * 9 // 10])
                held_out.append(document[len(document) * 9 // 10 :])
    return joined(train), joined(held_out)


def joined(documents: list[str]) -> str:
    """Each starts on a new line."""
    return "".join([text if text[-1:] in "\n" else text + "\n" for text in documents[:-1]] + documents[-1:])
