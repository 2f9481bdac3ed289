import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml

import minigpt
import train as train_command
from lightning_modules import GPTModule
from minigpt.runs.folder import RunFolder
from minigpt.runs.older_formats import read_older_text
from minigpt.support.display import show_argument
from tests.conftest import SHORT, SMALL_MODEL, files_in, made_up_text, train
from tests.interrupting import LAST, train_until
from tests.runs import differences, events, outcome

DATA = Path(__file__).parent.parent / "data"


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--trainer.max_steps", 27],
        ["--trainer.accumulate_grad_batches", 3, "--trainer.max_epochs", 7, "--trainer.log_every_n_steps", 2],
        [
            "--model.dropout",
            0.2,
            "--model.block",
            "modern",
            "--model.optimizer",
            "muon",
            "--trainer.precision",
            "bf16-mixed",
        ],
    ],
    ids=["plain", "max_steps", "accumulating", "dropout"],
)
def test_stops_inside_and_between_epochs_change_nothing(flags):
    flags = ["--trainer.log_every_n_steps", 3, *flags]
    train(*SHORT, *flags, "--run_dir", "unbroken")
    train_until(1, *SHORT, *flags, "--run_dir", "run")
    for step in (9, 10, 11, 20, 21):
        assert minigpt.load(LAST).step < step
        train_until(step, "--resume", "run")
        assert minigpt.load(LAST).step == step
    train("--resume", "run")
    assert differences("unbroken", "run") == []


def test_a_run_killed_before_its_first_checkpoint_restarts():
    train(*SHORT, "--run_dir", "unbroken")
    train_until(5, *SHORT, "--run_dir", "run")
    Path(LAST).rename("run/checkpoints/.last.ckpt.partial")
    with open("run/samples.jsonl", "a") as file:
        file.write('{"epoch": 1, "st')
    train("--resume", "run")
    assert differences("unbroken", "run") == []


def test_a_finished_run_says_so_and_stays_as_it_is(abc_run, capsys):
    before = files_in(abc_run)
    train("--resume", abc_run, "--samples", 3)
    assert "finished: 8 epochs, 800 steps. So --samples changed nothing" in capsys.readouterr().out
    assert files_in(abc_run) == before


@pytest.mark.parametrize(
    ("first", "then"), [([], ["--trainer.max_epochs", 12]), (["--trainer.max_steps", 25], ["--trainer.max_steps", 120])]
)
def test_a_moved_run_that_is_made_longer_goes_on_learning(first, then):
    train(*SHORT[:4], *(first or SHORT[4:]), "--run_dir", "old")
    before = events("old")["val/kl"][-1][1]
    shutil.move("old", "run")
    train("--resume", "run", *then, "--samplers", "[{top_k: 3}]")
    after = events("run")
    assert after["val/kl"][-1][0] == 120
    assert after["val/kl"][-1][1] < before / 4
    assert [step for step, _ in after["train/loss"]] == list(range(10, 121, 10))
    assert after["tv/top_k=3"][-1][0] == 120


def test_a_flag_beats_the_checkpoint():
    train_until(10, *SHORT, "--run_dir", "run")
    weights = minigpt.load(LAST).model.state_dict()
    train("--resume", "run", "--model.lr", 0)
    torch.testing.assert_close(minigpt.load(LAST).model.state_dict(), weights, rtol=0, atol=0)


def test_last_is_newest_and_best_is_lowest():
    train(*SHORT, "--run_dir", "run")
    train("--resume", "run", "--trainer.max_epochs", 4, "--model.lr", 3, "--model.decay", 0)
    losses = dict(events("run")["val/loss"][1:])
    assert minigpt.load(LAST).step == 40
    assert minigpt.load("run").step == min(losses, key=losses.get) < 40


def test_one_line_starts_resumes_and_finishes(capsys):
    line = [*SHORT, "--preset", "lesson", "--run_dir", "run", "--resume", "auto"]
    train(*line[:-4], "--run_dir", "unbroken")
    train_until(15, *line)
    train(*line)
    train(*line)
    assert "This run is finished: 3 epochs, 30 steps. To train" in capsys.readouterr().out
    assert differences("unbroken", "run") == []


def test_ckpt_path_goes_on_in_place_or_branches_off():
    train_until(15, *SHORT, "--run_dir", "run")
    before = files_in("run")
    train("--ckpt_path", "run/checkpoints/best.ckpt")
    assert files_in("run") == before
    train("--ckpt_path", LAST)
    assert outcome("runs/abc")["last"] == outcome("run")["last"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model.width", 32], "--model.width is 16 in this run"),
        (["--preset", "quick"], "--model.block is classic in this run"),
        (["--seed_everything", 1], "--seed_everything is 0"),
        (["--language", "even"], "language even is not what this run trained on"),
        (["--text", __file__], "is not what this run trained on"),
        (["--run_dir", "elsewhere"], "own folder"),
    ],
)
def test_a_change_that_cannot_be_honoured_is_refused_by_name(abc_run, refusal, flags, message):
    before = files_in(abc_run)
    assert message in refusal(train_command.main, "--resume", abc_run, "--trainer.max_epochs", 99, *flags)
    assert files_in(abc_run) == before


