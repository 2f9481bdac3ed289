"""What a run has logged so far. Each update reads only the bytes that are new."""

import json
import math
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event

from minigpt.board.tail import Tail, read_bytes, version_of
from minigpt.runs.events import RECORD_FOOTER, RECORD_HEADER, TAB, records
from minigpt.scores.names import MEANINGS, OF_TEXTS, OF_THE_MODEL, as_text

SAMPLES = "samples.jsonl"
MOST_SAMPLES = 8  # per sampler, of an epoch that only samples.jsonl has
WRITING_TIME = 5  # seconds for which a half-written event is taken to be on its way
LONGEST_CONFIG = 2**20  # bytes


class History:
    """All that has been read of one run's logs."""

    def __init__(self) -> None:
        self.id = uuid.uuid4().hex
        self.news: list[dict[str, Any]] = []
        """Each epoch and each point of a chart, in the order of reading. A page asks for those that it lacks."""
        self.records: dict[int, Any] = {}
        """What each epoch left for the tab, by its step."""
        self.samples: dict[int, Any] = {}
        """What samples.jsonl has of each epoch, by its step. A run of format 1 has no records, and only this."""
        self.pictures: dict[int, tuple[Path, int, int]] = {}
        """The file, offset and length of the event that holds each step's picture of the bars."""
        self.planned_epochs: int | None = None
        self._tails: dict[Path, Tail] = {}
        self._damaged: set[Path] = set()
        self._config_version: tuple[int, int] | None = None
        self._last_event_step = -1
        self._last_sample_step = -1

    def is_intact(self) -> bool:
        """Returns whether the files still hold all that was read. If not, the caller starts a new history."""
        return all(tail.is_intact() for tail in self._tails.values())

    def update(self, logs: list[Path]) -> None:
        """Reads what is new in these logs. They must list samples.jsonl first, because training writes it last."""
        for file in logs:
            tail = self._tails.setdefault(file, Tail(file))
            read = self._read_samples if file.name == SAMPLES else self._read_events
            read(tail)

    def read_plan(self, config: Path) -> None:
        """Finds how many epochs the run is meant to have. A resume may change that."""
        if version_of(config) == self._config_version:
            return
        self._config_version = version_of(config)
        try:
            planned = yaml.safe_load(read_bytes(config, 0, LONGEST_CONFIG))["trainer"]["max_epochs"]
        except (yaml.YAMLError, LookupError, TypeError):
            planned = None
        self.planned_epochs = planned if isinstance(planned, int) and planned > 0 else None

    def warnings(self) -> list[str]:
        """Returns a sentence for each sign that the view does not show the whole run."""
        problems = [f"{file.name} is damaged." for file in sorted(self._damaged)]
        for file, tail in self._tails.items():
            has_loose_end = tail.offset < tail.size and file not in self._damaged
            if has_loose_end and time.time() - file.stat().st_mtime > WRITING_TIME:
                problems.append(f"{file.name} is cut short.")
        if self._last_sample_step > self._last_event_step:
            problems.append(f"The event files are missing or cut short: {SAMPLES} goes on after them.")
        return [*problems, "Some epochs, bars or scores may be missing."] if problems else []

    def picture(self, step: int) -> bytes | None:
        """Returns the bars that this step logged as a PNG file."""
        if step not in self.pictures:
            return None
        event = Event.FromString(read_bytes(*self.pictures[step]))
        return bytes(event.summary.value[0].image.encoded_image_string)

    def _read_samples(self, tail: Tail) -> None:
        for line in tail.unused().split(b"\n")[:-1]:  # the last may be half written
            tail.use(line + b"\n")
            with self._skipping_damage(tail.file):
                self._add_sample(json.loads(line))

    def _read_events(self, tail: Tail) -> None:
        base = tail.offset
        data = tail.unused()
        for start, encoded in records(data):
            tail.use(data[start : start + RECORD_HEADER + len(encoded) + RECORD_FOOTER])
            with self._skipping_damage(tail.file):
                self._add_event(Event.FromString(encoded), (tail.file, base + start + RECORD_HEADER, len(encoded)))

    @contextmanager
    def _skipping_damage(self, file: Path) -> Iterator[None]:
        """A line or an event that cannot be read is noted, and those after it are still read."""
        try:
            yield
        except (DecodeError, ValueError, LookupError, TypeError, AttributeError, OverflowError):
            self._damaged.add(file)

    def _add_sample(self, sample: dict[str, Any]) -> None:
        step = int(sample["step"])
        if step not in self.samples:
            self._add_epoch(sample["epoch"], step)
            self.samples[step] = {"epoch": sample["epoch"], "prompt": sample["prompt"], "by": defaultdict(list)}
        own = self.samples[step]["by"][sample["sampler"]]
        if len(own) < MOST_SAMPLES:
            own.append(sample)
        self._last_sample_step = step

    def _add_event(self, event: Event, place: tuple[Path, int, int]) -> None:
        for value in event.summary.value:
            self._last_event_step = max(self._last_event_step, event.step)
            if value.tag == TAB:
                self._add_record(json.loads(value.tensor.string_val[0]), event.step)
            elif value.tag == "next_token":
                self.pictures[event.step] = place
            else:
                self._add_point(value.tag, value.simple_value, event.step)

    def _add_epoch(self, epoch: int, step: int) -> None:
        if step not in self.records and step not in self.samples:
            self.news.append({"epoch": int(epoch), "step": step})

    def _add_record(self, record: dict[str, Any], step: int) -> None:
        if "settings" in record:  # as format 2 called them
            record["samplers"] = record.pop("settings")
        self._add_epoch(record["epoch"], step)
        self.records[step] = record

    def _add_point(self, tag: str, value: float, step: int) -> None:
        score, label = (tag, "model") if tag in OF_THE_MODEL else tag.partition("/")[::2]
        if (score not in MEANINGS and score not in OF_THE_MODEL) or not math.isfinite(value):
            return
        row = {score: value} | self._error_of(score, label, step)
        error = row.get(f"{score}_se") or 0
        point = {"score": score, "label": label, "step": step, "value": value, "text": as_text(row, score)}
        self.news.append(point | {"low": max(0, value - error), "high": value + error})

    def _error_of(self, score: str, label: str, step: int) -> dict[str, Any]:
        """Returns a score's standard error by its name. Formats 1 and 2 kept none, so theirs is unknown."""
        name = f"{score}_se"
        for sampler in self.records.get(step, {}).get("samplers", []):
            if sampler["label"] == label and name in sampler.get("scores", {}):
                error = sampler["scores"][name]
                return {name: error if error is not None and math.isfinite(error) else None}
        return {name: None} if score in OF_TEXTS else {}
