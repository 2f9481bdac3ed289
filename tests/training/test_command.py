import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

import minigpt
import train as train_command
from tests.conftest import SHORT, SMALL_MODEL, files_in, train
from tests.runs import differences, events
from tests.soak import TRAIN


def test_the_command_is_quiet_and_says_what_to_do_next():
    result = subprocess.run([*TRAIN, "fit", *SHORT], capture_output=True, text=True, check=True)
    assert result.stderr == ""
    assert "\x1b" not in result.stdout
    for expected in ("3,220 parameters", "0.600", "top_p=0.9", "--logdir runs/abc", "text=1000", "--resume runs/abc"):
        assert expected in result.stdout


def test_training_outlives_a_reader_that_leaves():
    with subprocess.Popen([*TRAIN, *SHORT], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert minigpt.load("runs/abc/checkpoints/last.ckpt").step == 30


def test_config_yaml_repeats_the_run(text_run):
    train("--run_dir", "again", "--config", text_run / "config.yaml")
    assert differences(text_run, "again") == []


def test_flags_override_a_preset(capsys):
    with pytest.raises(SystemExit):
        train("--model.lr", 0.5, "--preset", "lesson", "--print_config")
    config = yaml.safe_load(capsys.readouterr().out)
    assert (config["model"]["lr"], config["data"]["corpus_size"], config["data"]["batch_size"]) == (0.5, 240, 16)
    assert config["data"]["steps_per_epoch"] * config["trainer"]["max_epochs"] == 600
    assert not os.listdir()


@pytest.mark.parametrize("preset", ["quick", "default", "long", "gpu"])
def test_each_text_preset_trains(preset, text_file):
    train("--text", text_file, "--preset", preset, "--trainer.max_steps", 1, "--data.batch_size", 1, "--length", 2)
    assert minigpt.load("runs/words").step == 1


def test_a_small_text_is_read_six_times_unless_more_is_asked_for(text_file, capsys):
    def passes(*flags):
        with pytest.raises(SystemExit):
            train("--text", text_file, "--print_config", *flags)
        config = yaml.safe_load(capsys.readouterr().out)
        steps = config["data"]["steps_per_epoch"] * config["trainer"]["max_epochs"]
        return steps * config["data"]["batch_size"] * config["model"]["context"] / 10_800

    assert passes() == pytest.approx(6, rel=0.1)
    assert passes("--data.batch_size", 1) == pytest.approx(6, rel=0.1)
    assert passes("--trainer.max_epochs", 12) == pytest.approx(12, rel=0.1)
    assert passes("--data.steps_per_epoch", 500) > 100


def test_the_recipe_learns_another_language():
    train("--language", "even", "--trainer.max_steps", 200)
    assert events("runs/even")["val/kl"][-1][1] < 0.005


def test_a_prompt_and_a_folder_name_stay_as_typed():
    Path("bits.yaml").write_text("phrases: {'01': 1, '0': 1}")
    train("--language", "bits.yaml", "--prompt", "01", "--run_dir", "$HOME [b]", *SHORT)
    train("--resume", "$HOME [b]", "--trainer.max_epochs", 4)
    assert minigpt.load("$HOME [b]").prompt == "01"
    assert events("$HOME [b]")["val/loss"][-1][0] == 40


def test_every_flag_has_help(capsys):
    with pytest.raises(SystemExit):
        train("--help")
    text = " ".join(capsys.readouterr().out.split())
    assert "--model.width WIDTH The size of each token's vector. (type: int, default: 16)" in text
    assert "--data.batch_size BATCH_SIZE Windows in each step, for each process. (type: int, default: 512)" in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--langauge", "abc"], "unrecognized arguments: --langauge"),
        (["--language", "klingon"], "one of: abc, even"),
        (["--language", "abc", "--text", "short.txt"], "Give one of them"),
        (["--preset", "fast"], "'lesson', 'quick'"),
        (["--model.layers", "two"], "--model.layers: two. Expected int"),
        (["--model.layers", "0"], "layers must be"),
        (["--model.heads", "3"], "multiple of 3"),
        (["--model.width", "8192", "--model.layers", "99"], "parameters: .* past the limit"),
        (["--model.context", "999999"], "past the limit"),
        (["--model.lr", "-1"], "--model.lr must be"),
        (["--model.dropout", "1"], "--model.dropout must be"),
        (["--data.batch_size", "0"], "batch_size must be"),
        (["--data.batch_size", "60000", "--model.context", "512"], "past the limit"),
        (["--data.corpus_size", "3"], "corpus_size must be"),
        (["--data.encoding", "cp1254"], "is for --text"),
        (["--seed_everything", "-1"], "must be from 0"),
        (["--samplers", "[{temperature: -1}]"], "temperature must be"),
        (["--samplers", "[{temprature: 1}]"], "Unknown sampler setting 'temprature'"),
        (["--samplers", "[{temperature: 1"], "not valid YAML"),
        (["--samplers", "[]"], "needs a list"),
        (["--samplers", "[{nowhere.stage: 1}]"], "Cannot import"),
        (["--prompt", "AX"], "'X' is not in the vocabulary"),
        (["--prompt", "AA"], "cannot produce"),
        (["--length", "99999999"], "past the limit"),
        (["--trainer.max_epochs", "0"], "max_epochs must be"),
        (["--trainer.max_time", "00:00:01:00"], "not supported"),
        (["--trainer.accelerator", "tpu"], "Check the --trainer flags"),
        (["--trainer.precision", "7"], "--trainer.precision"),
        (["--config", "nowhere.yaml"], "no config file"),
        (["--config", "short.txt"], "config"),
        (["--text", "nowhere.txt"], "no text file"),
        (["--text", "empty.txt"], "is empty"),
        (["--text", "short.txt"], "too short"),
        (["--text", "binary.txt"], "binary"),
        (["--text", "short.txt", "--data.encoding", "cp949"], "windows-949"),
        (["--text", "short.txt", "--preset", "lesson"], "is for languages"),
        (["--run_dir", "short.txt"], "is a file"),
        (["--resume", "nowhere"], "no run at nowhere"),
        (["--resume", "auto"], "Add --run_dir"),
        (["--ckpt_path", "last"], "no checkpoint at last"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_mistake_gets_a_short_message_and_leaves_no_folder(refusal, flags, message):
    for name, content in {"empty": "", "short": "A sentence or two. " * 3, "binary": "\0\1\2" * 999}.items():
        Path(f"{name}.txt").write_text(content)
    assert re.search(message, refusal(train_command.main, *flags))
    assert not Path("runs").exists()


def test_a_folder_that_holds_a_run_is_not_overwritten(abc_run, refusal):
    before = files_in(abc_run)
    assert "--resume" in refusal(train_command.main, "--run_dir", abc_run, *SMALL_MODEL)
    assert files_in(abc_run) == before
