import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import yaml

import minigpt
import train as train_command
from tests.conftest import SHORT, SMALL_MODEL, files_in, made_up_text, train
from tests.runs import differences, events
from tests.soak import TRAIN
from training import machine


def test_the_command_is_quiet_and_says_what_to_do_next():
    result = subprocess.run([*TRAIN, "fit", *SHORT], capture_output=True, text=True, check=True)
    assert result.stderr == ""
    assert "\x1b" not in result.stdout
    for expected in ("3,220 parameters", "0.600", "top_p=0.9", "board runs/abc", "--resume runs/abc"):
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
    assert passes("--data.batch_size", 2) == pytest.approx(6, rel=0.1)
    assert passes("--trainer.max_epochs", 8) == pytest.approx(12, rel=0.1)  # twice the recipe's epochs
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
        (["--language", "klingon"], "one of: abc, capitals, even"),
        (["--language", "abc", "--text", "short.txt"], "Give one of them"),
        (["--preset", "fast"], "'lesson', 'quick'"),
        (["--model.layers", "two"], "model.layers.*int.*two"),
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
        (["--seed_everything", "-2"], "must be from 0"),
        (["--seed_everything", "-1", "--trainer.devices", "2"], "each pick another seed"),
        (["--trainer.gradient_clip_val", "-1"], "gradient_clip_val must be"),
        (["--trainer.min_epochs", "-1"], "min_epochs must be"),
        (["--samplers", "[{temperature: -1}]"], "temperature must be"),
        (["--samplers", "[{temprature: 1}]"], "Unknown sampler setting 'temprature'"),
        (["--samplers", "[{temperature: 1"], "not valid YAML"),
        (["--samplers", "[]"], "needs a list"),
        (["--samplers", "[{nowhere.stage: 1}]"], "Cannot import"),
        (["--prompt", "AX"], "'X' is not in the vocabulary"),
        (["--prompt", "AA"], "cannot produce"),
        (["--length", "99999999"], "past the limit"),
        (["--samplers", "[{num_beams: 60000}]", "--length", "2000"], "past the limit"),
        (["--trainer.max_epochs", "0"], "max_epochs must be"),
        (["--trainer.max_time", "00:00:01:00"], "not supported"),
        (["--trainer.accelerator", "tpu"], "Check the --trainer flags"),
        (["--trainer.precision", "7"], "trainer.precision"),
        (["--trainer.logger", "false"], "always logs"),
        (["validate"], "needs a trained run"),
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


@pytest.fixture
def printed_config(capsys):
    def run(*flags):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            train(*flags, "--print_config")
        output = capsys.readouterr()
        assert stop.value.code == 0, output.err
        return yaml.safe_load(output.out)

    return run


def test_a_flag_displaces_what_the_config_says_another_way(abc_run, text_run, text_file, printed_config):
    trainer = printed_config("--config", abc_run / "config.yaml", "--trainer.max-steps", 1200)["trainer"]
    assert (trainer["max_steps"], trainer["max_epochs"]) == (1200, -1)
    Path("steps.yaml").write_text("trainer: {max_steps: 5}\ndata: {corpus_size: 99}")
    trainer = printed_config("--config", "steps.yaml", "--trainer.max_epochs", 2)["trainer"]
    assert (trainer["max_steps"], trainer["max_epochs"]) == (-1, 2)
    assert printed_config("--config", abc_run / "config.yaml", "--text", text_file)["language"] is None
    assert printed_config("--config", "steps.yaml", "--text", text_file)["data"]["corpus_size"] is None
    assert printed_config("--config", text_run / "config.yaml", "--language", "even")["text"] is None
    assert printed_config("--config", abc_run / "config.yaml", "--preset", "lesson")["data"]["batch_size"] == 16
    assert printed_config("--config", "steps.yaml", "--preset", "lesson")["data"]["corpus_size"] == 99


def test_a_format_2_config_gives_its_data_split_to_bpe_dropout(text_file, printed_config):
    header = "# MiniGPT Lab run. Start another like it with: minigpt-train --config config.yaml\n"
    settings = {"text": str(text_file), "data": {"vocabulary": "auto", "split": 0.25}}
    Path("config.yaml").write_text(header + yaml.safe_dump(settings))
    data = printed_config("--config", "config.yaml")["data"]
    assert data["bpe_dropout"] == 0.25
    assert "split" not in data


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_is_read_as_it_was_saved(encoding, text_file, printed_config):
    Path("kitap-ğ.txt").write_bytes(text_file.read_bytes())
    Path("mine.yaml").write_bytes("text: kitap-ğ.txt\r\nprompt: 'ağaç\\n'\r\nmodel: {lr: 1e-3}".encode(encoding))
    config = printed_config("--config", "mine.yaml")
    assert (Path(config["text"]).name, config["prompt"], config["model"]["lr"]) == ("kitap-ğ.txt", r"ağaç\n", 0.001)


@pytest.mark.parametrize(("typed", "prompt"), [(r"the\n", "the\n"), ("", ""), ("-a", "-a"), ("null", "null")])
def test_a_prompt_is_read_as_typed(typed, prompt, text_file, printed_config):
    assert printed_config("--text", text_file, "--prompt", typed)["prompt"] == prompt


def test_a_fresh_seed_is_named_and_kept(capsys):
    line = [*SHORT, "--seed", -1, "--prompt", "", "--run_dir", "run", "--resume", "auto"]
    train(*line)
    seed = int(capsys.readouterr().err.split()[-1])
    train(*line, "--trainer.max_epochs", 4)
    assert minigpt.load("run").config["seed_everything"] == seed


