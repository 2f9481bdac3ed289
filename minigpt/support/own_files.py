"""Recognises what MiniGPT Lab itself wrote, so that no command reads it as text or writes over it."""

from pathlib import Path

CONFIG_HEADER = "MiniGPT Lab run."  # how a run's config.yaml starts


def is_run_config(file: Path) -> bool:
    return CONFIG_HEADER.encode() in _head(file)


def is_samples_log(file: Path) -> bool:
    """Returns whether the file is a run's samples.jsonl, and not a user's own file of that name."""
    if file.name != "samples.jsonl":
        return False
    head = _head(file)
    starts_like_ours = head.startswith(b'{"epoch": ') and b', "sampler": ' in head
    return starts_like_ours or is_run_config(file.with_name("config.yaml"))


def is_run_folder(folder: Path) -> bool:
    return is_run_config(folder / "config.yaml") or is_samples_log(folder / "samples.jsonl")


def is_export(folder: Path) -> bool:
    return (folder / "config.json").is_file() and (folder / "model.safetensors").is_file()


def _head(file: Path) -> bytes:
    if not file.is_file():
        return b""
    with open(file, "rb") as stream:
        return stream.read(200)
