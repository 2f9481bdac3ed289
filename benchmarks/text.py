"""Each preset's loss and whole-process time on a text, beside a peer's command."""

import argparse
import tempfile
from pathlib import Path

import minigpt
from benchmarks.measure import FLOAT32, TRAIN, duration, heading, row, time_commands


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="The text to train on.")
    parser.add_argument("--peer", required=True, metavar="COMMAND", help="A shell command that trains the peer on it.")
    parser.add_argument(
        "--presets", nargs="+", default=["quick", "default", "long"], help="Each may have flags after it."
    )
    parser.add_argument("--rounds", type=int, default=3, help="Turns that each gets. (default: %(default)s)")
    flags = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        ours = [[*TRAIN, "--text", flags.text.resolve(), *FLOAT32, "--preset", *each.split()] for each in flags.presets]
        peer, *costs = time_commands(flags.peer, *ours, folder=Path(folder), rounds=flags.rounds)
        heading(flags.text.name, "Preset", "`val/loss`", "Time", "Of the peer's", "Peak MB")
        row("the peer", "", duration(peer.seconds), 1, f"{peer.megabytes:.0f}")
        for number, (preset, cost) in enumerate(zip(flags.presets, costs, strict=True), 1):
            run = minigpt.load(Path(folder, "runs", flags.text.stem + f"-{number}" * (number > 1)))
            ratio = f"**{cost.seconds / peer.seconds:.3f}**"
            row(f"`{preset}`", f"{run.score([])['loss']:.3f}", duration(cost.seconds), ratio, f"{cost.megabytes:.0f}")


if __name__ == "__main__":
    main()
