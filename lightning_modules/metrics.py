"""This metric accumulates val/loss, val/floor and val/kl over batches and ranks."""

import torch
from torch import Tensor
from torchmetrics import Metric


class WeightedMean(Metric):
    """Averages values by weight. torchmetrics' MeanMetric hides a NaN or, told not to check, ignores the weights."""

    full_state_update = False
    total: Tensor
    weight: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("total", torch.zeros(()), dist_reduce_fx="sum")
        self.add_state("weight", torch.zeros(()), dist_reduce_fx="sum")

    def update(self, values: Tensor, weights: Tensor) -> None:
        self.total += (values * weights).sum()
        self.weight += weights.sum()

    def compute(self) -> Tensor:
        return self.total / self.weight
