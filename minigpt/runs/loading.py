"""From what the user names to a `Run`."""

import os
from pathlib import Path

from minigpt.runs.checkpoint import KEY, read_checkpoint
from minigpt.runs.folder import RunFolder
from minigpt.runs.trained import TrainedRun


def load(path: str | os.PathLike[str], device: str = "cpu") -> TrainedRun:
    """Loads a checkpoint file, or a run folder's best.ckpt."""
    run = load_trained(path)
    try:
        run.model.to(device)
    except (RuntimeError, AssertionError, ImportError):
        raise ValueError(f"The device {device!r} is not available here. Use cpu.") from None
    return run


def load_trained(path: str | os.PathLike[str]) -> TrainedRun:
    file = Path(path)
    if file.is_dir():
        folder = RunFolder(file)
        if not (best := folder.best_checkpoint()):
            cure = "Let it train for an epoch first." if folder.holds_run() else "Give a run folder, such as runs/abc."
            raise FileNotFoundError(f"{file} holds no checkpoint. {cure}")
        file = best
    checkpoint = read_checkpoint(file)
    if checkpoint[KEY]["tokens"] is None:
        raise ValueError(
            f"{file} trained on data of your own, so it has no tokens. Use GPTModule.load_from_checkpoint."
        )
    try:
        return TrainedRun(file, checkpoint)
    except (KeyError, TypeError, RuntimeError, AttributeError):
        raise ValueError(f"{file} is damaged: its parts do not fit together. Use another checkpoint.") from None
