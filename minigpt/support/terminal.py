"""Prints tables and text in the terminal. Nothing that is printed is ever read as markup."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from minigpt.support.process import discard_output, is_closed_pipe


class Terminal(Console):
    def __init__(self, file: IO[str] | None = None) -> None:
        super().__init__(file=file, force_jupyter=False, markup=False, highlight=False, emoji=False)
        if not self.is_terminal:
            self.width = 10_000  # a file or a pipe has no right edge to wrap at

    def say(self, text: str = "", style: str | None = None) -> None:
        """Prints without wrapping, so that a command can be copied."""
        self.print(text, style=style, soft_wrap=True)

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[str | Text]], left: Sequence[int] = (0,)) -> None:
        """Prints a table. Its columns are right-aligned, except those whose indices are in `left`."""
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for i, header in enumerate(headers):
            table.add_column(header, justify="left" if i in left else "right", overflow="fold")
        for row in rows:
            table.add_row(*row)
        self.print(table)

    def print(self, *objects: Any, **options: Any) -> None:
        try:
            super().print(*objects, **options)
        except OSError as error:
            if not is_closed_pipe(error):
                raise
            self.on_broken_pipe()

    def on_broken_pipe(self) -> None:
        """Discards further output, so that training goes on after a reader such as `head` has seen enough."""
        self.quiet = True
        discard_output()


@contextmanager
def progress_bar(title: str, total: float = 1) -> Iterator[Callable[[float], None]]:
    """Yields a function that advances a progress bar. The bar appears after 0.3 s, if stderr is a terminal."""
    console = Console(stderr=True)
    start = time.monotonic()
    columns = (progress.TextColumn(title, markup=False), progress.BarColumn(), progress.TaskProgressColumn())
    bar = progress.Progress(
        *columns, progress.TimeRemainingColumn(), console=console, transient=True, redirect_stdout=False
    )
    task = bar.add_task("", total=total)

    def advance(amount: float) -> None:
        bar.advance(task, amount)
        if console.is_terminal and not bar.live.is_started and time.monotonic() - start > 0.3:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
