"""What the callback, and Lightning itself, add to training."""

import contextlib
import io
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import torch

import train
from benchmarks.corpora import write_list, write_text
from benchmarks.measure import FLOAT32, duration, heading, row
from callbacks import Samples
from minigpt.models.adapters import cross_entropy
from training import RunCLI


def measure(flags: list[str]) -> Counter[str]:
    """Seconds in Lightning's steps, in the callback, and in the same steps as a bare loop."""
    spent: Counter[str] = Counter()
    run = RunCLI.run

    def timed(name, function):
        def wrapper(*args, **kwargs):
            start = time.perf_counter()
            result = function(*args, **kwargs)
            spent[name] += time.perf_counter() - start
            return result

        return wrapper

    def instrumented(cli: RunCLI) -> None:
        loop = cli.trainer.fit_loop.epoch_loop
        loop.advance = timed("steps", loop.advance)
        run(cli)
        timed("bare", bare_loop)(cli)

    with (
        patch.object(RunCLI, "run", instrumented),
        patch.object(Samples, "_report", timed("callback", Samples._report)),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        train.main([*flags, *FLOAT32])
    return spent


def bare_loop(cli: RunCLI) -> None:
    model, optimizer = cli.model.model, cli.trainer.optimizers[0]
    for group in optimizer.param_groups:
        group["lr"] = cli.model.lr * group["rate"] / 10
    for step in range(cli.trainer.global_step):
        batch = torch.from_numpy(cli.datamodule.batch(step))
        logits = model(batch[:, :-1])
        optimizer.zero_grad()
        cross_entropy(logits.flatten(0, 1).float(), batch[:, 1:].flatten()).backward()
        optimizer.step()


def main() -> None:
    columns = ("Run", "Training", "Sampling, scoring, drawing", "As a share", "Lightning adds to a bare loop")
    heading("The callback and Lightning", *columns)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        text = str(write_text(Path("text.txt"), 1_000_000))
        runs = {
            "`abc`": ([], 3),
            "`abc`, 10× the samples": (["--samples", "80"], 1),
            "`mess3`": (["--language", "mess3"], 1),
            "`long-tail`": (["--language", "long-tail"], 1),
            "text, `quick`": (["--text", text, "--preset", "quick"], 3),
            "a list, `quick`": (["--text", str(write_list(Path("list.txt"), 30_000)), "--preset", "quick"], 1),
        }
        for name, (flags, rounds) in runs.items():
            measured = [measure(flags) for _ in range(rounds)]
            steps, callback, bare = (
                statistics.median(f[key] for f in measured) for key in ("steps", "callback", "bare")
            )
            row(name, duration(steps), duration(callback), f"**{callback / steps:.2f}**", f"{steps / bare - 1:+.0%}")


if __name__ == "__main__":
    main()
