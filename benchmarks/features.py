"""Each feature from the command line and from Python, at the usual size and at ten times that."""

import contextlib
import sys
import tempfile
from functools import partial
from pathlib import Path

import minigpt
from benchmarks.corpora import write_phrases, write_text
from benchmarks.measure import MINIGPT, TRAIN, duration, heading, row, time_calls, time_commands
from minigpt.corpora.text import Text


def commands(folder: Path) -> None:
    brief = ["--trainer.max_steps", 20]
    for name, flags in (("language", ["--language", "words-1000.yaml"]), ("text", ["--text", "text-1.txt"])):
        time_commands([*TRAIN, *flags, *brief, "--run_dir", name], folder=folder, rounds=1)
    load_text = [sys.executable, "-c", "import sys, minigpt.text; minigpt.text.Text(sys.argv[1])"]
    cases = {
        "`sample`, 200 characters": lambda x: [*MINIGPT, "sample", "text", "--length", 200 * x],
        "`sample`, 16 samples": lambda x: [*MINIGPT, "sample", "text", "--samples", 16 * x],
        "`explain --plot`, 1,000 draws": lambda x: [
            *MINIGPT,
            "explain",
            "language",
            "--draws",
            1000 * x,
            "--plot",
            "p.png",
        ],
        "`score`, 2,000 windows": lambda x: [*MINIGPT, "score", "language", "--windows", 2000 * x],
        "`score --sweep`, 2,000 windows": lambda x: [*MINIGPT, "score", "language", "--sweep", "--windows", 2000 * x],
        "20 steps on 1,000 phrases": lambda x: [*TRAIN, "--language", f"words-{1000 * x}.yaml", *brief],
        "20 `quick` steps on 1 MB of text": lambda x: [*TRAIN, "--text", f"text-{x}.txt", "--preset", "quick", *brief],
        "Loading 10 MB of text": lambda x: [*load_text, f"text-{10 * x}.txt"],
    }
    heading("Commands", "Usual size", "Time", "Of `import torch`", "Peak MB", "At 10×", "Peak MB")
    import_torch = [sys.executable, "-c", "import torch"]
    for name, command in cases.items():
        limit, usual, large = time_commands(import_torch, command(1), command(10), folder=folder)
        ratio = f"{usual.seconds / limit.seconds:.1f}×"
        row(
            name,
            duration(usual.seconds),
            ratio,
            f"{usual.megabytes:.0f}",
            duration(large.seconds),
            f"{large.megabytes:.0f}",
        )
    for name, command in {"`--help`": ["--help"], "`export`": ["export", "text", "exported"]}.items():
        limit, usual = time_commands(import_torch, [*MINIGPT, *command], folder=folder, rounds=1)
        row(name, duration(usual.seconds), f"{usual.seconds / limit.seconds:.2f}×", "", "", "")


def calls() -> None:
    on_text, on_language = minigpt.load("text"), minigpt.load("language")
    even = minigpt.Language.load("even")
    cases = {
        "`run.generate`, 200 characters": lambda x: on_text.generate(length=200 * x),
        "`run.generate`, 16 samples": lambda x: on_text.generate(samples=16 * x),
        "`run.next_token_probs`, 12 characters": lambda x: on_text.next_token_probs("a" * 12 * x),
        "`run.score`, 2,000 windows": lambda x: on_language.score(windows=2000 * x),
        "`Language.load`, 1,000 phrases": lambda x: minigpt.Language.load(f"words-{1000 * x}.yaml"),
        "`Language.next_token_probs`, 1,000 characters": lambda x: even.next_token_probs("0" * 1000 * x),
        "`Text`, 10 MB": lambda x: Text(f"text-{10 * x}.txt"),
    }
    heading("Python", "Usual size", "Time", "At 10×")
    for name, call in cases.items():
        row(name, *map(duration, time_calls(partial(call, 1), partial(call, 10), rounds=3)))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for size in (1, 10, 100):
            write_text(Path(f"text-{size}.txt"), size * 1_000_000)
        for size in (1000, 10_000):
            write_phrases(Path(f"words-{size}.yaml"), size)
        commands(Path(folder))
        calls()


if __name__ == "__main__":
    main()
