"""A run's TensorBoard event files: which are its own, and how its settings in them are superseded."""

import struct
from collections.abc import Iterator
from pathlib import Path

TAB = "decoding"  # the Decoding tab's plugin, and the tag under which each epoch leaves what it shows
HEAD = 2**16  # bytes. Each file starts with the run's dashboard and settings


def own_files(folder: Path) -> list[Path]:
    """The user may log into the same folder. Ours are the files that start with our dashboard."""
    return [file for file in sorted(folder.glob("events.out.tfevents.*")) if _is_ours(_head(file))]


def retire_settings(file: Path) -> None:
    """Hides a file's settings from HParams, which shows the first that it reads and never a later one.

    The records keep their length, so a TensorBoard that is open keeps its place in the file.
    """
    from tensorboard.summary.writer.record_writer import RecordWriter

    with open(file, "r+b") as stream:
        for start, event in records(_head(file)):
            if b"_hparams_/" in event:  # that is its tag, and next comes its plugin
                stream.seek(start)
                RecordWriter(stream).write(
                    event.replace(b"_hparams_/", b"_hparams_#").replace(b"\x07hparams", b"\x07retired")
                )


def records(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each whole event, with its record's place. A record is a length, a checksum, the event and another checksum."""
    start = 0
    while start + 12 <= len(data) and (end := start + 12 + struct.unpack_from("<Q", data, start)[0]) + 4 <= len(data):
        yield start, data[start + 12 : end]
        start = end + 4


def _is_ours(head: bytes) -> bool:
    return b"custom_scalars__config__" in head and b"Samplers" in head and b"repeated" in head


def _head(file: Path) -> bytes:
    with open(file, "rb") as stream:
        return stream.read(HEAD)
