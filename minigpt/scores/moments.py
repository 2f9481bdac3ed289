"""Running means and standard errors, in memory that does not grow with the number of texts."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

Means = dict[str, float | None]  # each score by its name, and its standard error as `<name>_se`


def undefined(names: Iterable[str]) -> Means:
    return {f"{name}{suffix}": None for name in names for suffix in ("", "_se")}


class Moments:
    """Sums up named values (S, N): S separate series, which grow by N values at a time."""

    def __init__(self) -> None:
        self.count = 0
        self.names: list[str] = []

    def add(self, values: dict[str, Tensor]) -> None:
        x = torch.stack([column.double() for column in values.values()], dim=-1)  # (S, N, names)
        if not self.count:
            self.names = list(values)
            self.origin = x[:, :1].clone()  # sums around a first value lose no digits, and give a constant no spread
            self.sums = self.products = torch.zeros((), dtype=torch.float64)
        x = x - self.origin
        self.count += x.shape[1]
        self.sums = self.sums + x.sum(1)
        self.products = self.products + x.mT @ x

    def mean(self, series: int, name: str) -> float:
        """No value is negative, so a mean that rounds to under 0 is given as 0."""
        i = self.names.index(name)
        return max(0.0, float(self.origin[series, 0, i] + self.sums[series, i] / self.count))

    def error(self, series: int, name: str) -> float:
        return math.sqrt(max(0.0, self._covariance(series, name, name)))

    def means(self, series: int, name: str) -> Means:
        return {name: self.mean(series, name), f"{name}_se": self.error(series, name)}

    def ratio(self, series: int, name: str, weight: str) -> Means:
        """Returns the mean of `name` over the mean of `weight`, such as nats per token, and its standard error."""
        total = self.mean(series, weight)
        if not total:
            return undefined([name])
        ratio = self.mean(series, name) / total
        variance = self._covariance(series, name, name)
        variance += ratio**2 * self._covariance(series, weight, weight) - 2 * ratio * self._covariance(
            series, name, weight
        )
        return {name: ratio, f"{name}_se": math.sqrt(max(0.0, variance)) / total}

    def ratios(self, series: int, names: Iterable[str], weight: str) -> Means:
        return {key: value for name in names for key, value in self.ratio(series, name, weight).items()}

    def _covariance(self, series: int, a: str, b: str) -> float:
        """Returns the covariance of two means."""
        i, j, n = self.names.index(a), self.names.index(b), self.count
        return float(self.products[series, i, j] - self.sums[series, i] * self.sums[series, j] / n) / (n * (n - 1))
