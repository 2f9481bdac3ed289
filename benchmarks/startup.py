"""Whole training processes on languages, against the time that importing Lightning's CLI takes."""

import tempfile
from pathlib import Path

import minigpt
from benchmarks.measure import IMPORT_LIGHTNING, TRAIN, duration, heading, row, time_commands
from minigpt.corpora.language import BUILT_IN


def main() -> None:
    heading("The whole process", "Language", "`val/kl`", "Time", "Import", "Ratio", "Peak MB")
    for name in BUILT_IN:
        with tempfile.TemporaryDirectory() as folder:
            rounds = 5 if name == "abc" else 1
            limit, ours = time_commands(
                IMPORT_LIGHTNING, [*TRAIN, "--language", name], folder=Path(folder), rounds=rounds
            )
            kl = minigpt.load(Path(folder, "runs", name, "checkpoints", "last.ckpt")).score([])["kl"]
        ratio = f"**{ours.seconds / limit.seconds:.1f}×**"
        row(f"`{name}`", f"{kl:.0e}", duration(ours.seconds), duration(limit.seconds), ratio, f"{ours.megabytes:.0f}")


if __name__ == "__main__":
    main()
