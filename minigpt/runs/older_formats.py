"""All that is particular to the released formats 1 and 2: their checkpoints, their configs, and how they read a text.

A stored run resumes on exactly the text that it started on, so these rules never change.
"""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from minigpt.corpora import splitting
from minigpt.corpora.listing import PLAIN, Listing, kind_of, list_files, walk
from minigpt.corpora.parts import Parts
from minigpt.corpora.text import USUAL_SAMPLE_LENGTH, Text
from minigpt.corpora.tokenizer import Vocabulary, normalise
from minigpt.interfaces import Framing
from minigpt.limits import InputError
from minigpt.support.own_files import is_export, is_samples_log
from minigpt.support.streams import Purpose, stream

FORMAT_2_RECORDS = (".jsonl", ".ndjson")


def upgrade_checkpoint(checkpoint: dict[str, Any], key: str) -> dict[str, Any]:
    """Returns a checkpoint of any released format as one of the current format. `key` is our entry in it."""
    about = checkpoint[key]
    if about["format"] == 1:
        config = about["config"]
        parameters = {"vocabulary": about["shape"]["vocabulary"], "seed": config["seed_everything"], **config["model"]}
        checkpoint = checkpoint | {"hyper_parameters": parameters}
        about = about | {
            "format": 2,
            "merges": [],
            "text": about["text"]
            and about["text"] | {"format": 1, "lines": False, "field": "text", "validation": None},
            "samplers": config["samplers"],
            "stopped_early": any(state.get("stopping_reason") for state in checkpoint["callbacks"].values()),
        }
    if about["format"] == 2:
        text = about["text"] and about["text"] | {
            "layout": "list" if about["text"]["lines"] else "prose",
            "lead_in": _lead_in(about["tokens"]),
            "sample_length": USUAL_SAMPLE_LENGTH,
        }
        weights = {name.replace(".mix.", ".projection."): weight for name, weight in checkpoint["state_dict"].items()}
        checkpoint = checkpoint | {"state_dict": weights}
        about = about | {"format": 3, "text": text, "config": about["config"] and upgrade_config(about["config"])}
    return checkpoint | {key: about}


def upgrade_config(config: dict[str, Any]) -> dict[str, Any]:
    """Returns a run's stored config with today's names, and with the settings that its format lacked."""
    data = dict(config.get("data") or {})
    if config.get("text") and "vocabulary" not in data:  # format 1 always read a text this way
        data |= {"vocabulary": "characters", "lines": False}
    if "split" in data:
        data["bpe_dropout"] = data.pop("split")
    return config | {"data": data}


def read_older_text(record: dict[str, Any], path: str, **reading: Any) -> Text:
    """Reads the text of a run of format 1 or 2. `record` is what its checkpoint says about the text.

    Those formats also read the runs and exports that were inside the folder when training began. Others may have been
    written there since. So this tries the oldest none, one, two and so on of their files, until the hash matches.
    """
    outputs = [
        file for file in _folder_files(Path(path), record["format"]) if is_samples_log(file) or is_export(file.parent)
    ]
    outputs.sort(key=os.path.getmtime)
    for count in range(len(outputs)):
        with suppress(InputError):  # it may be empty without them
            text = OlderText(record["format"], outputs[count:], path, **reading)
            if text.sha256 == record["sha256"]:
                return text
    return OlderText(record["format"], [], path, **reading)


class OlderText(Text):
    """A text as format 1 or 2 read it, but for the files that are left out."""

    def __init__(self, format: int, left_out: list[Path], path: str, **reading: Any) -> None:
        self.format, self.left_out = format, left_out
        if format == 1:
            self.most_validated = float("inf")
        super().__init__(path, **reading)

    def read_parts(self) -> Parts:
        files = self._files(self.source.path)
        held_out_files = self._files(self.source.validation) if self.source.validation else []
        listing = Listing(files + held_out_files, [])
        contents = self._read(files)
        train = [document for documents in contents for document in documents]
        held_out = [document for documents in self._read(held_out_files) for document in documents]
        if self.source.lines:
            items, held_out_items = (splitting.shuffled(splitting.lines_of(side)) for side in (train, held_out))
            if not self.source.validation:
                cut = max(1, min(len(items) // 10, 1000))
                items, held_out_items = items[cut:], items[:cut]
            return Parts("list", splitting.framed(items, "\n"), splitting.framed(held_out_items, "\n"), listing)
        if not self.source.validation:
            train, held_out = _split_prose([[splitting.joined(train)]] if self.format == 1 else contents)
        return Parts("prose", splitting.joined(train), splitting.joined(held_out), listing)

    def adapt(self, vocabulary: Vocabulary) -> Vocabulary:
        return vocabulary.extended(self.alphabet.tokens)

    @cached_property
    def framing(self) -> Framing:
        lead_in = _lead_in(self.tokenizer.tokens)
        return Framing(tuple(lead_in), lead_in[0] if self.is_list else None)

    def has_items_within(self, context: int) -> bool:
        return self.is_list

    @property
    def sample_length(self) -> int:
        return USUAL_SAMPLE_LENGTH

    def _files(self, path: Path) -> list[Path]:
        if not path.is_dir():
            return list_files(path).files
        return [file for file in _folder_files(path, self.format) if file not in self.left_out]

    def _read(self, files: list[Path]) -> list[list[str]]:
        reader = self.source.reader
        return [
            reader.records(text, file) if self.format == 2 and kind_of(file) in FORMAT_2_RECORDS else [normalise(text)]
            for file, text in zip(files, reader.texts(files), strict=True)
        ]


def _folder_files(path: Path, format: int) -> list[Path]:
    files = walk(path, follow_links=format == 2, enter_outputs=True) if path.is_dir() else []
    if format == 1:
        return [file for file in files if file.suffix.lower() in PLAIN and file.is_file()]
    return [file for file in files if kind_of(file) in (*PLAIN, *FORMAT_2_RECORDS)]


def _lead_in(tokens: list[str]) -> list[int]:
    return [next((tokens.index(end) for end in "\n " if end in tokens), 0)]


def _split_prose(files: list[list[str]]) -> tuple[list[str], list[str]]:
    """Holds out the last tenth of each document or, in a file of 20 records or more, a random tenth of those."""
    train: list[str] = []
    held_out: list[str] = []
    for documents in files:
        if len(documents) >= 20:
            chosen = set(stream(Purpose.HOLD_OUT).permutation(len(documents))[: len(documents) // 10].tolist())
            for number, document in enumerate(documents):
                (held_out if number in chosen else train).append(document)
        else:
            train += [document[: len(document) * 9 // 10] for document in documents]
            held_out += [document[len(document) * 9 // 10 :] for document in documents]
    return train, held_out
