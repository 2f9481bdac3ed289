"""From the user's files to documents: plain text, the records of .jsonl, and .gz of either."""

import gzip
import json
import os
import re
import zlib
from pathlib import Path

import webencodings

from minigpt import limits
from minigpt.corpora.tokenizer import normalise

PLAIN = (".txt", ".md")
_TABLE = "Save the column to learn as a .txt file with a row on each line, or as .jsonl."
_DOCUMENT = "Save it as plain text (.txt) from the program that made it"
UNREAD = {
    **dict.fromkeys((".csv", ".tsv", ".xlsx", ".xls", ".parquet"), f"is a table. {_TABLE}"),
    **dict.fromkeys((".docx", ".doc", ".odt", ".rtf", ".epub"), f"is a formatted document. {_DOCUMENT}."),
    ".pdf": f"is a formatted document. {_DOCUMENT}, or convert it with pdftotext.",
    ".zip": "is an archive. Unpack it, and give the folder.",
    ".json": "would teach JSON's syntax. Save it as .jsonl, with one record on each line.",
}


def read_files(path: Path, encoding: str, field: str, format: int) -> list[list[str]]:
    """Each file's documents. Runs of format 1 read every file as plain text, and followed no links."""
    if webencodings.lookup(encoding) is None:
        raise ValueError(
            f"Unknown --data.encoding {encoding!r}. Try utf-8, cp1252, cp1254 (Turkish) or windows-949 (Korean)."
        )
    if not path.exists():
        raise FileNotFoundError(f"There is no text file or folder at {path}. Give its path with --text.")
    files = text_files(path, format)
    room = limits.MOST["bytes of text"]
    limits.check("bytes of text", sum(file.stat().st_size for file in files), least=0)
    found = []
    for file in files:
        kind = _kind(file) if format > 1 else ".txt"
        if kind in UNREAD:
            raise ValueError(f"{file} {UNREAD[kind]}")
        data = _unpacked(file, room) if format > 1 and file.suffix.lower() == ".gz" else file.read_bytes()
        room -= len(data)
        text = _decoded(data, file, encoding)
        found.append(_records(text, file, field) if kind == ".jsonl" else [normalise(text)])
    return found


def text_files(path: Path, format: int = 2) -> list[Path]:
    """In the order of their names, without hidden ones. A folder that is linked twice is read once."""
    if not path.is_dir():
        return [path]
    files, seen = [], {path.resolve()}
    for parent, children, names in os.walk(path, followlinks=True, onerror=_raise):
        folders = sorted((Path(parent, name) for name in children if name[0] != "."), key=lambda f: (f.is_symlink(), f))
        children.clear()
        for folder in folders:
            if folder.resolve() not in seen and (format > 1 or not folder.is_symlink()):
                seen.add(folder.resolve())
                children.append(folder.name)
        files += [Path(parent, name) for name in names if name[0] != "."]
    if format == 1:
        readable = [file for file in files if file.suffix.lower() in PLAIN and file.is_file()]
    else:
        readable = [file for file in files if _kind(file) in (*PLAIN, ".jsonl")]
    if not readable:
        hints = (f" {file.name} {UNREAD[_kind(file)]}" for file in files if _kind(file) in UNREAD)
        raise ValueError(
            f"{path} holds no .txt, .md or .jsonl file.{next(hints, ' Give a folder that does, or a file.')}"
        )
    return sorted(readable, key=Path.as_posix)


def _kind(file: Path) -> str:
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix
    return ".jsonl" if suffix == ".ndjson" else suffix


def _unpacked(file: Path, room: int) -> bytes:
    parts, most = [], limits.MOST["bytes of text"]
    try:
        with gzip.open(file) as stream:
            while part := stream.read(2**24):
                parts.append(part)
                room -= len(part)
                limits.check("bytes of text", most - room, least=0)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise ValueError(f"{file} is damaged, or is not a gzip file. Fetch it again, or unpack it yourself.") from None
    return b"".join(parts)


def _decoded(data: bytes, file: Path, encoding: str) -> str:
    try:
        text, _ = webencodings.decode(data, encoding, errors="strict")
    except UnicodeDecodeError:
        raise ValueError(
            f"{file} is not {encoding} text. If it is not a binary file, name its encoding, "
            "as in --data.encoding cp1254 (Turkish) or windows-949 (Korean)."
        ) from None
    if "\0" in text:
        raise ValueError(
            f"{file} is a binary file, not text. If it is UTF-16 with no BOM, add --data.encoding utf-16le."
        )
    return str(text)


def _records(text: str, file: Path, field: str) -> list[str]:
    documents = []
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", "too large")
            raise ValueError(
                f"{file}, line {number}: not valid JSON ({problem}). Each line must be one record."
            ) from None
        if not isinstance(record, dict) or not isinstance(record.get(field), str):
            keys = (
                [key for key, value in record.items() if isinstance(value, str)][:10]
                if isinstance(record, dict)
                else []
            )
            cure = (
                f"Name another with --data.field: {', '.join(keys)}." if keys else f'Write it as {{"{field}": "..."}}.'
            )
            raise ValueError(f"{file}, line {number}: this record has no text under {field!r}. {cure}")
        if re.search("[\0\ud800-\udfff]", record[field]):
            raise ValueError(
                f"{file}, line {number}: the text holds a NUL or half a character. Mend or drop the record."
            )
        documents.append(normalise(record[field]))
    return documents


def _raise(error: OSError) -> None:
    raise error
