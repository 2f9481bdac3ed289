"""Writing a file so that no crash leaves it half done, and no command writes over what it was not told to."""

import os
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from minigpt.limits import InputError

PATIENCE = 1.0  # seconds. Windows cannot replace a file while a virus scanner or a reader has it open


def write_whole(path: Path, data: bytes) -> None:
    """Writes beside the file and then replaces it, which leaves the old file or the new one, whole."""
    beside = partial(path)
    try:
        with open(beside, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, beside)
        replace(beside, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if beside.exists():
            beside.unlink()


def replace(source: Path, target: Path, patience: float = PATIENCE) -> None:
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
    return path.with_name(f".{path.name}.partial")


def write_output(path: Path, data: bytes) -> None:
    """Writes where the user said: through a link, into a pipe, or as a whole file."""
    if path.exists() and not path.is_file():
        path.write_bytes(data)
    else:
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        write_whole(path.resolve(), data)


def refuse_overwriting(output: Path, inputs: Iterable[Path]) -> None:
    """A slip of the tab key must not cost a checkpoint, a run's logs, or anything that the command reads."""
    if not output.is_file():
        return
    file = output.resolve()
    in_a_run = (file.parent / "checkpoints").is_dir() and file.name in ("config.yaml", "samples.jsonl")
    if in_a_run or file.suffix == ".ckpt" or "tfevents" in file.name:
        raise FileExistsError(f"{output} belongs to a run, so it was not overwritten. Choose another name.")
    if any(path.is_file() and file.samefile(path) for path in inputs):
        raise FileExistsError(f"{output} is read by this command, so it was not overwritten. Choose another name.")


def require_picture(path: Path) -> str:
    """The format that a figure's name asks for."""
    if (kind := path.suffix[1:].lower()) not in ("png", "pdf", "svg"):
        raise InputError(f"Cannot draw to {path}. End its name in .png, .pdf or .svg.")
    return kind
