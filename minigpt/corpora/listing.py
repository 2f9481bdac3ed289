"""Which of the user's files are read as text, and which are skipped."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from minigpt.limits import InputError
from minigpt.support.display import show_line
from minigpt.support.own_files import is_export, is_run_folder, is_samples_log

PLAIN = (".txt", ".md")
RECORDS = (".jsonl", ".jsonlines", ".ndjson", ".ldjson", ".jl")
OFFICE_LOCK = "~$"  # how the name of the file starts that Word keeps beside an open one
NAMED_SKIPS = 5

_TABLE = "is a table. Save the column to learn as a .txt file with a row on each line, or as .jsonl."
_DOCUMENT = "is a formatted document. Save it as plain text (.txt) from the program that made it"
_ARCHIVE = "is an archive. Unpack it, and give the file or folder that it holds."
REFUSED = {
    **dict.fromkeys((".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet"), _TABLE),
    **dict.fromkeys((".docx", ".doc", ".odt", ".rtf", ".epub"), f"{_DOCUMENT}."),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar"), _ARCHIVE),
    ".pdf": f"{_DOCUMENT}, or convert it with pdftotext.",
    ".json": "would teach JSON's syntax. Save it as .jsonl, with one record on each line.",
}


class Listing(NamedTuple):
    files: list[Path]
    """The files to read, in the order of their names."""
    skipped: list[Path]
    """The files of other kinds. Hidden files, run folders and exports are in neither list."""

    def about_skipped(self) -> str:
        """Returns a sentence that names the skipped files, or "" if there are none."""
        if not self.skipped:
            return ""
        names = ", ".join(show_line(file.name) for file in self.skipped[:NAMED_SKIPS])
        more = f" and {len(self.skipped) - NAMED_SKIPS:,} more" if len(self.skipped) > NAMED_SKIPS else ""
        rule = "In a folder, only .txt, .md and .jsonl files are read."
        return f"Skipped {count_of(len(self.skipped), 'file')}: {names}{more}. {rule}"


def list_files(path: Path) -> Listing:
    """Lists a folder's text files. A file that the user names is read whatever its name is."""
    if not path.exists():
        raise FileNotFoundError(f"There is no text file or folder at {path}. Check its name.")
    if not path.is_dir():
        return Listing([path], [])
    if is_export(path):
        raise InputError(f"{path} is an exported model, not a text. Give a text file, or a folder of them.")
    everything = [file for file in walk(path) if not is_samples_log(file) and not file.name.startswith(OFFICE_LOCK)]
    files = [file for file in everything if kind_of(file) in (*PLAIN, *RECORDS)]
    skipped = [file for file in everything if kind_of(file) not in (*PLAIN, *RECORDS)]
    if is_run_folder(path):
        skipped = [file for file in skipped if not _is_part_of_a_run(file)]
    if not files:
        hints = (f"{file.name} {REFUSED[kind_of(file)]}" for file in skipped if kind_of(file) in REFUSED)
        advice = next(hints, "Give a folder that does, or a file.")
        raise InputError(f"{path} holds no .txt, .md or .jsonl file to learn. {advice}")
    return Listing(files, skipped)


def walk(folder: Path, follow_links: bool = True, enter_outputs: bool = False) -> list[Path]:
    """Returns the files under a folder that are not hidden. A folder that is linked twice is entered once."""
    seen = {folder.resolve()}

    def wanted(subfolders: list[Path]) -> Iterator[str]:
        for subfolder in sorted(subfolders, key=lambda each: (each.is_symlink(), each)):
            if subfolder.resolve() in seen or (subfolder.is_symlink() and not follow_links):
                continue
            seen.add(subfolder.resolve())
            if enter_outputs or not (is_run_folder(subfolder) or is_export(subfolder)):
                yield subfolder.name

    files = []
    for parent, children, names in os.walk(folder, followlinks=True, onerror=_raise):
        children[:] = wanted([Path(parent, name) for name in children if not name.startswith(".")])
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(files, key=Path.as_posix)


def kind_of(file: Path) -> str:
    """Returns the suffix that says what a file holds: `.txt` for both `a.TXT` and `a.txt.gz`."""
    return Path(file.name.lower().removesuffix(".gz")).suffix


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _is_part_of_a_run(file: Path) -> bool:
    return file.name == "config.yaml" or file.suffix == ".ckpt" or "tfevents" in file.name


def _raise(error: OSError) -> None:
    raise error
