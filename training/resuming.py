"""This module finds where a run starts from, and decides what a resume may change."""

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

FIXED_ON_RESUME = (
    *(f"model.{name}" for name in ("block", "layers", "heads", "width", "context", "expansion", "optimizer")),
    *("seed_everything", "data.corpus_size", "data.steps_per_epoch", "trainer.accumulate_grad_batches"),
    *("data.vocabulary", "data.lines", "data.records", "init_from"),
)


@dataclass(frozen=True)
class Origin:
    """An origin says which folder a run trains in, and which checkpoint it starts from."""

    folder: RunFolder | None = None
    """None stands for the next free folder under runs/."""
    in_place: bool = False
    """This is true if the folder may hold a run already."""
    file: Path | None = None
    checkpoint: dict[str, Any] | None = None
    """This is what `file` held."""
    stored: Flat = field(default_factory=dict)
    """These are the settings that the run last had."""
    config_text: bytes = b""

    @property
    def step(self) -> int:
        return int(self.checkpoint["global_step"]) if self.checkpoint else 0


def find_origin(given: Flat) -> Origin:
    """Returns the origin that --run_dir, --resume and --ckpt_path describe."""
    run_dir = given.get("run_dir")
    resume = given.get("resume")
    ckpt_path = given.get("ckpt_path")
    if "" in (run_dir, resume, ckpt_path):
        raise InputError("--run_dir, --resume and --ckpt_path cannot be empty. Give a path, or leave the flag out.")
    folder = RunFolder(run_dir) if run_dir else None
    if resume and ckpt_path:
        raise InputError("--resume and --ckpt_path both say where to go on from. Give one of them.")
    if resume == "auto":
        if not folder:
            raise InputError("--resume auto needs to know which folder to look in. Add --run_dir DIR.")
        return _resume_in_place(folder) if folder.holds_run() else Origin(folder)
    if resume and not Path(resume).is_file():
        if folder and folder.path.resolve() != Path(resume).resolve():
            raise InputError(
                "--resume goes on in the run's own folder. Leave out --run_dir, or branch off with --ckpt_path."
            )
        if not RunFolder(resume).holds_run():
            raise FileNotFoundError(
                f"There is no run at {resume}. To start one there, use --run_dir instead of --resume."
            )
        return _resume_in_place(RunFolder(resume))
    if file := ckpt_path or resume:
        return _start_from_file(file, folder)
    return Origin(folder)


def _start_from_file(file: str, folder: RunFolder | None) -> Origin:
    """Returns the checkpoint's own run if the file is the newest there, and otherwise a branch into `folder`."""
    checkpoint = _read_resumable(file)
    home = RunFolder(Path(file).parent.parent)
    newest = home.newest_checkpoint() if home.wrote(checkpoint[KEY].get("logs", {})) else None
    stays_home = not folder or folder.path.resolve() == home.path.resolve()
    if newest and newest.samefile(file) and stays_home:
        return _resume_in_place(home)
    return Origin(folder, file=Path(file), checkpoint=checkpoint, stored=flatten(checkpoint[KEY]["config"]))


def _read_resumable(file: str | Path) -> dict[str, Any]:
    checkpoint = read_checkpoint(file)
    if not checkpoint[KEY]["config"]:
        raise InputError(f"{file} was saved by a Trainer of your own. Resume it there, with fit(ckpt_path=...).")
    return checkpoint


def _resume_in_place(folder: RunFolder) -> Origin:
    """Returns the origin for going on in a run's own folder, whose files must all be from that run."""
    newest = folder.newest_checkpoint()
    checkpoint = _read_resumable(newest) if newest else None
    logs = checkpoint[KEY].get("logs", {}) if checkpoint else {}
    is_checkpoint_alone = checkpoint and not folder.config.exists() and not folder.samples.exists()
    if not (is_checkpoint_alone or folder.has_our_config() or folder.wrote(logs)):
        raise InputError(f"{folder.path} holds files that are not a MiniGPT Lab run. Choose another folder.")
    if not checkpoint and not folder.unsaved.exists() and folder.has_logged_training():
        raise FileNotFoundError(
            f"The checkpoints of {folder.path} are gone. Put them back, or repeat the run with --config."
        )
    if checkpoint and own_files(folder.path) and not folder.wrote(logs):
        raise InputError(f"{newest} is from another run than the logs beside it. Branch off with --ckpt_path.")
    if checkpoint and not folder.config.exists():
        config = checkpoint[KEY]["config"]
        config_text = b""
    else:
        config = upgrade_config(read_config(folder.config))
        config_text = folder.config.read_bytes()
    stored = flatten(config)
    return Origin(folder, in_place=True, file=newest, checkpoint=checkpoint, stored=stored, config_text=config_text)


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
    """Returns settings as flags that can be pasted into a shell."""

    def spell(value: Any) -> str:
        if isinstance(value, str):
            return value
        return yaml.safe_dump(value, default_flow_style=True, sort_keys=False, width=10**6).strip()

    return " ".join(f"--{key} {show_argument(spell(value))}" for key, value in config.items())


def restorable_settings(stored: Flat, given: Flat, known: Flat) -> Flat:
    """Returns the stored settings that a resume takes over.

    A run may be someone else's, so code that it names is only imported if the user names it too.
    """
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
    """Raises an InputError if `config` changes a setting that is fixed for the life of a run."""
    before = stock | flatten(checkpoint[KEY]["config"])
    for key in FIXED_ON_RESUME:
        if config[key] != before.get(key):
            raise InputError(
                f"--{key} is {before.get(key)} in this run, and a resume cannot change it to {config[key]}. "
                "Leave it as it is, or start a new run."
            )
