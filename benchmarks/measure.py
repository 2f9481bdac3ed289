"""Timing on a noisy machine: the contenders take turns, and each is given its median."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

TRAIN = [sys.executable, str(Path(__file__).parent.parent / "train.py")]
FLOAT32 = ["--trainer.precision", "32-true"]  # most CPUs have nothing faster
MINIGPT = [sys.executable, "-m", "minigpt"]
IMPORT_LIGHTNING = [sys.executable, "-c", "import lightning.pytorch.cli"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def time_calls(
    *calls: Callable[[], object], rounds: int = 9, seconds: float = 0.02, warm_up: bool = True
) -> list[float]:
    """The seconds of one call of each. In a round, each is repeated for about `seconds`."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds + warm_up):
        for call, own_times in zip(calls, times, strict=True):
            start, count = time.perf_counter(), 0
            while count == 0 or time.perf_counter() - start < seconds:
                call()
                count += 1
            own_times.append((time.perf_counter() - start) / count)
    return [statistics.median(own_times[-rounds:]) for own_times in times]


def time_commands(*commands: Sequence[object] | str, folder: Path, rounds: int = 3) -> list[Cost]:
    """The time and peak memory of each whole process. A string is run by the shell."""
    costs = [[_run(command, folder) for command in commands] for _ in range(rounds)]
    return [Cost(*map(statistics.median, zip(*each, strict=True))) for each in zip(*costs, strict=True)]


def _run(command: Sequence[object] | str, folder: Path) -> Cost:
    start = time.perf_counter()
    words = command if isinstance(command, str) else list(map(str, command))
    with subprocess.Popen(words, shell=isinstance(words, str), cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {command}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"
