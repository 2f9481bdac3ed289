"""Stops runs at random moments with all three signals, and checks that each ends as an unbroken run does.

python -m tests.soak --stops 100
"""

import argparse
import itertools
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.conftest import ON_CPU, SMALL_MODEL, made_up_text
from tests.runs import differences

TRAIN = [sys.executable, str(Path(__file__).parent.parent / "train.py")]
KILL = getattr(signal, "SIGKILL", signal.SIGTERM)  # on Windows, that is a kill, and no other can be sent
SIGNALS = (KILL,) if sys.platform == "win32" else (KILL, signal.SIGTERM, signal.SIGINT)


def start(*flags):
    """Returns once the process has claimed its folder, or found the run finished."""
    process = subprocess.Popen([*TRAIN, *map(str, flags)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    process.first_line = process.stdout.readline()
    return process


def soak(folder, kind, stops, seed=0):
    flags = ["--data.batch_size", 16, "--data.steps_per_epoch", 25, "--trainer.max_epochs", 6, "--length", 8, *ON_CPU]
    flags += ["--save_seconds", 0.05, "--samplers", "[{temperature: [0, 1]}]"]
    if kind == "text":
        (folder / "words.txt").write_text(made_up_text(12_000), encoding="utf-8")
        flags += ["--text", folder / "words.txt", "--model.dropout", 0.2, *SMALL_MODEL]
    process, began = start(*flags, "--run_dir", folder / "unbroken"), time.monotonic()
    output = process.communicate()[0]
    assert process.returncode == 0, output
    seconds, chooser, made, signals = time.monotonic() - began, random.Random(seed), Counter(), itertools.cycle(SIGNALS)

    runs = 0
    while made.total() < stops:
        runs += 1
        run = folder / f"broken-{runs}"
        process = start(*flags, "--run_dir", run)
        while True:
            if made.total() < stops:
                time.sleep(chooser.uniform(0, seconds / 3))
                process.send_signal(sent := next(signals))
            output = process.first_line + process.communicate()[0]
            assert "Traceback" not in output, output
            if process.returncode == 0 or "is finished" in output:
                break
            if "step 150/150" not in output:  # or the signal came after the end
                assert process.returncode == 128 + sent or sent == KILL, output
                assert sent == KILL or f"--resume {run}" in output, output
                made[sent.name] += 1
            process = start("--resume", run)
        assert differences(folder / "unbroken", run) == []
    return made, runs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stops", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for kind in ("language", "text"):
        with tempfile.TemporaryDirectory() as scratch:
            made, runs = soak(Path(scratch), kind, options.stops // 2, options.seed)
            print(f"{kind}: {runs} runs were stopped by {dict(made)}, and each ended as the unbroken one did")
