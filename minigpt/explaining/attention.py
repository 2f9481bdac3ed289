"""What `minigpt explain --attention` shows: which tokens each head attends to."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from torch import Tensor

from minigpt.support.display import show_line, show_token
from minigpt.support.page import Column, Page

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STRONGEST = 3  # tokens that the table names for each head


@dataclass(repr=False)
class AttentionMap:
    title: str
    tokens: list[str]
    """The tokens that the model sees."""
    weights: Tensor
    """(layers, heads, T, T). Row i says how much position i takes from each position."""

    def as_json(self) -> dict[str, Any]:
        return {"title": self.title, "tokens": self.tokens, "attention": self.weights.tolist()}

    def page(self) -> Page:
        """The last position makes the next token, so the table shows its row."""
        layers, heads, count, _ = self.weights.shape
        weights, places = self.weights[:, :, -1].flatten(0, 1).topk(min(STRONGEST, count))
        names = [f"layer {layer + 1}, head {head + 1}" for layer in range(layers) for head in range(heads)]
        columns: list[Column] = [("", names)]
        for rank, heading in zip(range(weights.shape[1]), ("strongest", "second", "third"), strict=False):
            pairs = zip(places[:, rank].tolist(), weights[:, rank].tolist(), strict=True)
            columns.append((heading, [self._cell(place, weight) for place, weight in pairs]))
        page = Page()
        page.heading(show_line(self.title))
        page.say(f'The table shows what the last token, "{show_token(self.tokens[-1])}", attends to in each head.')
        page.say(f"A cell has a token, its place from 1 to {count}, and its weight.")
        page.table(columns)
        return page

    def _cell(self, place: int, weight: float) -> str:
        shown = f"{weight:.0e}" if 0 < weight < 0.001 else f"{weight:.3f}"
        return f"{show_token(self.tokens[place])} ({place + 1}) {shown}"

    def figure(self) -> "Figure":
        from minigpt.plots.heat_maps import draw_attention

        return draw_attention(self.title, list(map(show_token, self.tokens)), self.weights.numpy())

    def __repr__(self) -> str:
        return str(self.page())

    def _repr_html_(self) -> str:
        return self.page().html()
