"""Reads a growing file a piece at a time, as `tail -f` does."""

from pathlib import Path

OVERLAP = 64  # bytes that are read again, to see that they are still the same


class Tail:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.offset = 0
        """The number of bytes that have been used."""
        self.last_bytes = b""
        """The bytes just before `offset`."""
        self.version: tuple[int, int] | None = None
        self.size = 0

    def is_intact(self) -> bool:
        """Returns whether what has been used is still there. A resume cuts a log back, and may then refill it."""
        if not self.file.is_file():
            return False
        if self.version == version_of(self.file):
            return True
        count = len(self.last_bytes)
        return read_bytes(self.file, self.offset - count, count) == self.last_bytes

    def unused(self) -> bytes:
        """Returns the bytes after `offset`, or none if the file has not changed since the last call."""
        version = version_of(self.file)
        if version == self.version:
            return b""
        data = read_bytes(self.file, self.offset)
        self.version = version
        self.size = self.offset + len(data)
        return data

    def use(self, data: bytes) -> None:
        """Moves past these bytes. The caller leaves out a half-written end, so that it is read again later."""
        self.offset += len(data)
        self.last_bytes = (self.last_bytes + data[-OVERLAP:])[-OVERLAP:]


def version_of(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns


def read_bytes(file: Path, start: int = 0, count: int = -1) -> bytes:
    with open(file, "rb", buffering=0) as stream:
        stream.seek(start)
        return stream.read(count)
