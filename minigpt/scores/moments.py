"""Running means and standard errors, in memory that does not grow with the number of texts."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

Means = dict[str, float | None]


def undefined(names: Iterable[str]) -> Means:
    return {f"{name}{error}": None for name in names for error in ("", "_se")}


class Moments:
    """Of named values (S, N): S separate series, which grow by N at a time."""

    def __init__(self) -> None:
        self.count = 0
        self.names: list[str] = []

    def add(self, values: dict[str, Tensor]) -> None:
        if not values:
            return
        x = torch.stack([column.double() for column in values.values()], dim=-1)  # (S, N, names)
        if not self.count:  # sums around a first value lose no digits, and leave a constant no spread at all
            self.names, self.origin = list(values), x[:, :1].clone()
            self.sums = self.products = torch.zeros((), dtype=torch.float64)
        x = x - self.origin
        self.count, self.sums, self.products = self.count + x.shape[1], self.sums + x.sum(1), self.products + x.mT @ x

    def mean(self, series: int, name: str) -> float:
        i = self.names.index(name)
        return max(0.0, float(self.origin[series, 0, i] + self.sums[series, i] / self.count))

    def error(self, series: int, name: str) -> float:
        return math.sqrt(max(0.0, self._covariance(series, name, name)))

    def means(self, series: int, *names: str) -> Means:
        """Each with its standard error, as `<name>_se`."""
        found: Means = {}
        for name in names or self.names:
            found |= {name: self.mean(series, name), f"{name}_se": self.error(series, name)}
        return found

    def ratio(self, series: int, name: str, weight: str) -> Means:
        """The mean of `name` over that of `weight`, with the delta method's error."""
        if not (total := self.mean(series, weight)):
            return undefined([name])
        r = self.mean(series, name) / total
        a, b, c = (self._covariance(series, *pair) for pair in ((name, name), (name, weight), (weight, weight)))
        return {name: r, f"{name}_se": math.sqrt(max(0.0, a - 2 * r * b + r * r * c)) / total}

    def _covariance(self, series: int, a: str, b: str) -> float:
        """Of the two means."""
        i, j, n = self.names.index(a), self.names.index(b), self.count
        return float(self.products[series, i, j] - self.sums[series, i] * self.sums[series, j] / n) / (n * (n - 1))
