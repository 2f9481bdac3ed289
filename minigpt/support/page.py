"""Lays out sentences and tables so that they look alike in a terminal and in a notebook."""

import html
import io
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len

from minigpt.support.terminal import Terminal

Column = tuple[str, Sequence[str]]  # a heading and its cells


class _Line(NamedTuple):
    text: str
    is_heading: bool


class Page:
    """A page collects headings, sentences and tables, and renders them as terminal text or as HTML."""

    def __init__(self) -> None:
        self.parts: list[_Line | list[Column]] = []

    def heading(self, text: str) -> None:
        self.parts.append(_Line(text, is_heading=True))

    def say(self, text: str) -> None:
        self.parts.append(_Line(text, is_heading=False))

    def table(self, columns: Sequence[Column]) -> None:
        """Adds a table, whose first column names the rows."""
        self.parts.append(list(columns))

    def show(self, terminal: Terminal) -> None:
        for previous, part in zip([None, *self.parts], self.parts, strict=False):
            if isinstance(part, list):
                for columns in _split_to_fit(part, terminal.width):
                    terminal.say()
                    terminal.table([heading for heading, _ in columns], _rows(columns))
                continue
            if isinstance(previous, list) or (previous and part.is_heading):
                terminal.say()
            terminal.say(part.text, "bold" if part.is_heading else None)

    def html(self) -> str:
        def cells(tag: str, texts: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts) + "</tr>"

        blocks = []
        for part in self.parts:
            if isinstance(part, list):
                body = "".join(cells("td", row) for row in _rows(part))
                blocks.append(f"<table><thead>{cells('th', [heading for heading, _ in part])}</thead>{body}</table>")
            else:
                tag = "h4" if part.is_heading else "div"
                blocks.append(f"<{tag}>{html.escape(part.text)}</{tag}>")
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'  # or a $ would start a formula

    def __str__(self) -> str:
        text = io.StringIO()
        self.show(Terminal(text))
        return text.getvalue().rstrip()


def _rows(columns: Sequence[Column]) -> list[tuple[str, ...]]:
    return list(zip_longest(*(cells for _, cells in columns), fillvalue=""))


def _split_to_fit(columns: list[Column], width: int) -> list[list[Column]]:
    """Splits a table into as many tables as the terminal's width needs. Each repeats the first column."""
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
