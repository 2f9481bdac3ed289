"""A run folder: its files, its lock, and writes that leave the old file or the new one, whole."""

import itertools
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.config = self.path / "config.yaml"
        self.samples = self.path / "samples.jsonl"
        self.last = self.path / "checkpoints" / "last.ckpt"
        self.best = self.path / "checkpoints" / "best.ckpt"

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
        return any(file.exists() for file in (self.config, self.last, self.best, *self._logs()))

    def newest_checkpoint(self) -> Path | None:
        return next((file for file in (self.last, self.best) if file.exists()), None)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system holds the lock, so a process that dies leaves none in the way."""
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
        """Puts the logs safely on disk, and says how far each has got. A checkpoint keeps this."""
        for log in self._logs():
            with open(log, "ab") as file:
                os.fsync(file.fileno())
        return {log.name: log.stat().st_size for log in self._logs()}

    def rewind(self, sizes: Mapping[str, int]) -> None:
        """Drops what was logged after a checkpoint, since training is about to log it again."""
        for log in self._logs():
            if log.name not in sizes:
                log.unlink()
            elif log.stat().st_size > sizes[log.name]:
                os.truncate(log, sizes[log.name])
        for file in (self.config, self.last, self.best):
            _partial(file).unlink(missing_ok=True)

    def _logs(self) -> list[Path]:
        return [*self.path.glob(self.samples.name), *self.path.glob("events.out.tfevents.*")]


def write_whole(path: Path, data: bytes | memoryview) -> None:
    """Writes beside the file and then replaces it, which no crash can leave half done."""
    partial = _partial(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(partial, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if partial.exists():
            partial.unlink()


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")
