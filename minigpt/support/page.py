"""Sentences and tables that show alike in a terminal and in a notebook."""

import html
import io
from collections.abc import Sequence
from itertools import zip_longest

from rich.cells import cell_len

from minigpt.support.terminal import Terminal

Column = tuple[str, Sequence[str]]  # a heading and its cells


class Page:
    def __init__(self) -> None:
        self.parts: list[tuple[str, bool] | list[Column]] = []

    def heading(self, text: str) -> None:
        self.parts.append((text, True))

    def say(self, text: str) -> None:
        self.parts.append((text, False))

    def table(self, columns: Sequence[Column]) -> None:
        """The first column names the rows."""
        self.parts.append(list(columns))

    def show(self, terminal: Terminal) -> None:
        for before, part in zip([None, *self.parts], self.parts, strict=False):
            if isinstance(part, list):
                for columns in _fitted(part, terminal.width):
                    terminal.say()
                    terminal.table([heading for heading, _ in columns], _rows(columns))
                continue
            if isinstance(before, list) or (before and part[1]):
                terminal.say()
            terminal.say(part[0], "bold" if part[1] else None)

    def html(self) -> str:
        def cells(tag: str, texts: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts) + "</tr>"

        blocks = []
        for part in self.parts:
            if isinstance(part, list):
                body = "".join(cells("td", row) for row in _rows(part))
                blocks.append(f"<table><thead>{cells('th', [heading for heading, _ in part])}</thead>{body}</table>")
            else:
                blocks.append(f"<h4>{html.escape(part[0])}</h4>" if part[1] else f"<div>{html.escape(part[0])}</div>")
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'  # or a $ would start a formula

    def __str__(self) -> str:
        self.show(Terminal(text := io.StringIO()))
        return text.getvalue().rstrip()


def _rows(columns: Sequence[Column]) -> list[tuple[str, ...]]:
    return list(zip_longest(*(cells for _, cells in columns), fillvalue=""))


def _fitted(columns: list[Column], width: int) -> list[list[Column]]:
    """As many tables as the terminal's width needs, each with the first column at its left."""
    sizes = [max(map(cell_len, (heading, *cells))) + 2 for heading, cells in columns]
    tables: list[list[Column]] = []
    room = 0
    for column, size in zip(columns[1:], sizes[1:], strict=True):
        if size > room:
            tables.append([columns[0]])
            room = width - sizes[0]
        tables[-1].append(column)
        room -= size
    return tables