def test_slurm_does_not_continue_a_strangers_checkpoint(abc_run, monkeypatch):
    Path("hpc_ckpt_1.ckpt").write_bytes((abc_run / "checkpoints/last.ckpt").read_bytes())
    for name, value in {"SLURM_NTASKS": "1", "SLURM_JOB_NAME": "job", "SLURM_PROCID": "0"}.items():
        monkeypatch.setenv(name, value)
    train(*SHORT, "--trainer.max_epochs", 9, "--run_dir", ".")
    assert minigpt.load("checkpoints/last.ckpt").step == 90


@pytest.mark.parametrize("precision", ["bf16-true", "bf16-mixed", "64-true"])
def test_the_logged_scores_are_right_in_any_precision(precision):
    train(*SHORT, "--trainer.precision", precision, "--model.block", "modern")
    scores, logged = minigpt.load("runs/abc/checkpoints/last.ckpt").score(), events("runs/abc")
    assert logged["val/kl"][-1][1] == pytest.approx(scores["kl"], abs=1e-6)
    assert logged["tv/T=1"][-1][1] == pytest.approx(scores["samplers"][2]["tv"], abs=1e-6)


def test_the_loss_of_a_step_is_the_mean_of_its_batches(text_file):
    flags = ["--text", text_file, *SHORT, *SMALL_MODEL, "--trainer.log_every_n_steps", 1, "--trainer.precision", 32]
    train(*flags, "--run_dir", "whole")
    train(*flags, "--data.batch_size", 16, "--data.steps_per_epoch", 20, "--trainer.accumulate_grad_batches", 2)
    assert dict(events("runs/words")["train/loss"]) == pytest.approx(dict(events("whole")["train/loss"]), abs=2e-3)


def test_only_a_cuda_device_with_enough_to_do_is_used_unasked(monkeypatch):
    assert machine.default_accelerator(1e12, 1) == ("cuda" if torch.cuda.is_available() else "cpu")
    monkeypatch.setattr(machine.CUDAAccelerator, "is_available", lambda: True)
    assert [machine.default_accelerator(*job) for job in [(1e7, 1), (1e10, 1), (1e7, 4)]] == ["cpu", "cuda", "cuda"]


@pytest.mark.skipif(not shutil.which("make") or os.name == "nt", reason="This needs make and a POSIX shell.")
def test_make_refuses_an_old_python_before_it_makes_anything():
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(Path(TRAIN[1]).parent / name, name)
    Path("old.py").write_text("import sys\nsys.version_info = (3, 9, 6)\nexec(sys.argv[2])")
    result = subprocess.run(["make", "train", f"PYTHON={sys.executable} old.py"], capture_output=True, text=True)
    assert "3.11 or later, not 3.9" in result.stderr
    assert not Path(".venv").exists()


@pytest.mark.parametrize("logger", ["CSVLogger", "[{class_path: CSVLogger, init_args: {name: lightning_logs}}]"])
def test_an_extra_logger_writes_inside_the_run_and_a_score_is_monitored(logger):
    stopper = "{class_path: EarlyStopping, init_args: {monitor: tv/greedy, stopping_threshold: 1}}"
    train(*SHORT, "--trainer.logger", logger, "--trainer.callbacks", stopper)
    assert os.listdir() == ["runs"]
    assert "tv/greedy" in Path("runs/abc/lightning_logs/version_0/metrics.csv").read_text()
    assert events("runs/abc")["tv/greedy"][-1][0] == 10


def test_validate_reports_and_writes_nothing(abc_run, capsys):
    before = files_in(abc_run)
    train("validate", "--ckpt_path", abc_run / "checkpoints/best.ckpt")
    train("validate", "--resume", abc_run)
    assert capsys.readouterr().out.count("val/loss 0.2243 = floor 0.2243") == 2
    assert files_in(abc_run) == before
    assert not os.listdir()


def test_runs_in_threads_equal_runs_alone():
    def run(folder, seed):
        train_command.main([*SHORT, "--model.dropout", "0.1", "--seed_everything", str(seed), "--run_dir", folder])

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, "ab", (1, 2)))
    run("alone", 2)
    assert differences("b", "alone") == []


def test_the_first_weights_do_not_depend_on_the_global_random_state(monkeypatch):
    def as_another_thread_might(layer):
        torch.manual_seed(99)
        reset(layer)

    train(*SHORT, "--run_dir", "calm")
    reset = torch.nn.Linear.reset_parameters
    monkeypatch.setattr(torch.nn.Linear, "reset_parameters", as_another_thread_might)
    train(*SHORT, "--run_dir", "disturbed")
    assert differences("calm", "disturbed") == []


def test_the_batch_shrinks_only_if_the_context_grows_for_records(printed_config):
    Path("a.jsonl").write_text("".join(json.dumps({"text": made_up_text(100, seed)}) + "\n" for seed in range(200)))
    flags = ["--text", "a.jsonl", "--data.steps_per_epoch", 9]
    grown, kept = printed_config(*flags), printed_config(*flags, "--model.context", 64)
    assert grown["model"]["context"] > 64
    assert grown["data"]["batch_size"] < kept["data"]["batch_size"] == 32


def test_only_a_language_that_its_last_token_decides_gets_one_layer(printed_config):
    layers = [printed_config("--language", name)["model"]["layers"] for name in ("long-tail", "mess3", "fruit")]
    assert layers == [1, 3, 3]
