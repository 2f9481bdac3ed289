"""Where a run starts from, and what a resume may and may not change."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from minigpt.limits import InputError
from minigpt.runs.checkpoint import KEY, read_checkpoint, write_checkpoint
from minigpt.runs.events import own_files
from minigpt.runs.folder import RunFolder
from minigpt.runs.older_formats import upgrade_config
from minigpt.support.display import show_argument
from minigpt.support.files import write_whole
from training.flags import read_config
from training.recipes import Flat, flatten
from training.trust import untrusted_settings

FIXED = (
    *(f"model.{name}" for name in ("block", "layers", "heads", "width", "context", "expansion", "optimizer")),
    *("seed_everything", "data.corpus_size", "data.steps_per_epoch", "trainer.accumulate_grad_batches"),
    *("data.vocabulary", "data.lines", "data.records", "init_from"),
)


@dataclass(frozen=True)
class Origin:
    folder: RunFolder | None = None
    """None stands for the next free folder under runs/."""
    in_place: bool = False
    """Whether the folder may hold a run already."""
    file: Path | None = None
    checkpoint: dict[str, Any] | None = None
    """What was in `file`."""
    stored: Flat = field(default_factory=dict)
    """The settings that the run last had."""
    config_text: bytes = b""

    @property
    def step(self) -> int:
        return int(self.checkpoint["global_step"]) if self.checkpoint else 0


def find_origin(given: Flat) -> Origin:
    run_dir, resume, file = (given.get(flag) for flag in ("run_dir", "resume", "ckpt_path"))
    if "" in (run_dir, resume, file):
        raise InputError("--run_dir, --resume and --ckpt_path cannot be empty. Give a path, or leave the flag out.")
    folder = RunFolder(run_dir) if run_dir else None
    if resume and file:
        raise InputError("--resume and --ckpt_path both say where to go on from. Give one of them.")
    if resume == "auto":
        if not folder:
            raise InputError("--resume auto needs to know which folder to look in. Add --run_dir DIR.")
        return _in_place(folder) if folder.holds_run() else Origin(folder)
    if resume and not Path(resume).is_file():
        if folder and folder.path.resolve() != Path(resume).resolve():
            raise InputError(
                "--resume goes on in the run's own folder. Leave out --run_dir, or branch off with --ckpt_path."
            )
        if not RunFolder(resume).holds_run():
            raise FileNotFoundError(
                f"There is no run at {resume}. To start one there, use --run_dir instead of --resume."
            )
        return _in_place(RunFolder(resume))
    if file := file or resume:
        checkpoint, home = _read_resumable(file), RunFolder(Path(file).parent.parent)
        newest = home.newest_checkpoint() if home.wrote(checkpoint[KEY].get("logs", {})) else None
        if newest and newest.samefile(file) and (not folder or folder.path.resolve() == home.path.resolve()):
            return _in_place(home)
        return Origin(folder, False, Path(file), checkpoint, flatten(checkpoint[KEY]["config"]))
    return Origin(folder)


def _read_resumable(file: str | Path) -> dict[str, Any]:
    checkpoint = read_checkpoint(file)
    if not checkpoint[KEY]["config"]:
        raise InputError(f"{file} was saved by a Trainer of your own. Resume it there, with fit(ckpt_path=...).")
    return checkpoint


def _in_place(folder: RunFolder) -> Origin:
    newest = folder.newest_checkpoint()
    checkpoint = _read_resumable(newest) if newest else None
    logs = checkpoint[KEY].get("logs", {}) if checkpoint else {}
    alone = checkpoint and not folder.config.exists() and not folder.samples.exists()
    if not (alone or folder.has_our_config() or folder.wrote(logs)):
        raise InputError(f"{folder.path} holds files that are not a MiniGPT Lab run. Choose another folder.")
    if not checkpoint and not folder.unsaved.exists() and folder.has_logged_training():
        raise FileNotFoundError(
            f"The checkpoints of {folder.path} are gone. Put them back, or repeat the run with --config."
        )
    if checkpoint and own_files(folder.path) and not folder.wrote(logs):
        raise InputError(f"{newest} is from another run than the logs beside it. Branch off with --ckpt_path.")
    if checkpoint and not folder.config.exists():
        return Origin(folder, True, newest, checkpoint, flatten(checkpoint[KEY]["config"]))
    return Origin(
        folder,
        True,
        newest,
        checkpoint,
        flatten(upgrade_config(read_config(folder.config))),
        folder.config.read_bytes(),
    )


def claim(folder: RunFolder, origin: Origin, config_text: str) -> None:
    """Sets a locked folder to the state that training starts from."""
    if origin.in_place:
        newest = folder.newest_checkpoint()
        if (read_checkpoint(newest)["global_step"] if newest else 0) != origin.step:
            raise OSError(f"Another process has just trained in {folder.path}. Give the command again.")
        folder.rewind(origin.checkpoint[KEY].get("logs", {}) if origin.checkpoint else {})
    elif folder.holds_run():
        cure = f"Go on with --resume {show_argument(folder.path)}, or choose another --run_dir."
        raise FileExistsError(f"{folder.path} already holds a run. {cure}")
    elif origin.checkpoint:  # a branch can be resumed at once, and has no logs yet
        write_checkpoint(origin.checkpoint | {KEY: origin.checkpoint[KEY] | {"logs": {}}}, folder.last)
    if not origin.checkpoint:
        folder.unsaved.touch()
    if config_text.encode() != origin.config_text:
        write_whole(folder.config, config_text.encode())


def as_flags(config: Flat) -> str:
    def spell(value: Any) -> str:
        return (
            value
            if isinstance(value, str)
            else yaml.safe_dump(value, default_flow_style=True, sort_keys=False, width=10**6).strip()
        )

    return " ".join(f"--{key} {show_argument(spell(value))}" for key, value in config.items())


def restorable(stored: Flat, given: Flat, known: Flat) -> Flat:
    """A run may be someone else's, so code that it names is only imported if the user names it too."""
    if unknown := stored.keys() - known.keys():
        raise InputError(
            f"The run has the setting {min(map(str, unknown))!r}, which this version lacks. Upgrade MiniGPT Lab."
        )
    if unasked := {key: value for key, value in untrusted_settings(stored).items() if key not in given}:
        raise InputError(
            "This run names code or an outside place, which a resume never uses unasked. If you trust it, add:\n"
            + as_flags(unasked)
        )
    ignored = ("config", "run_dir", "resume", "ckpt_path", *untrusted_settings(stored))
    return {key: value for key, value in stored.items() if key not in ignored}


def refuse_changes(checkpoint: dict[str, Any], config: Flat, stock: Flat) -> None:
    before = stock | flatten(checkpoint[KEY]["config"])
    for key in FIXED:
        if config[key] != before.get(key):
            raise InputError(
                f"--{key} is {before.get(key)} in this run, and a resume cannot change it to {config[key]}. "
                "Leave it as it is, or start a new run."
            )
