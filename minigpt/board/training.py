"""The Training view's routes. The page polls for a run's news, and asks for one epoch's cards at a time."""

import base64
import copy
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from minigpt import limits
from minigpt.board.cards import cards_of, record_from_samples
from minigpt.board.catalog import Catalog
from minigpt.board.history import SAMPLES, History
from minigpt.board.tail import version_of
from minigpt.limits import InputError
from minigpt.scores.names import BETTER, MEANINGS, OF_TEXTS, OF_THE_MODEL, TEXTS_PER_EPOCH

if TYPE_CHECKING:
    from minigpt.corpora.language import Language

RUNS_IN_MEMORY = 16


def routes(catalog: Catalog) -> dict[str, Callable[[dict[str, Any]], Any]]:
    view = TrainingView(catalog)
    return {
        "/sources": lambda asked: {"runs": catalog.runs(), "models": catalog.models},
        "/training": lambda asked: view.news(asked["run"], asked.get("history"), asked.get("known", 0)),
        "/epoch": lambda asked: view.epoch(asked["run"], asked["step"]),
    }


class TrainingView:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.histories: dict[str, History] = {}
        self.lock = threading.Lock()  # each request has its own thread

    def news(self, run: str, history_id: str | None = None, known: int = 0) -> dict[str, Any]:
        """Returns the epochs and points after the `known` ones. If the page has another history, it gets them all."""
        with self.lock:
            history = self._history(run)
            answer = {"history": history.id, "planned": history.planned_epochs, "warnings": history.warnings()}
            if history_id == history.id:
                return answer | {"news": history.news[known:]}
            return answer | {"news": history.news[:], "scores": _about_scores()}

    def epoch(self, run: str, step: int) -> dict[str, Any]:
        """Returns the cards of the epoch that ended at this step."""
        with self.lock:
            history = self._history(run)
            if step in history.records:
                return cards_of(history.records[step])
            if step not in history.samples:
                raise InputError(f"The run {run!r} has no epoch at step {step} now.")
            samples = copy.deepcopy(history.samples[step])
            picture = history.picture(step)
        record = record_from_samples(samples, self._language(run))  # this loads PyTorch, so it is outside the lock
        address = picture and "data:image/png;base64," + base64.b64encode(picture).decode()
        return cards_of(record) | {"picture": address}

    def _history(self, run: str) -> History:
        """Returns the run's history, brought up to date."""
        folder = self.catalog.run(run)
        logs = [*folder.glob(SAMPLES), *sorted(folder.glob("events.out.tfevents.*"))]
        size = sum(self.catalog.inside(file).stat().st_size for file in logs)
        limits.check("bytes of logs in the tab", size, least=0)

        history = self.histories.pop(run, None)
        if history is None or not history.is_intact():
            history = History()
        history.update(logs)
        if (config := folder / "config.yaml").is_file():
            history.read_plan(self.catalog.inside(config))

        self.histories[run] = history
        if len(self.histories) > RUNS_IN_MEMORY:
            del self.histories[next(iter(self.histories))]  # the one that was asked for longest ago
        return history

    def _language(self, run: str) -> "Language | None":
        from minigpt.runs.loading import checkpoint_in

        try:
            checkpoint = self.catalog.inside(checkpoint_in(self.catalog.run(run)))
            return _language_in(checkpoint, version_of(checkpoint))
        except (ValueError, OSError):
            return None


@lru_cache(4)
def _language_in(checkpoint: Path, version: tuple[int, int]) -> "Language | None":
    from minigpt.runs.loading import load_trained

    return load_trained(checkpoint).language


def _about_scores() -> list[dict[str, str]]:
    """Returns each chart's caption."""
    estimated = f"Estimated from at most {TEXTS_PER_EPOCH} texts."
    return [
        {"name": name, "meaning": meaning, "better": BETTER[name], "source": estimated if name in OF_TEXTS else ""}
        for name, meaning in (MEANINGS | OF_THE_MODEL).items()
    ]
