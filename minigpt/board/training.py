"""The Training view's data, from a run's event files."""

import base64
import itertools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event

from minigpt import limits
from minigpt.board.catalog import Catalog
from minigpt.limits import InputError
from minigpt.runs.events import TAB, records
from minigpt.scores.names import MEANINGS
from minigpt.support.display import show_text

OF_THE_MODEL = {"val/loss": "the model's loss on held-out text, in nats a character"}


def routes(catalog: Catalog) -> dict[str, Callable[[dict[str, Any]], Any]]:
    return {
        "/sources": lambda asked: {"runs": catalog.runs(), "models": catalog.models},
        "/training": lambda asked: epochs(catalog, asked["run"], asked.get("version")),
        "/picture": lambda asked: picture(catalog, asked["run"], asked["step"]),
    }


def epochs(catalog: Catalog, run: str, known: object = None) -> dict[str, Any]:
    """Every epoch's samples and bars, and a chart for each score. If `known` is still the version, only that."""
    logs = _logs(catalog, run)
    version = " ".join(f"{file.stat().st_size}:{file.stat().st_mtime_ns}" for file in logs)
    if version == known:
        return {"version": version}
    by_step, curves = {}, defaultdict[str, dict[str, dict[int, float]]](lambda: defaultdict(dict))
    for step, value in _values(logs):
        score, _, label = value.tag.partition("/")
        if value.tag == TAB:
            by_step[step] = json.loads(value.tensor.string_val[0])
        elif math.isfinite(value.simple_value) and (score in MEANINGS or value.tag in OF_THE_MODEL):
            (curves[score][label] if score in MEANINGS else curves[value.tag]["model"])[step] = value.simple_value
    if 0 not in by_step:
        by_step = _from_samples(catalog, run) | by_step
    charts = [
        {
            "name": name,
            "meaning": meaning,
            "curves": {label: sorted(points.items()) for label, points in curves[name].items()},
        }
        for name, meaning in (MEANINGS | OF_THE_MODEL).items()
        if name in curves
    ]
    return {
        "version": version,
        "epochs": [_for_the_page(by_step[step], step) for step in sorted(by_step)],
        "charts": charts,
    }


def picture(catalog: Catalog, run: str, step: int) -> str | None:
    """The bars that a run of format 1 logged, which it has only as an image."""
    images = [value.image for at, value in _values(_logs(catalog, run)) if (at, value.tag) == (step, "next_token")]
    return "data:image/png;base64," + base64.b64encode(images[-1].encoded_image_string).decode() if images else None


def _logs(catalog: Catalog, run: str) -> list[Path]:
    files = [catalog.inside(file) for file in sorted(catalog.run(run).glob("events.out.tfevents.*"))]
    limits.check("bytes of logs in the tab", sum(file.stat().st_size for file in files), least=0)
    return files


def _values(logs: list[Path]) -> Iterator[tuple[int, Any]]:
    for file in logs:
        for _, data in records(file.read_bytes()):
            try:
                event = Event.FromString(data)
            except DecodeError:
                raise InputError(f"{file} is damaged. The playground may still work on this run.") from None
            yield from ((event.step, value) for value in event.summary.value)


def _from_samples(catalog: Catalog, run: str) -> dict[int, Any]:
    """Epochs that left nothing for the tab. A language can still mark their samples."""
    from minigpt.decoding.prompt import Prompt
    from minigpt.runs.loading import checkpoint_in, load_trained
    from minigpt.scores.inspection import inspect_samples

    file, language = catalog.run(run) / "samples.jsonl", None
    if not file.is_file():
        return {}
    limits.check("bytes of logs in the tab", catalog.inside(file).stat().st_size, least=0)
    with suppress(ValueError, OSError):
        language = load_trained(catalog.inside(checkpoint_in(file.parent))).language
    grouped: dict[tuple[int, int, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for number, line in enumerate(file.read_bytes().split(b"\n")[:-1], 1):  # the last may be half written
        try:
            sample = json.loads(line)
            grouped[sample["step"], sample["epoch"], sample["prompt"]][sample["sampler"]].append(sample["text"])
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{file} is damaged at line {number}. The playground may still work on this run."
            ) from None
    epochs = {}
    for (step, epoch, prompt), texts in grouped.items():
        shown = [row[:8] for row in texts.values()]
        marks: list[list[Any]] = [[[] for _ in row] for row in shown]
        if language:
            given = Prompt(language.tokenizer.encode(prompt or language.lead_in), language.tokenizer)
            marks = [each.marks for each in inspect_samples(shown, language, given)]
        settings = [
            {"label": label, "texts": row, "marks": marked}
            for label, row, marked in zip(texts, shown, marks, strict=True)
        ]
        epochs[step] = {
            "epoch": epoch,
            "prompt": prompt,
            "marks": "impossible" if language else None,
            "samplers": settings,
        }
    return epochs


def _for_the_page(epoch: dict[str, Any], step: int) -> dict[str, Any]:
    """Each sample as stretches (text, whether it is marked), since JavaScript counts characters differently."""
    if "settings" in epoch:  # as format 2 called them
        epoch["samplers"] = epoch.pop("settings")
    for setting in epoch["samplers"]:
        setting["samples"] = []
        for text, marks in zip(setting.pop("texts"), setting.pop("marks"), strict=True):
            cuts = [0, *(place for mark in marks for place in mark), len(text)]
            parts = [(show_text(text[a:b]), bool(i % 2)) for i, (a, b) in enumerate(itertools.pairwise(cuts)) if b > a]
            setting["samples"].append(parts)
    return epoch | {"step": step, "prompt": show_text(epoch["prompt"])}
