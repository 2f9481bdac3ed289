"""A run's TensorBoard event files: which are its own, and how its settings in them are superseded."""

import struct
from pathlib import Path

HEAD = 2**16  # bytes. Each file starts with the run's dashboard and settings


def own_files(folder: Path) -> list[Path]:
    """The user may log into the same folder. Ours are the files that start with our dashboard."""
    return [file for file in sorted(folder.glob("events.out.tfevents.*")) if _is_ours(_head(file))]


def retire_settings(file: Path) -> None:
    """Hides a file's settings from HParams, which shows the first that it reads and never a later one.

    The records keep their length, so a TensorBoard that is open keeps its place in the file.
    """
    from tensorboard.summary.writer.record_writer import RecordWriter

    head, start = _head(file), 0
    with open(file, "r+b") as stream:
        while start + 12 <= len(head):  # a record is its length, a checksum, the event, and another checksum
            end = start + 12 + struct.unpack_from("<Q", head, start)[0]
            if end + 4 <= len(head) and b"_hparams_/" in head[start:end]:
                stream.seek(start)
                event = head[start + 12 : end].replace(b"_hparams_/", b"_hparams_#")  # its tag
                RecordWriter(stream).write(event.replace(b"\x07hparams", b"\x07retired"))  # and its plugin
            start = end + 4


def _is_ours(head: bytes) -> bool:
    return b"custom_scalars__config__" in head and b"Samplers" in head and b"repeated" in head


def _head(file: Path) -> bytes:
    with open(file, "rb") as stream:
        return stream.read(HEAD)
