"""Whole training processes on languages, against the time that importing Lightning's CLI takes."""

import shlex
import sys
import tempfile
from pathlib import Path

import minigpt
from benchmarks.corpora import write_text
from benchmarks.measure import FLOAT32, IMPORT_LIGHTNING, TRAIN, duration, heading, row, time_commands
from minigpt.corpora.language import BUILT_IN


def languages() -> None:
    heading("The whole process", "Language", "`val/kl`", "Time", "Import", "Ratio", "Peak MB")
    for name in sys.argv[1:] or BUILT_IN:
        with tempfile.TemporaryDirectory() as folder:
            rounds = 3 if name in ("abc", "mess3", "long-tail") else 1
            limit, ours = time_commands(
                IMPORT_LIGHTNING, [*TRAIN, "--language", name, *FLOAT32], folder=Path(folder), rounds=rounds
            )
            kl = minigpt.load(Path(folder, "runs", name, "checkpoints", "last.ckpt")).score([])["kl"]
        ratio = f"**{ours.seconds / limit.seconds:.1f}×**"
        row(f"`{name}`", f"{kl:.0e}", duration(ours.seconds), duration(limit.seconds), ratio, f"{ours.megabytes:.0f}")


def two_at_once() -> None:
    heading("Two `quick` runs at once", "One alone", "Two at once", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        one = shlex.join(
            [*TRAIN, "--text", str(write_text(Path(folder, "text.txt"), 1_000_000)), "--preset", "quick", *FLOAT32]
        )
        alone, both = time_commands(one, f"{one} & {one}; wait", folder=Path(folder))
    row(duration(alone.seconds), duration(both.seconds), f"**{both.seconds / alone.seconds:.1f}×**")


if __name__ == "__main__":
    languages()
    if not sys.argv[1:]:  # the arguments name languages
        two_at_once()
