"""Finds a run's own TensorBoard event files, and hides the outdated settings in them."""

import struct
from collections.abc import Iterator
from pathlib import Path

TAB = "decoding"  # the Decoding tab's plugin, and the tag under which each epoch leaves what it shows
HEAD = 2**16  # bytes. Each file starts with the run's dashboard and settings
RECORD_HEADER = 12  # bytes: the event's length, and that length's checksum
RECORD_FOOTER = 4  # bytes: the event's checksum


def own_files(folder: Path) -> list[Path]:
    """Returns the event files that start with our dashboard. The user may log others into the same folder."""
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
                retired = event.replace(b"_hparams_/", b"_hparams_#")
                retired = retired.replace(b"\x07hparams", b"\x07retired")
                RecordWriter(stream).write(retired)


def records(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields the byte offset and the event of each complete record in an event file's data."""
    start = 0
    while start + RECORD_HEADER <= len(data):
        (length,) = struct.unpack_from("<Q", data, start)
        event_start = start + RECORD_HEADER
        event_end = event_start + length
        if event_end + RECORD_FOOTER > len(data):
            return
        yield start, data[event_start:event_end]
        start = event_end + RECORD_FOOTER


def _is_ours(head: bytes) -> bool:
    return b"custom_scalars__config__" in head and b"Samplers" in head and b"repeated" in head


def _head(file: Path) -> bytes:
    with open(file, "rb") as stream:
        return stream.read(HEAD)
