"""From what the user names to a `Run`."""

import os
from pathlib import Path

import torch

from minigpt.limits import InputError
from minigpt.runs.base import check_system
from minigpt.runs.checkpoint import KEY, read_checkpoint
from minigpt.runs.folder import RunFolder
from minigpt.runs.run import Run
from minigpt.runs.trained import TrainedRun


def load(path: str | os.PathLike[str], device: str = "cpu", chat: bool = False, system: str | None = None) -> Run:
    """Loads a checkpoint file, a run folder's best.ckpt, `hf:NAME`, or a folder that transformers saved.

    Only `hf:NAME` goes to the network. With `chat`, a prompt is a user's turn in the model's chat template,
    after the `system` prompt if there is one.
    """
    check_system(system, chat)
    run: Run
    if is_pretrained(path):
        from minigpt.runs.pretrained import open_pretrained

        run = open_pretrained(os.fspath(path), chat)
    elif not os.path.exists(path):
        raise FileNotFoundError(
            f"There is no checkpoint at {path}. Give a run folder, such as runs/abc, a .ckpt file, or hf:OWNER/MODEL."
        )
    elif chat:
        raise InputError(f"{path} has no chat template. Leave out --chat, which is for pretrained models.")
    else:
        run = load_trained(path)
    run.system = system
    try:
        run.model.to(device)
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(f"The device {device!r} is not available here. Use cpu.") from None
    return run


def is_pretrained(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).startswith("hf:") or (
        Path(path, "config.json").is_file() and not RunFolder(path).holds_run()
    )


def checkpoint_in(path: Path) -> Path:
    """A run's best or, where Lightning's own callback has named them, its newest."""
    folder = RunFolder(path)
    if checkpoint := folder.best_checkpoint() or max(
        folder.checkpoints.glob("*.ckpt"), key=os.path.getmtime, default=None
    ):
        return checkpoint
    cure = "Let it train for an epoch first." if folder.holds_run() else "Give a run folder, such as runs/abc."
    raise FileNotFoundError(f"{path} holds no checkpoint. {cure}")


def load_trained(path: str | os.PathLike[str]) -> TrainedRun:
    file = Path(path)
    if is_pretrained(path):
        raise InputError(
            f"{path} is a pretrained model, and this needs a run that minigpt-train wrote, such as runs/book."
        )
    file = checkpoint_in(file) if file.is_dir() else file
    checkpoint = read_checkpoint(file)
    if checkpoint[KEY]["tokens"] is None:
        raise InputError(
            f"{file} trained on data of your own, so it has no tokens. Use GPTModule.load_from_checkpoint."
        )
    try:
        return TrainedRun(file, checkpoint)
    except (KeyError, TypeError, RuntimeError, AttributeError):
        raise InputError(f"{file} is damaged: its parts do not fit together. Use another checkpoint.") from None
