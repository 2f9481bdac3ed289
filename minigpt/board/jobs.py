"""Slow work that goes on in the background, while the page asks how far it has come."""

import secrets
import time
from collections.abc import Iterator
from concurrent.futures import wait
from typing import Any

from minigpt import limits
from minigpt.board.turns import Lane
from minigpt.limits import InputError

AT_ONCE = 4  # the other jobs wait
SECONDS_PER_REPORT = 0.1
SECONDS_OF_SILENCE = 30  # after this, the page is taken to be closed


class Job:
    """Goes through `steps`, each of which is the whole result so far."""

    def __init__(self, steps: Iterator[Any], lane: Lane) -> None:
        self.result: Any = None
        self.is_stopped = False
        self.asked_at = time.monotonic()
        self.future = lane.submit(lambda: self._follow(steps), self.is_wanted)

    def _follow(self, steps: Iterator[Any]) -> None:
        for result in steps:
            self.result = result

    def is_wanted(self) -> bool:
        if time.monotonic() - self.asked_at > SECONDS_OF_SILENCE:
            self.is_stopped = True
        return not self.is_stopped


class Jobs:
    def __init__(self) -> None:
        self._lane = Lane(AT_ONCE, is_slow=True)
        self._jobs: dict[str, Job] = {}

    def start(self, steps: Iterator[Any]) -> dict[str, Any]:
        for name, job in list(self._jobs.items()):
            if not job.is_wanted():
                self._jobs.pop(name, None)
        limits.check("jobs in the tab", len(self._jobs) + 1)
        name = secrets.token_hex(8)
        self._jobs[name] = Job(steps, self._lane)
        return {"job": name}

    def progress(self, asked: dict[str, Any]) -> dict[str, Any]:
        """Waits a moment, and returns the result so far. If the job failed, this raises its error."""
        job = self._jobs.get(asked["job"])
        if job:
            job.asked_at = time.monotonic()
            wait([job.future], SECONDS_PER_REPORT)
        if not job or job.is_stopped:
            raise InputError("The writing has stopped. Press the button again.")
        is_done = job.future.done()
        if is_done:
            self._jobs.pop(asked["job"], None)
            job.future.result()
        return {"result": job.result, "done": is_done}

    def stop(self, asked: dict[str, Any]) -> dict[str, Any]:
        if job := self._jobs.pop(asked["job"], None):
            job.is_stopped = True
        return {}
