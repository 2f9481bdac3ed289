"""Writes files so that no crash leaves one half done, and no command overwrites what it was not told to."""

import csv
import io
import os
import shutil
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from minigpt.limits import InputError

PATIENCE = 1.0  # seconds. Windows cannot replace a file while a virus scanner or a reader has it open


def write_whole(path: Path, data: bytes) -> None:
    """Writes a file atomically, by way of a temporary file. A crash leaves the old file or the new one, whole."""
    temporary = partial(path)
    try:
        with open(temporary, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary)
        replace(temporary, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if temporary.exists():
            temporary.unlink()


def replace(source: Path, target: Path, patience: float = PATIENCE) -> None:
    """Moves `source` onto `target`, and retries for `patience` seconds while permission is denied."""
    deadline = time.monotonic() + patience
    while True:
        try:
            source.replace(target)
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.05)
        else:
            return


def partial(path: Path) -> Path:
    """Returns the path of the hidden temporary file that `write_whole` uses for this path."""
    return path.with_name(f".{path.name}.partial")


def write_output(path: Path, data: bytes) -> None:
    """Writes to a path that the user gave, which may be a link, a pipe or an ordinary file."""
    if path.exists() and not path.is_file():
        path.write_bytes(data)
    else:
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        write_whole(path.resolve(), data)


def write_table(path: Path, rows: Sequence[Mapping[str, Any]], encoding: str = "utf-8") -> None:
    """Writes a CSV file. A text that a spreadsheet would run as a formula gets an apostrophe before it."""

    def literal(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    writer = csv.DictWriter(table := io.StringIO(), list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows({name: literal(cell) for name, cell in row.items()} for row in rows)
    write_output(path, table.getvalue().encode(encoding, errors="backslashreplace"))


def refuse_overwriting(output: Path, inputs: Iterable[Path]) -> None:
    """Raises FileExistsError if the output is a checkpoint, a run's config or log, or one of the command's inputs."""
    if not output.is_file():
        return
    file = output.resolve()
    in_a_run = (file.parent / "checkpoints").is_dir() and file.name in ("config.yaml", "samples.jsonl")
    if in_a_run or file.suffix == ".ckpt" or "tfevents" in file.name:
        raise FileExistsError(f"{output} belongs to a run, so it was not overwritten. Choose another name.")
    if any(path.is_file() and file.samefile(path) for path in inputs):
        raise FileExistsError(f"{output} is read by this command, so it was not overwritten. Choose another name.")


def require_picture(path: Path) -> str:
    """Returns the format that the path's suffix names: png, pdf or svg. Any other suffix raises InputError."""
    file_format = path.suffix[1:].lower()
    if file_format not in ("png", "pdf", "svg"):
        raise InputError(f"Cannot draw to {path}. End its name in .png, .pdf or .svg.")
    return file_format
