"""Which tokens get a row of their own. Every table, figure and tab chooses them here."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from minigpt.support.display import show_token

NO_WEIGHT = 5e-5  # a probability under this would show as 0.0000


class Rows(NamedTuple):
    shown: Tensor
    """The ids that get a row each."""
    rest: Tensor
    """The ids that share the last row, if there are any."""

    def names(self, tokens: Sequence[str]) -> list[str]:
        names = [show_token(tokens[i]) for i in self.shown.tolist()]
        return [*names, f"{len(self.rest):,} more"] if len(self.rest) else names

    def sums(self, values: Tensor) -> list[Any]:
        """Returns each shown token's value and then, if there are other tokens, the sum of theirs."""
        own = values[self.shown].tolist()
        return [*own, values[self.rest].sum().item()] if len(self.rest) else own

    def all_of(self, marks: Tensor) -> list[bool]:
        """Returns, for each row, whether all of its tokens are marked."""
        return [count == 0 for count in self.sums((~marks).int())]


def choose_rows(
    logits: Tensor, columns: Sequence[Tensor], count: int, cuts: Sequence[Tensor] = (), also: int | None = None
) -> Rows:
    """Returns the `count` tokens with the most probability in the model or in any column, the model's likeliest first.

    It adds the two tokens at the edge of each mask in `cuts`, and the token `also`.
    """
    ranking = torch.from_numpy((-logits).numpy().argsort(kind="stable"))
    if len(ranking) <= count:
        return Rows(ranking, ranking[:0])
    weight = torch.stack([column[ranking].float() for column in (logits.softmax(-1), *columns)]).amax(0)
    is_shown = torch.zeros(len(ranking), dtype=torch.bool)
    is_shown[weight.topk(count).indices] = True
    is_shown &= weight >= NO_WEIGHT
    is_shown[0] = True
    for cut in cuts:
        edge = int((~cut[ranking]).nonzero()[-1])
        is_real_edge = edge + 1 < len(ranking) and logits[ranking[edge + 1]] > -math.inf
        if is_real_edge and weight[edge] >= NO_WEIGHT / len(ranking):
            is_shown[edge : edge + 2] = True
    if also is not None:
        is_shown |= ranking == also
    return Rows(ranking[is_shown], ranking[~is_shown])
