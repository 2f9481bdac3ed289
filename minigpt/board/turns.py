"""Lets threads take turns with the models, so that a slider never waits for a whole sample.

Only one thread computes at a time. Slow work calls `pause` between its small steps, and quick work then goes first.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


class Stopped(Exception):
    """Ends slow work that nobody wants any more."""


class _Task(threading.local):
    """What the current thread is working on."""

    is_slow = False
    is_wanted: Callable[[], bool]


_task = _Task()
_line: list[int] = []  # the threads that want to compute. The first has the turn
_line_moved = threading.Condition()


class Lane:
    """A few threads for one kind of work. They are kept, because PyTorch starts helpers for each new thread."""

    def __init__(self, threads: int, is_slow: bool) -> None:
        self._pool = ThreadPoolExecutor(threads)
        self._is_slow = is_slow

    def submit(self, work: Callable[[], Result], is_wanted: Callable[[], bool] = lambda: True) -> Future[Result]:
        def in_turn() -> Result:
            _task.is_slow = self._is_slow
            _task.is_wanted = is_wanted
            _wait_for_turn()
            try:
                pause()  # the work may have been stopped while it waited
                return work()
            finally:
                _end_turn()

        return self._pool.submit(in_turn)


def pause() -> None:
    """In slow work, this lets the other threads compute, or raises `Stopped`. In quick work, it does nothing."""
    if not _task.is_slow:
        return
    if not _task.is_wanted():
        raise Stopped
    _end_turn()
    _wait_for_turn()


def _wait_for_turn() -> None:
    me = threading.get_ident()
    with _line_moved:
        _line.insert(len(_line) if _task.is_slow else 1, me)
        _line_moved.wait_for(lambda: _line[0] == me)


def _end_turn() -> None:
    with _line_moved:
        _line.pop(0)
        _line_moved.notify_all()
