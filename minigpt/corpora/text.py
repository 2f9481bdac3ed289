"""The user's own text, as tokens. The last 10% is held out."""

import hashlib
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import webencodings
from numpy.typing import NDArray

from minigpt import limits
from minigpt.corpora.copying import CopyFinder
from minigpt.corpora.tokenizer import Vocabulary, normalise
from minigpt.corpora.windows import Validation

SUFFIXES = (".txt", ".md")
PIECE = 2**20  # characters converted at a time, so that no wide copy of the whole text exists


class Text:
    """A text file, or every .txt and .md file under a folder, in the order of their names."""

    usual_context = 64

    def __init__(self, path: str | os.PathLike[str], encoding: str = "utf-8", links: bool = True) -> None:
        self.path, self.encoding, self.links = Path(os.path.abspath(path)), encoding, links
        self.name = self.path.name if self.path.is_dir() else self.path.stem
        text = _read(Path(path), encoding, links)
        if len(text) < 20:
            raise ValueError(f"{path} is {'too short' if text else 'empty'}. Give a text of a few pages or more.")
        self.tokenizer, self.tokens = _tokenize(text)
        self.train, self.held_out = np.split(self.tokens, [len(text) * 9 // 10])
        digest = hashlib.sha256("".join(self.tokenizer.tokens).encode())
        digest.update(self.tokens.data)
        self.sha256 = digest.hexdigest()
        # Samples start as a held-out line does, so that the prompt is no cue to recite.
        unseen = text[len(self.train) :][:2000]
        line = next((line for line in unseen.split("\n")[1:] if len(line.strip()) >= 12), unseen)
        self.prompt = line.lstrip()[:12] or unseen[:12]

    def validation(self, context: int) -> Validation:
        """The whole held-out part, in consecutive windows. The last is padded."""
        if len(self.train) < 2 * context + 1:
            raise ValueError(
                f"{self.path} is too short: {len(self.tokens):,} characters, for a context of {context}. "
                "Give a longer text, or a smaller --model.context."
            )
        ids = torch.from_numpy(self.held_out.astype(np.int32))
        parts = ids[:-1], ids[1:], torch.ones(len(ids) - 1, dtype=torch.bool)
        return Validation(*(F.pad(part, (0, -len(part) % context)).view(-1, context) for part in parts))

    @property
    def lead_in(self) -> str:
        return lead_in(self.tokenizer)

    def copied(self, samples: list[str]) -> list[list[tuple[int, int]]]:
        """The stretches of each sample that the training part has too."""
        marks = self._copies.copied(np.array([[self.tokenizer.ids[c] for c in sample] for sample in samples]))
        edges = [np.flatnonzero(np.diff(row, prepend=False, append=False)).tolist() for row in marks]
        return [list(zip(row[::2], row[1::2], strict=True)) for row in edges]

    @cached_property
    def _copies(self) -> CopyFinder:
        return CopyFinder(self.train)

    def record(self) -> dict[str, Any]:
        """Where the text is and what it held, as a checkpoint keeps it."""
        return {"path": str(self.path), "encoding": self.encoding, "links": self.links, "sha256": self.sha256}

    def __repr__(self) -> str:
        return f"Text({self.name!r}, characters={len(self.tokens)}, tokens={len(self.tokenizer)})"


def lead_in(tokenizer: Vocabulary) -> str:
    """What comes before a beginning: the end of a line or, in a text of one line, of a word."""
    return next((end for end in "\n " if end in tokenizer.tokens), tokenizer.tokens[0])


def text_files(folder: Path, links: bool = True) -> list[Path]:
    """All but hidden ones. A folder that is linked twice, or links to itself, is read once."""
    files, seen = [], {folder.resolve()}
    for parent, children, names in os.walk(folder, followlinks=links, onerror=_raise):
        shown = sorted((name for name in children if name[0] != "."), key=lambda n: (Path(parent, n).is_symlink(), n))
        children.clear()
        for name in shown:
            if (real := Path(parent, name).resolve()) not in seen and (links or not Path(parent, name).is_symlink()):
                seen.add(real)
                children.append(name)
        files += [Path(parent, name) for name in names if name[0] != "." and Path(name).suffix.lower() in SUFFIXES]
    return files if links else [file for file in files if file.is_file()]


def _raise(error: OSError) -> None:
    raise error


def _read(path: Path, encoding: str, links: bool) -> str:
    if webencodings.lookup(encoding) is None:
        raise ValueError(
            f"Unknown --data.encoding {encoding!r}. Try utf-8, cp1252, cp1254 (Turkish) or windows-949 (Korean)."
        )
    if path.is_dir():
        files = text_files(path, links)
        if not files:
            raise ValueError(f"{path} holds no .txt or .md file. Give a folder that does, or a single file.")
    elif path.is_file():
        files = [path]
    else:
        raise FileNotFoundError(f"There is no text file or folder at {path}. Give its path with --text.")
    limits.check("bytes of text", sum(file.stat().st_size for file in files), least=0)
    texts = [_decode(file, encoding) for file in sorted(files, key=Path.as_posix)]
    return "".join([text if text[-1:] in "\n" else text + "\n" for text in texts[:-1]] + texts[-1:])


def _decode(file: Path, encoding: str) -> str:
    try:
        text, _ = webencodings.decode(file.read_bytes(), encoding, errors="strict")
    except UnicodeDecodeError:
        raise ValueError(
            f"{file} is not {encoding} text. If it is not a binary file, name its encoding, "
            "as in --data.encoding cp1254 (Turkish) or windows-949 (Korean)."
        ) from None
    if "\0" in text:
        raise ValueError(
            f"{file} is a binary file, not text. If it is UTF-16 with no BOM, add --data.encoding utf-16le."
        )
    return normalise(text)


def _tokenize(text: str) -> tuple[Vocabulary, NDArray[np.unsignedinteger[Any]]]:
    def code_points(start: int) -> NDArray[np.uint32]:
        return np.frombuffer(text[start : start + PIECE].encode("utf-32-le"), dtype="<u4")

    starts = range(0, len(text), PIECE)
    present = np.zeros(0x110000, dtype=bool)
    for start in starts:
        present[code_points(start)] = True
    tokenizer = Vocabulary(map(chr, np.flatnonzero(present)))
    ids = np.zeros(len(present), dtype=np.min_scalar_type(len(tokenizer) - 1))
    ids[present] = np.arange(len(tokenizer))
    return tokenizer, np.concatenate([ids[code_points(start)] for start in starts])
