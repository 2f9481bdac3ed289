"""Defines what a checkpoint holds beyond Lightning's own entries, and reads one without running any code."""

import io
import os
import warnings
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from minigpt.corpora.language import Language
from minigpt.corpora.text import Text
from minigpt.corpora.tokenizer import Vocabulary
from minigpt.limits import InputError
from minigpt.models.gpt import Shape
from minigpt.runs.folder import keep
from minigpt.runs.older_formats import read_older_text, upgrade_checkpoint

FORMAT = 3
KEY = "minigpt"
REQUIRED_ENTRIES = {"format", "shape", "tokens", "prompt", "language", "text", "config"}


def about_model(shape: Shape, corpus: Language | Text | None) -> dict[str, Any]:
    """Returns the checkpoint's entry under KEY, in plain values. The training command and callbacks add to it."""
    return {
        "format": FORMAT,
        "shape": asdict(shape),
        "tokens": corpus.tokenizer.tokens if corpus else None,
        "merges": corpus.tokenizer.merges if corpus else None,
        "prompt": corpus.prompt if corpus else None,
        "language": corpus.record() if isinstance(corpus, Language) else None,
        "text": corpus.record() if isinstance(corpus, Text) else None,
        "config": None,
    }


def identity(about: dict[str, Any]) -> object:
    """Returns a value that is equal for two checkpoints of the same corpus, wherever its files are."""
    return about["language"]["rules"] if about["language"] else about["text"]["sha256"]


def write_checkpoint(checkpoint: dict[str, Any], path: str | os.PathLike[str]) -> None:
    data = io.BytesIO()
    torch.save(checkpoint, data)
    Path(path).parent.mkdir(exist_ok=True)
    keep(Path(path), data.getvalue())


def read_checkpoint(path: str | os.PathLike[str], of_minigpt: bool = True) -> dict[str, Any]:
    """Returns a checkpoint in the current format. Another project's is refused unless `of_minigpt` is False."""
    if not Path(path).is_file():
        raise FileNotFoundError(
            f"There is no checkpoint at {path}. Give a run folder, such as runs/abc, or a .ckpt file."
        )
    file = io.BytesIO(Path(path).read_bytes())  # closed at once, so that training can replace it
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            if zipfile.ZipFile(file).testzip():  # torch.load never looks at the checksums
                raise zipfile.BadZipFile
            file.seek(0)
            checkpoint = torch.load(file, map_location="cpu", weights_only=True)
        except Exception:  # torch raises whatever its parser trips over
            raise InputError(
                f"{path} is damaged, or holds more than weights and plain values, so it was not loaded. "
                "Use another checkpoint of the run, such as best.ckpt or last.ckpt."
            ) from None
    about = checkpoint.get(KEY) if isinstance(checkpoint, dict) else None
    if isinstance(about, dict) and isinstance(about.get("format"), int) and about["format"] > FORMAT:
        raise InputError(
            f"{path} has format {about['format']}, newer than this version's {FORMAT}. Upgrade MiniGPT Lab to open it."
        )
    if isinstance(about, dict) and about.keys() >= REQUIRED_ENTRIES:
        return upgrade_checkpoint(checkpoint, KEY)
    if of_minigpt:
        raise InputError(f"{path} is not a MiniGPT Lab checkpoint. Give one of a GPTModule.")
    return dict(checkpoint)


def tokenizer_of(about: dict[str, Any]) -> Vocabulary:
    return Vocabulary(about["tokens"], about["merges"])


def text_of(about: dict[str, Any], path: str | None = None, **changed: Any) -> Text:
    """Returns a run's text, read with the run's options and tokens. The caller must compare its hash."""
    record = about["text"]
    options = {key: record[key] for key in ("encoding", "field", "validation")} | changed
    options |= {"lines": record["layout"] == "list", "records": record["layout"] == "records"}
    if record["format"] < Text.format:
        return read_older_text(record, path or record["path"], vocabulary=tokenizer_of(about), **options)
    return Text(path or record["path"], vocabulary=tokenizer_of(about), **options)
