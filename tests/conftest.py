import contextlib
import json
import os
import random
import tempfile
import warnings
from pathlib import Path

import hypothesis
import pytest
import torch

import train as train_command
from minigpt import commands

# Tests run side by side, so each takes one core. Distributed ones stay on this machine.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["MASTER_ADDR"] = "127.0.0.1"
torch.set_num_threads(1)
hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("quick")

SHORT = ["--data.batch_size", "32", "--data.steps_per_epoch", "10", "--trainer.max_epochs", "3", "--length", "12"]
SMALL_MODEL = ["--model.layers", "2", "--model.width", "16", "--model.heads", "2", "--model.context", "16"]
ON_CPU = ["--trainer.accelerator", "cpu"]


def _can_link():
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(OSError):
        Path(folder, "link").symlink_to(folder)
        return Path(folder, "link").is_symlink()


needs_links = pytest.mark.skipif(not _can_link(), reason="This system makes no symbolic links.")


def call(main, arguments):
    """Runs a command in this process, and leaves the process as it was."""
    environment = dict(os.environ)
    try:
        with warnings.catch_warnings():
            main([str(argument) for argument in arguments])
    finally:
        os.environ.clear()
        os.environ.update(environment)


def train(*arguments):
    call(train_command.main, [*arguments, *ON_CPU])


def made_up_text(characters, seed=0):
    words = "ağaç çiçek ırmak İzmir göl şehir 나무 바다 하늘 the old mill turns slowly by a river".split()  # noqa: SIM905
    chooser, text = random.Random(seed), ""
    while len(text) < characters:
        text += " ".join(chooser.choices(words, k=chooser.randint(3, 8))) + ".\n"
    return text


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def abc_run(tmp_path_factory):
    """The default run. Tests only read it."""
    folder = tmp_path_factory.mktemp("abc") / "run"
    train("--run_dir", folder)
    return folder


@pytest.fixture(scope="session")
def text_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "words.txt"
    path.write_text(made_up_text(12_000), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def text_run(text_file):
    folder = text_file.parent / "run"
    train("--text", text_file, "--run_dir", folder, *SHORT, *SMALL_MODEL, "--trainer.precision", "32-true")
    return folder


@pytest.fixture(scope="session")
def subword_run(text_file):
    folder = text_file.parent / "subwords"
    flags = ["--data.vocabulary", 110, "--model.width", 32, "--trainer.max_epochs", 6, "--trainer.precision", "32-true"]
    train("--text", text_file, "--run_dir", folder, *SHORT, *SMALL_MODEL, *flags)
    return folder


@pytest.fixture(scope="session")
def list_run(tmp_path_factory):
    """Of sorted names, a quarter of which start with z."""
    folder = tmp_path_factory.mktemp("list")
    names = [
        first + middle + last for first in "bmtz" for middle in ("a", "e", "ı", "ö", "ola") for last in "bcdfgklmnprs"
    ]
    (folder / "names.txt").write_text("\n".join(names), encoding="utf-8")
    train(
        "--text",
        folder / "names.txt",
        "--run_dir",
        folder / "run",
        *SHORT[:-2],
        *SMALL_MODEL,
        "--trainer.max_epochs",
        20,
    )
    return folder / "run"


@pytest.fixture
def minigpt_command(capsys):
    """Runs `minigpt`, and returns what it printed: parsed, with --json."""

    def run(*arguments):
        capsys.readouterr()
        call(commands.main, arguments)
        output = capsys.readouterr().out
        return json.loads(output) if "--json" in arguments else output

    return run


@pytest.fixture
def refusal(capsys):
    """Runs a command that must fail briefly, and returns its message."""

    def run(main, *arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            call(main, arguments)
        message = capsys.readouterr().err
        assert stop.value.code == 1
        assert 1 <= len(message.splitlines()) <= 2, message
        return message

    return run


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
