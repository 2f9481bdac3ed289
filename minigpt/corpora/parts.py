"""From the paths that the user gave to two strings: the text to train on, and the text to hold out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from minigpt.corpora import splitting
from minigpt.corpora.list_detection import looks_like_a_list
from minigpt.corpora.listing import Listing, list_files
from minigpt.corpora.reading import Contents, Reader
from minigpt.limits import InputError

Layout = Literal["prose", "list", "records"]
# Lists and records are learned in the same way: each item comes between two end characters. No text holds a NUL.
END_CHARACTERS: dict[str, str] = {"prose": "", "list": "\n", "records": "\0"}


@dataclass(frozen=True)
class Source:
    """Where a text is, and how the user wants it read. docs/text.md describes the fields, as `--data.*` flags."""

    path: Path
    validation: Path | None
    reader: Reader
    lines: Literal["auto"] | bool
    records: bool

    def __post_init__(self) -> None:
        if self.lines not in ("auto", True, False):
            raise InputError(f"--data.lines must be auto, true or false, not {self.lines!r}.")


class Parts(NamedTuple):
    layout: Layout
    train: str
    held_out: str
    listing: Listing
    """The files that both were read from."""
    repeated: int = 0
    """How many characters were left out of `train`, because `held_out` has them too."""
    is_recited: bool = False
    """Whether the text repeats itself so much that no part of it can be held out."""


def read_parts(source: Source) -> Parts:
    listing, held_out_listing = _list_both_sides(source)
    files = source.reader.read(listing.files)
    layout = _choose_layout(files, source)
    train, held_out = _split(files, source.reader.read(held_out_listing.files) if source.validation else None, layout)

    unseen = splitting.without_items(train, held_out) if source.validation else train
    if layout == "prose":
        unseen = splitting.without_passages(unseen, held_out)
    if source.validation and _size(held_out) and not any(map(str.strip, unseen)):
        raise InputError(f"Without the text of {source.validation}, nothing is left of {source.path} to train on.")
    is_recited = not source.validation and 2 * _size(unseen) < _size(train)
    if is_recited:  # as a toy text that is one sentence over and over
        unseen = train
    repeated = _size(train) - _size(unseen)

    if layout != "prose":
        unseen, held_out = splitting.shuffled(unseen), splitting.shuffled(held_out)
    both = Listing(listing.files + held_out_listing.files, sorted({*listing.skipped, *held_out_listing.skipped}))
    return Parts(layout, as_one_text(unseen, layout), as_one_text(held_out, layout), both, repeated, is_recited)


def _split(files: list[Contents], held_out_files: list[Contents] | None, layout: Layout) -> tuple[list[str], list[str]]:
    if held_out_files is not None:
        return units_of(files, layout), units_of(held_out_files, layout)
    return splitting.split_prose(files) if layout == "prose" else splitting.split_items(units_of(files, layout))


def _size(units: list[str]) -> int:
    return sum(map(len, units))


def units_of(files: list[Contents], layout: Layout) -> list[str]:
    """Returns the lines of a list, the records, or the documents of prose."""
    documents = [document for file in files for document in file.documents]
    if layout == "list":
        return splitting.lines_of(documents)
    if layout == "records":
        documents = [document.strip() for document in documents]
    return [document for document in documents if document and not document.isspace()]


def as_one_text(units: list[str], layout: Layout) -> str:
    return splitting.joined(units) if layout == "prose" else splitting.framed(units, END_CHARACTERS[layout])


def _list_both_sides(source: Source) -> tuple[Listing, Listing]:
    """A file that both paths lead to is held out, unless the text lies inside the folder that is held out."""
    listing = list_files(source.path)
    if not source.validation:
        return listing, Listing([], [])
    held_out = list_files(source.validation)
    if source.validation.resolve() in source.path.resolve().parents:
        return listing, _excluding(held_out, listing)
    return _excluding(listing, held_out), held_out


def _excluding(listing: Listing, other: Listing) -> Listing:
    taken = {file.resolve() for file in other.files}
    return Listing(*([file for file in files if file.resolve() not in taken] for files in listing))


def _choose_layout(files: list[Contents], source: Source) -> Layout:
    if source.lines is True:
        return "list"
    documents = units_of(files, "prose")
    records = units_of([file for file in files if file.are_records], "records")
    is_mostly_records = 2 * sum(map(len, records)) > sum(map(len, documents))
    has_multiline_records = is_mostly_records and any("\n" in record.strip() for record in records)
    if source.lines == "auto" and not has_multiline_records and looks_like_a_list(splitting.joined(documents)):
        return "list"
    if source.records and is_mostly_records and len(set(records)) >= splitting.FEWEST_RECORDS:
        return "records"
    return "prose"