def test_a_text_may_move_but_not_change(refusal):
    Path("a.txt").write_text(made_up_text(3000), encoding="utf-8")
    train_until(5, "--text", "a.txt", *SHORT, *SMALL_MODEL, "--run_dir", "run")
    shutil.copy("a.txt", "b.txt")
    Path("a.txt").write_text(made_up_text(3000, seed=1), encoding="utf-8")
    assert "has changed" in refusal(train_command.main, "--resume", "run")
    train("--resume", "run", "--text", "b.txt")
    assert minigpt.load(LAST).step == 30


def test_a_language_file_is_not_needed_again():
    Path("mine.yaml").write_text("phrases: {ab: 1, c: 2}")
    train_until(5, "--language", "mine.yaml", *SHORT, "--run_dir", "run")
    os.remove("mine.yaml")
    train("--resume", "run")
    assert minigpt.load("run").language.next_token_probs("a")["b"] == 1


def test_a_second_process_is_refused(refusal):
    train_until(5, *SHORT, "--run_dir", "run")
    with RunFolder("run").locked():
        before = files_in("run")
        assert "Another process" in refusal(train_command.main, "--resume", "run")
        assert files_in("run") == before


def test_a_save_that_is_not_permitted_is_not_swallowed(refusal, monkeypatch):
    def replace(source, target):
        if target.suffix == ".ckpt":
            raise PermissionError(13, "Permission denied")
        os.replace(source, target)

    train_until(5, *SHORT, "--run_dir", "run")
    before = files_in("run/checkpoints")
    monkeypatch.setattr(Path, "replace", replace)
    assert "best.ckpt: Permission denied" in refusal(train_command.main, "--resume", "run")
    assert files_in("run/checkpoints") == before


def test_logs_are_not_wiped_when_the_checkpoints_were_deleted(abc_run, refusal):
    shutil.copytree(abc_run, "run", ignore=shutil.ignore_patterns("*.ckpt"))
    assert "are gone" in refusal(train_command.main, "--resume", "run")


@pytest.mark.parametrize("seconds", [0, 10])
def test_a_nan_loss_stops_the_run_and_keeps_the_good_state(refusal, seconds):
    train(*SHORT, "--run_dir", "unbroken")
    train_until(10, *SHORT, "--run_dir", "run", "--save_seconds", seconds)
    before = files_in("run/checkpoints")
    assert "NaN" in refusal(train_command.main, "--resume", "run", "--model.lr", 1e30, "--trainer.accelerator", "cpu")
    assert files_in("run/checkpoints") == before
    train("--resume", "run")
    assert differences("unbroken", "run") == []


