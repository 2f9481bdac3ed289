"""From the user's files to documents: plain text, the records of .jsonl, and .gz of either."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import webencodings

from minigpt import limits
from minigpt.corpora.listing import PLAIN, RECORDS, REFUSED, kind_of
from minigpt.corpora.tokenizer import normalise
from minigpt.limits import InputError
from minigpt.support.display import show_argument

NOT_TEXT = re.compile(r"[\d\W_]*|[\w-]*\d[\w-]*|\w+://\S*")  # a number or a date, an id, an address


class Contents(NamedTuple):
    """What one file holds. A plain file is one document, and a .jsonl file has a document per record."""

    documents: list[str]
    are_records: bool


@dataclass(frozen=True)
class Reader:
    encoding: str = "utf-8"
    field: str = "text"
    """The key under which a record holds its text."""
    flag_prefix: str = "--data."
    """How the command at hand spells these two settings, for the advice in an error."""

    def __post_init__(self) -> None:
        if webencodings.lookup(self.encoding) is None:
            raise InputError(
                f"Unknown {self.flag_prefix}encoding {self.encoding!r}. "
                "Try utf-8, cp1252, cp1254 (Turkish) or windows-949 (Korean)."
            )

    def read(self, files: Sequence[Path]) -> list[Contents]:
        for file in files:
            if kind_of(file) in REFUSED:
                raise InputError(f"{file} {REFUSED[kind_of(file)]}")
        return [
            Contents(self.records(text, file), True) if kind_of(file) in RECORDS else Contents([normalise(text)], False)
            for file, text in zip(files, self.texts(files), strict=True)
        ]

    def texts(self, files: Sequence[Path]) -> Iterator[str]:
        """Unpacks and decodes each file, within one limit for all of them."""
        limits.check("bytes of text", sum(file.stat().st_size for file in files), least=0)
        bytes_read = 0
        for file in files:
            data = _unpack(file, bytes_read) if file.suffix.lower() == ".gz" else file.read_bytes()
            bytes_read += len(data)
            yield self._decode(data, file)

    def records(self, text: str, file: Path) -> list[str]:
        documents = []
        for number, record in parse_lines(text, file):
            place = f"{file}, line {number}"
            if not isinstance(record, dict) or not isinstance(record.get(self.field), str):
                raise InputError(f"{place}: this record has no text under {self.field!r}. {self._advice(text, file)}")
            if re.search("[\0\ud800-\udfff]", record[self.field]):
                raise InputError(f"{place}: the text holds a NUL or half a character. Mend or drop the record.")
            documents.append(normalise(record[self.field]))
        return documents

    def _advice(self, text: str, file: Path) -> str:
        """Advises another field only if the first thousand records all hold a text under it."""
        records = [record if isinstance(record, dict) else {} for _, record in islice(parse_lines(text, file), 1000)]
        sizes = {}
        for key in records[0].keys() - {self.field}:
            values: list[Any] = [record.get(key) for record in records]
            if all(isinstance(value, str) for value in values):
                sizes[key] = sum(len(value) for value in values if not NOT_TEXT.fullmatch(value))
        if any(sizes.values()):
            longest = max(sizes, key=sizes.__getitem__)
            return f"To learn another key's text, add {self.flag_prefix}field {show_argument(longest)}"
        return f'Every line needs its whole text as one string, as in {{"{self.field}": "..."}}.'

    def _decode(self, data: bytes, file: Path) -> str:
        try:
            text = str(webencodings.decode(data, self.encoding, errors="strict")[0])
        except UnicodeDecodeError as error:
            if b"\0" in data:
                raise self._binary(file) from None
            line = data.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"{file} is not {self.encoding} text, from line {line}. Save it as UTF-8. Or, if every file is in one "
                f"other encoding, name that, as in {self.flag_prefix}encoding cp1254 (Turkish), "
                "cp1252 (Western Europe) or windows-949 (Korean)."
            ) from None
        if "\0" in text:
            raise self._binary(file)
        return text

    def _binary(self, file: Path) -> InputError:
        advice = "Give a plain text file."
        if kind_of(file) in (*PLAIN, *RECORDS) and not self.encoding.lower().startswith("utf-16"):
            advice = f"If it is UTF-16 with no BOM, add {self.flag_prefix}encoding utf-16le."
        return InputError(f"{file} is a binary file, not text. {advice}")


def _unpack(file: Path, bytes_read: int) -> bytes:
    parts = []
    try:
        with gzip.open(file) as stream:
            while part := stream.read(2**24):
                parts.append(part)
                bytes_read += len(part)
                limits.check("bytes of text", bytes_read, least=0)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{file} is damaged, or is not a gzip file. Fetch it again, or unpack it yourself.") from None
    return b"".join(parts)


def parse_lines(text: str, file: Path, **options: Any) -> Iterator[tuple[int, Any]]:
    """Yields the number and the JSON value of each line that is not blank."""
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if not line.strip():
            continue
        try:
            yield number, json.loads(line, **options)
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", "too large")
            raise InputError(
                f"{file}, line {number}: not valid JSON ({problem}). Each line must be one record."
            ) from None
