"""What a checkpoint holds beyond Lightning's own entries, and how one is read without running any code."""

import io
import os
import warnings
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from minigpt.folder import keep
from minigpt.language import Language
from minigpt.model import Shape
from minigpt.text import Text

FORMAT = 1
KEY = "minigpt"


def describe(shape: Shape, corpus: Language | Text, prompt: str, config: dict[str, Any]) -> dict[str, Any]:
    """The entry under KEY. It is plain values only, and enough to sample, score and resume."""
    return {
        "format": FORMAT,
        "shape": asdict(shape),
        "tokens": corpus.tokenizer.tokens,
        "prompt": prompt,
        "language": corpus.record() if isinstance(corpus, Language) else None,
        "text": corpus.record() if isinstance(corpus, Text) else None,
        "config": config,
    }


def identity(about: dict[str, Any]) -> object:
    """What makes two corpora the same, wherever their files are."""
    return about["language"]["rules"] if about["language"] else about["text"]["sha256"]


def write_checkpoint(checkpoint: dict[str, Any], path: str | os.PathLike[str]) -> None:
    torch.save(checkpoint, data := io.BytesIO())
    Path(path).parent.mkdir(exist_ok=True)
    keep(Path(path), data.getbuffer())


def read_checkpoint(path: str | os.PathLike[str]) -> dict[str, Any]:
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
            raise ValueError(
                f"{path} is damaged, or holds more than weights and plain values, so it was not loaded. "
                "Use another checkpoint of the run, such as best.ckpt or last.ckpt."
            ) from None
    about = checkpoint.get(KEY) if isinstance(checkpoint, dict) else None
    if isinstance(about, dict) and isinstance(about.get("format"), int) and about["format"] > FORMAT:
        raise ValueError(
            f"{path} has format {about['format']}, newer than this version's {FORMAT}. Upgrade MiniGPT Lab to open it."
        )
    if not isinstance(about, dict) or not about.keys() >= {
        "format",
        "shape",
        "tokens",
        "prompt",
        "language",
        "text",
        "config",
    }:
        raise ValueError(f"{path} is not a MiniGPT Lab checkpoint. Give one that minigpt-train wrote.")
    return dict(checkpoint)
