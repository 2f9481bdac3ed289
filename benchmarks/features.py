"""Each feature from the command line and from Python, at the usual size and at ten times that."""

import contextlib
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import minigpt
from benchmarks.corpora import write_list, write_phrases, write_text
from benchmarks.measure import FLOAT32, MINIGPT, TRAIN, duration, heading, row, time_calls, time_commands
from minigpt import Sampler


def minigpt_(line: str) -> list[str]:
    return [*MINIGPT, *line.split()]


def briefly(line: str) -> list[str]:
    return [*TRAIN, *line.split(), *FLOAT32, "--trainer.max_steps", "20"]


def commands(folder: Path) -> None:
    made = briefly("--language words-1.yaml --run_dir language"), briefly("--text text-1.txt --run_dir text")
    time_commands(*made, folder=folder, rounds=1)
    load_text = [sys.executable, "-c", "import sys; from minigpt.corpora.text import Text; Text(sys.argv[1])"]
    cases = {
        "`sample`, 200 characters": lambda x: minigpt_(f"sample text --length {200 * x}"),
        "`sample`, 16 samples with DRY": lambda x: minigpt_(f"sample text --samples {16 * x} --dry_multiplier 0.8"),
        "`explain --plot`, 1,000 draws": lambda x: minigpt_(f"explain text --draws {1000 * x} --plot p.png"),
        "`score`, 200 texts": lambda x: minigpt_(f"score language --texts {200 * x}"),
        "`score --sweep`, 32 texts": lambda x: minigpt_(f"score language --sweep --texts {32 * x}"),
        "`score --text`, 1 MB": lambda x: minigpt_(f"score text --text text-{x}.txt"),
        "`explain --whole`, 200 draws with `power`": lambda x: minigpt_(
            f"explain text --whole --power 2 --draws {200 * x}"
        ),
        "`eval`, 40 questions": lambda x: minigpt_(f"eval text questions-{x}.jsonl --temperature 0 1 --length 60"),
        "20 steps on 1,000 phrases": lambda x: briefly(f"--language words-{x}.yaml"),
        "20 `quick` steps on 10 MB of text": lambda x: briefly(f"--text text-{10 * x}.txt --preset quick"),
        "20 steps on a list of 30,000": lambda x: briefly(f"--text list-{x}.txt"),
        "20 steps of `--init_from`, on 1 MB": lambda x: briefly(f"--text text-{x}.txt --init_from text"),
        "Tokenizing 10 MB": lambda x: [*load_text, f"text-{10 * x}.txt"],
    }
    heading("Commands", "Usual size", "Time", "Peak MB", "At 10×", "Peak MB")
    for name, command in cases.items():
        costs = time_commands(command(1), command(10), folder=folder, rounds=1)
        row(name, *(cell for cost in costs for cell in (duration(cost.seconds), f"{cost.megabytes:.0f}")))
    others = {"`import torch`, for scale": [sys.executable, "-c", "import torch"], "`--help`": minigpt_("--help")}
    for name, command in (others | {"`export`": minigpt_("export text exported")}).items():
        row(name, duration(time_commands(command, folder=folder, rounds=1)[0].seconds), "", "", "")


def calls() -> None:
    on_text, on_language, text = minigpt.load("text"), minigpt.load("language"), Path("text-1.txt").read_text("utf-8")
    even = minigpt.Language.load("even")
    cases = {
        "`run.generate`, 200 characters": lambda x: on_text.generate(length=200 * x),
        "`run.generate`, 16 samples": lambda x: on_text.generate(samples=16 * x),
        "The same with Mirostat": lambda x: on_text.generate(samples=16 * x, sampler=Sampler(mirostat_tau=5)),
        "`run.generate`, 4 beams": lambda x: on_text.generate(sampler=Sampler(num_beams=4 * x)),
        "4 beams, 200 characters": lambda x: on_text.generate(length=200 * x, sampler=Sampler(num_beams=4)),
        "16 samples with a ban": lambda x: on_text.generate(samples=16 * x, sampler=Sampler(ban=["ab", "the"])),
        "A pattern, 200 characters": lambda x: on_text.generate(length=200 * x, sampler=Sampler(regex="[a-m ]*")),
        "`best_of=16`": lambda x: on_text.generate(sampler=Sampler(best_of=16 * x)),
        "`power` with 64 particles": lambda x: on_text.generate(sampler=Sampler(power=2, particles=64 * x)),
        "`run.score` with a ban, 200 texts": lambda x: on_language.score([{"ban": "ab"}], texts=200 * x),
        "`run.attention`, 20 characters": lambda x: on_text.attention(text[: 20 * x]),
        "`run.explain`, 30 characters": lambda x: str(on_text.explain(text[: 30 * x])),
        "`run.log_probs`, 10,000 characters": lambda x: on_text.log_probs(text[: 10_000 * x]),
        "`run.score`, 200 texts": lambda x: on_language.score(texts=200 * x),
        "`Language.load`, 1,000 phrases": lambda x: minigpt.Language.load(f"words-{x}.yaml"),
        "`Language.probability`, 1,000 characters": lambda x: even.probability("0" * 1000 * x),
    }
    heading("Python", "Usual size", "Time", "At 10×")
    for name, call in cases.items():
        row(name, *map(duration, time_calls(partial(call, 1), partial(call, 10), rounds=3)))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for size in (1, 10, 100):
            write_text(Path(f"text-{size}.txt"), size * 1_000_000)
        for size in (1, 10):
            write_phrases(Path(f"words-{size}.yaml"), 1000 * size)
            words = Path("text-1.txt").read_text("utf-8").split()[: 40 * size]
            lines = [json.dumps({"prompt": word, "answer": "the"}) for word in words]
            Path(f"questions-{size}.jsonl").write_text("\n".join(lines), encoding="utf-8")
            write_list(Path(f"list-{size}.txt"), 30_000 * size)
        commands(Path(folder))
        calls()


if __name__ == "__main__":
    main()
