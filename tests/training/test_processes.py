"""Real signals, real failing writes, and several processes."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import minigpt
from tests.conftest import ON_CPU, SHORT, SMALL_MODEL, train
from tests.runs import differences, events, outcome
from tests.soak import TRAIN, soak, start

TWO = ["--trainer.devices", "2", *ON_CPU]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such limit or signal.")


@pytest.fixture(autouse=True)
def on_loopback(monkeypatch):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MASTER_PORT", str(probe.getsockname()[1]))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


@pytest.mark.parametrize("kind", ["language", "text"])
def test_a_short_soak(tmp_path, kind):
    made, _ = soak(tmp_path, kind, stops=3)
    assert made.total() == 3


@posix_only
@pytest.mark.parametrize(
    ("flags", "limit", "culprit"),
    [
        (["--model.width", "64"], 300_000, "ckpt"),
        (["--samples", "300"], 500_000, "run"),
        (["--trainer.max_epochs", "9"], 100_000, "run"),
    ],
    ids=["checkpoint", "samples", "events"],
)
def test_a_failing_write_loses_nothing(flags, limit, culprit):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    flags = [*SHORT, *flags, *ON_CPU]
    train(*flags, "--run_dir", "unbroken")
    result = subprocess.run(
        [*TRAIN, *flags, "--run_dir", "run"], capture_output=True, text=True, preexec_fn=cap, timeout=120
    )
    assert result.returncode == 1
    assert f"{culprit}: File too large" in result.stderr
    assert len(result.stderr.splitlines()) == 2, result.stderr
    assert not list(Path("run").rglob("*.partial"))
    train("--resume", "run")
    assert differences("unbroken", "run") == []


@posix_only
def test_two_processes_train_stop_and_resume(text_file):
    flags = ["--text", text_file, *SHORT, *SMALL_MODEL, "--model.dropout", 0.1, "--trainer.max_epochs", 12]
    flags += ["--trainer.precision", "32-true", *TWO]
    unbroken = start(*flags)
    assert unbroken.communicate(timeout=120)[0].count("Watch:") == 1
    assert os.listdir("runs") == ["words"]
    assert len(list(Path("runs/words").glob("events.*"))) == 1
    whole = minigpt.load("runs/words/checkpoints/last.ckpt").score([])["loss"]
    assert events("runs/words")["val/loss"][-1][1] == pytest.approx(whole, abs=1e-5)

    process = start(*flags, "--run_dir", "run")
    assert any("epoch 1" in line for line in process.stdout)
    process.send_signal(signal.SIGTERM)
    assert "--resume run" in process.communicate(timeout=120)[0]
    assert process.returncode == 143
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    launcher += ["--master-port", os.environ["MASTER_PORT"]]
    subprocess.run([*launcher, TRAIN[1], "--resume", "run"], check=True, capture_output=True, timeout=120)
    assert differences("runs/words", "run") == []


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SLURM.")
def test_two_slurm_tasks_learn_what_one_process_does_with_both_batches(text_file):
    flags = [
        "--text",
        str(text_file),
        *SHORT,
        *SMALL_MODEL,
        "--trainer.precision",
        "32-true",
        "--model.optimizer",
        "adamw",
    ]
    job = {"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "2", "SLURM_JOB_NAME": "test", "SLURM_NODEID": "0"}
    tasks = [
        subprocess.Popen(
            [*TRAIN, *flags, *TWO, "--run_dir", "two", "--resume", "auto"],
            env=os.environ | job | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank},
        )
        for rank in "01"
    ]
    assert [task.wait(timeout=120) for task in tasks] == [0, 0]
    train(*flags, "--data.batch_size", 64, "--run_dir", "one")
    for tag in ("train/loss", "val/loss"):
        assert dict(outcome("two")[tag]) == pytest.approx(dict(outcome("one")[tag]), abs=1e-3)


@posix_only
def test_a_signal_does_not_wait_for_slow_samples():
    process = start(*SHORT, *ON_CPU, "--samplers", "[{}]", "--samples", 1, "--length", 1_000_000, "--run_dir", "run")
    try:
        time.sleep(2)  # until it is writing the samples of epoch 0
        process.send_signal(signal.SIGTERM)
        assert "--resume run" in process.communicate(timeout=30)[0]
    finally:
        process.kill()
    assert process.returncode == 143
