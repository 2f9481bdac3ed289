"""A command changes only the files that it wrote, or was told to write."""

import os
import shutil
import sys
import threading
from pathlib import Path

import pytest
from torch.utils.tensorboard import SummaryWriter

import minigpt
import train as train_command
from callbacks import Progress
from tests.conftest import SHORT, files_in, needs_links, train
from tests.interrupting import LAST, train_until
from tests.runs import differences


def test_a_resume_leaves_the_users_event_files_alone():
    early = SummaryWriter("run")
    early.add_scalar("mine", 1, 1)
    early.flush()
    train_until(10, *SHORT, "--run_dir", "run")
    early.add_scalar("mine", 2, 2)
    early.close()
    with SummaryWriter("run") as late:
        late.add_scalar("mine", 3, 3)
    theirs = {path: data for path, data in files_in("run").items() if b"mine" in data and "tfevents" in path.name}
    train("--resume", "run")
    assert len(theirs) == 2
    assert {path: path.read_bytes() for path in theirs} == theirs


def test_a_folder_is_not_a_run_for_holding_a_copied_checkpoint(refusal):
    train_until(10, *SHORT, "--run_dir", "run")
    shutil.copytree("run/checkpoints", "project/checkpoints")
    Path("project/config.yaml").write_text("mine: 1")
    with SummaryWriter("project") as writer:
        writer.add_scalar("mine", 1, 1)
    before = files_in("project")
    train("--ckpt_path", "project/checkpoints/last.ckpt")
    assert "not a MiniGPT Lab run" in refusal(train_command.main, "--resume", "project")
    assert files_in("project") == before
    assert minigpt.load("runs/abc/checkpoints/last.ckpt").step == 30


def test_another_runs_checkpoint_does_not_wipe_the_logs(abc_run, refusal):
    train(*SHORT, "--run_dir", "run")
    shutil.copy(abc_run / "checkpoints/last.ckpt", LAST)
    assert "from another run" in refusal(train_command.main, "--resume", "run")


@pytest.mark.parametrize("step", [5, 10])
def test_a_short_run_whose_checkpoints_were_moved_keeps_its_logs(refusal, step):
    train_until(step, *SHORT, "--trainer.log_every_n_steps", 2, "--run_dir", "run")
    shutil.move("run/checkpoints", "elsewhere")
    before = files_in("run")
    assert "are gone" in refusal(train_command.main, "--resume", "run")
    assert files_in("run") == before


def test_a_kill_between_the_first_logs_and_the_first_checkpoint_restarts(monkeypatch):
    train(*SHORT, "--run_dir", "unbroken")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Progress, "on_train_epoch_end", lambda *_: sys.exit(9))
        train(*SHORT, "--run_dir", "run")
    train("--resume", "run")
    assert differences("unbroken", "run") == []


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not rename a folder that is in use.")
@pytest.mark.parametrize("step", [14, 20])
def test_a_run_that_is_renamed_while_it_trains_stays_in_one_folder(refusal, monkeypatch, step):
    train(*SHORT, "--run_dir", "unbroken")
    with monkeypatch.context() as patch:
        patch.setattr(Progress, "on_train_batch_end", lambda _, t, *a: t.global_step == step and os.rename("a", "b"))
        assert "was moved" in refusal(train_command.main, *SHORT, "--run_dir", "a")
    assert not Path("a").exists()
    train("--resume", "b")
    assert differences("unbroken", "b") == []


def test_training_goes_on_while_a_checkpoint_is_held_open(monkeypatch, capsys):
    def as_on_windows(source, target):
        if target.name == "last.ckpt" and not reader.closed:
            raise PermissionError(13, "Access is denied")
        os.replace(source, target)

    train(*SHORT, "--run_dir", "unbroken")
    train_until(5, *SHORT, "--run_dir", "run")
    if sys.platform != "win32":
        monkeypatch.setattr(Path, "replace", as_on_windows)
    with open(LAST, "rb") as reader:
        train_until(25, "--resume", "run")
    train("--resume", "run")
    assert "Resuming at step 25" in capsys.readouterr().out
    assert differences("unbroken", "run") == []


@needs_links
def test_output_goes_through_a_link(abc_run, minigpt_command):
    Path("real.csv").write_text("old")
    Path("link.csv").symlink_to("real.csv")
    minigpt_command("score", abc_run, "--csv", "link.csv")
    assert Path("link.csv").is_symlink()
    assert Path("real.csv").read_text().startswith("label,")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="Windows has no FIFO.")
def test_output_goes_into_a_pipe(abc_run, minigpt_command):
    os.mkfifo("pipe.csv")
    read = []
    reader = threading.Thread(target=lambda: read.append(Path("pipe.csv").read_text()), daemon=True)
    reader.start()
    minigpt_command("score", abc_run, "--csv", "pipe.csv")
    reader.join(10)
    assert Path("pipe.csv").is_fifo()
    assert read[0].startswith("label,")
