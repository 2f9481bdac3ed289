"""Manages a run folder: its files, its lock, and the rewinding of its logs to a checkpoint."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from minigpt.limits import InputError
from minigpt.runs import events
from minigpt.support import files
from minigpt.support.own_files import is_run_config


class RunFolder:
    """A run folder holds one training run's config, logs and checkpoints."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if re.match(r"\w{2,}://", os.fspath(path)):
            raise InputError(
                f"{path} is not on a local disk, which checkpoints need to stay whole through a crash. "
                "Use a local folder, or Lightning's own ModelCheckpoint."
            )
        self.path = Path(path)
        self.config = self.path / "config.yaml"
        self.samples = self.path / "samples.jsonl"
        self.checkpoints = self.path / "checkpoints"
        self.last = self.checkpoints / "last.ckpt"
        self.best = self.checkpoints / "best.ckpt"
        self.unsaved = self.path / ".unsaved"  # there from the start until the first checkpoint

    @classmethod
    def create_next(cls, name: str) -> "RunFolder":
        """Makes runs/<name>, or else runs/<name>-2, and so on."""
        Path("runs").mkdir(exist_ok=True)
        for number in itertools.count(1):
            path = Path("runs", name if number == 1 else f"{name}-{number}")
            try:
                path.mkdir()
            except FileExistsError:
                continue
            break
        return cls(path)

    def holds_run(self) -> bool:
        """Returns whether a new run in this folder would overwrite something."""
        return any(file.exists() for file in (self.config, self.last, self.best, *self._logs()))

    def has_our_config(self) -> bool:
        return is_run_config(self.config)

    def wrote(self, logs: Mapping[str, int]) -> bool:
        """Returns whether a checkpoint that lists these logs was saved here. Event files' names are unique."""
        listed = [name for name in logs if name != self.samples.name]
        return any((self.path / name).is_file() for name in listed) if listed else self.has_our_config()

    def has_logged_training(self) -> bool:
        """Returns whether the logs go beyond epoch 0, which shows the model before training."""
        lines = self.samples.read_bytes().split(b"\n")[:-1] if self.samples.exists() else []
        has_later_samples = any(not line.startswith(b'{"epoch": 0,') for line in lines)
        return has_later_samples or any(b"train/loss" in file.read_bytes() for file in events.own_files(self.path))

    def newest_checkpoint(self) -> Path | None:
        return current(self.last) or current(self.best)

    def best_checkpoint(self) -> Path | None:
        return current(self.best) or current(self.last)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other training processes out of the folder. The system frees the lock if this process dies."""
        if self.path.exists() and not self.path.is_dir():
            raise NotADirectoryError(f"{self.path} is a file, not a run folder. Choose another --run_dir.")
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise OSError(
                f"Another process is training in {self.path}. Stop it first, or choose another --run_dir."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def log_sizes(self) -> dict[str, int]:
        """Flushes the logs to disk, and returns each one's size in bytes, for a checkpoint to keep."""
        logs = self._logs()
        for log in logs:
            with open(log, "ab") as file:
                os.fsync(file.fileno())
        return {log.name: log.stat().st_size for log in logs}

    def rewind(self, sizes: Mapping[str, int]) -> None:
        """Drops what was logged after a checkpoint, since training is about to log it again.

        No file is deleted: an open TensorBoard would stop following the run.
        """
        for log in self._logs():
            if log.stat().st_size > sizes.get(log.name, 0):
                os.truncate(log, sizes.get(log.name, 0))
        for log in events.own_files(self.path):
            events.retire_settings(log)
        for file in (self.config, self.last, self.best, _spare(self.last), _spare(self.best)):
            files.partial(file).unlink(missing_ok=True)

    def settle(self, patience: float = 0.0) -> list[Path]:
        """Moves spare checkpoints into place, and returns those that still cannot be moved."""
        for path in (self.best, self.last):
            with suppress(FileNotFoundError, PermissionError):
                files.replace(_spare(path), path, patience)
        return [spare for spare in map(_spare, (self.best, self.last)) if spare.exists()]

    def _logs(self) -> list[Path]:
        return [*self.path.glob(self.samples.name), *events.own_files(self.path)]


def current(checkpoint: Path) -> Path | None:
    """Returns the file that holds the checkpoint's newest version: its spare, the path itself, or else None."""
    return next((file for file in (_spare(checkpoint), checkpoint) if file.exists()), None)


def keep(checkpoint: Path, data: bytes) -> None:
    """Saves a checkpoint. If another program has it open, so that Windows cannot replace it, a spare is saved."""
    if _spare(checkpoint).exists():
        files.write_whole(_spare(checkpoint), data)
        with suppress(PermissionError):
            _spare(checkpoint).replace(checkpoint)
        return
    try:
        files.write_whole(checkpoint, data)
    except PermissionError as error:
        try:
            files.write_whole(_spare(checkpoint), data)
        except PermissionError:
            raise error from None


def _spare(checkpoint: Path) -> Path:
    return checkpoint.with_stem(f"{checkpoint.stem}-newer")