def test_code_that_a_run_names_is_only_imported_when_the_user_names_it(refusal, minigpt_command, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("their_stage.py").write_text("open('imported', 'w').close()\ndef halve(logits, x): return logits * x")
    samplers = "[{top_k: 3}, {their_stage.halve: 0.5}]"
    train_until(10, *SHORT, "--run_dir", "run", "--samplers", samplers)
    os.remove("imported")
    del sys.modules["their_stage"]

    assert [row["label"] for row in minigpt_command("score", "run", "--json")["samplers"]] == ["top_k=3"]
    assert "their_stage.halve" in minigpt.load("run").about_left_out_settings()
    assert f"--samplers {show_argument(samplers)}" in refusal(train_command.main, "--resume", "run")
    assert "names code" in refusal(train_command.main, "--ckpt_path", shutil.copy(LAST, "theirs.ckpt"))
    assert not Path("imported").exists()
    train("--resume", "run", "--samplers", samplers)
    assert json.loads(Path("run/samples.jsonl").read_text().splitlines()[-1])["sampler"] == "halve=0.5"


@pytest.mark.parametrize("value", [{"class_path": "their_code.Thing"}, "their_code.Thing"])
@pytest.mark.parametrize("key", ["callbacks", "logger", "plugins", "profiler", "strategy", "accelerator"])
def test_a_class_in_a_stored_config_is_not_imported(abc_run, refusal, monkeypatch, key, value):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("their_code.py").write_text("open('imported', 'w').close()")
    shutil.copytree(abc_run, "run")
    config = yaml.safe_load(Path("run/config.yaml").read_text())
    config["trainer"][key] = value
    Path("run/config.yaml").write_text(yaml.safe_dump(config))
    assert "names code" in refusal(train_command.main, "--resume", "run")
    assert not Path("imported").exists()


@pytest.mark.parametrize(("format", "name"), [(1, "language"), (1, "text"), (2, "text"), (2, "list"), (3, "records")])
def test_a_checkpoint_of_each_format_opens_and_resumes(format, name):
    file, expected = (
        DATA / f"format-{format}-{name}.ckpt",
        json.loads((DATA / f"format-{format}.json").read_text())[name],
    )
    assert list(minigpt.load(file).next_token_probs().values()) == pytest.approx(expected["probs"], abs=1e-5)
    sampler = minigpt.Sampler(temperature=0.9, top_p=0.95)
    assert minigpt.load(file).generate(length=60, samples=3, seed=7, sampler=sampler) == expected["samples"]
    assert GPTModule.load_from_checkpoint(file).context == minigpt.load(file).model.context
    text = {"language": None, "records": "format-3.jsonl"}.get(name, "format-1.txt")
    corpus = ["--text", DATA / text] if text else []
    train("--ckpt_path", file, "--run_dir", "run", "--trainer.max_epochs", 4, *corpus)
    assert minigpt.load(LAST).step == 40


def test_a_run_that_stopped_early_is_finished_until_it_is_made_longer(capsys):
    stopper = "{class_path: EarlyStopping, init_args: {monitor: val/loss, stopping_threshold: 99}}"
    line = [*SHORT, "--run_dir", "run", "--resume", "auto", "--trainer.callbacks", stopper]
    train(*line)
    train(*line)
    assert "finished: 1 epochs" in capsys.readouterr().out
    assert minigpt.load(LAST).step == 10
    train(*line, "--trainer.max_epochs", 6)
    assert minigpt.load(LAST).step == 20


def test_best_is_judged_on_the_validation_that_a_resume_asks_for():
    # The held-out part starts easy and ends hard, so its first batch flatters.
    Path("a.txt").write_text(made_up_text(90_000) + "the old mill " * 330 + made_up_text(5700)[::-1], encoding="utf-8")
    flags = ["--text", "a.txt", *SHORT, *SMALL_MODEL, "--trainer.max_epochs", 1, "--model.lr", 0.003]
    train(*flags, "--trainer.limit_val_batches", 1, "--run_dir", "run")
    first = minigpt.load("run").score([])["loss"]
    train("--resume", "run", "--trainer.max_epochs", 2, "--trainer.limit_val_batches", 1.0, "--model.lr", 0.0003)
    (_, flattering), (_, whole) = events("run")["val/loss"][1:]
    assert flattering < whole < first
    assert minigpt.load("run").step == 20


@pytest.mark.parametrize("earlier_runs", [0, 1])
def test_a_format_2_run_inside_its_text_folder_finds_the_text_that_it_started_on(earlier_runs):
    """Format 2 read the samples of earlier runs as text. Its own, and those of later runs, came afterwards."""
    Path("story.txt").write_text("a story " * 30)
    for age, name in enumerate("abc"):
        Path(name).mkdir()
        Path(name, "samples.jsonl").write_text(json.dumps({"epoch": 0, "sampler": "T=1", "text": name * 10}) + "\n")
        os.utime(Path(name, "samples.jsonl"), (age, age))
    train_part = "aaaaaaaaa\n" * earlier_runs + "a story " * 27
    held_out_part = "a\n" * earlier_runs + "a story " * 3
    alphabet = sorted(set(train_part))
    ids = bytes(alphabet.index(character) for character in train_part + held_out_part)
    record = {"format": 2, "sha256": hashlib.sha256("".join(alphabet).encode() + ids).hexdigest()}
    text = read_older_text(record, ".", lines=False)
    assert (text.sha256, text.tokenizer.decode(text.train)) == (record["sha256"], train_part)


def test_lightnings_own_loggers_and_callbacks_need_no_flag_again(capsys):
    train_until(
        10, *SHORT, "--run_dir", "run", "--trainer.logger", "CSVLogger", "--trainer.callbacks", "LearningRateMonitor"
    )
    assert capsys.readouterr().out.endswith("--resume run\n")
    train("validate", "--resume", "run")
    train("--resume", "run")
    assert any("lr-MuonAdamW" in file.read_text() and ",29" in file.read_text() for file in Path("run").rglob("*.csv"))


@pytest.mark.parametrize(
    "callback",
    [
        {"class_path": "lightning.pytorch.callbacks.LambdaCallback", "init_args": {"setup": "their_code.f"}},
        {
            "class_path": "lightning.pytorch.callbacks.StochasticWeightAveraging",
            "init_args": {"avg_fn": "their_code.f"},
        },
        {"class_path": "lightning.pytorch.callbacks.ModelCheckpoint", "init_args": {"dirpath": "../elsewhere"}},
        {"class_path": "lightning.pytorch.callbacks.timer.time.sleep"},
    ],
)
def test_code_inside_one_of_lightnings_callbacks_is_not_imported(abc_run, refusal, callback):
    shutil.copytree(abc_run, "run")
    config = yaml.safe_load(Path("run/config.yaml").read_text())
    config["trainer"]["callbacks"] = [callback]
    Path("run/config.yaml").write_text(yaml.safe_dump(config))
    assert "names code" in refusal(train_command.main, "--resume", "run")
