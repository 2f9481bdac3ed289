"""A linear layer for generation, which multiplies a few rows by the same weight at every step.

oneDNN is a library of CPU kernels inside PyTorch. It is faster than the default for all but the smallest products.
"""

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from minigpt.models.fast import kernels

WORTH_ONE_DNN = 2**20  # multiplications. A smaller product takes less time than a call of oneDNN does
USES_BEFORE_PACKING = 2  # packing a weight takes as long as a few products


class FastLinear:
    """Returns x · weightᵀ + bias for rows x (N, C), in the way that is fastest for their number."""

    def __init__(self, layer: nn.Linear) -> None:
        self.weight = layer.weight.detach()
        self.bias = None if layer.bias is None else layer.bias.detach()
        suits_one_dnn = kernels.has_one_dnn() and layer.in_features >= kernels.NARROWEST_FOR_ONE_DNN
        self.rows_for_one_dnn = max(2, WORTH_ONE_DNN // self.weight.numel()) if suits_one_dnn else torch.inf
        self.large_uses = 0

    def __call__(self, x: Tensor) -> Tensor:
        rows = x.shape[0]
        if rows >= self.rows_for_one_dnn:
            self.large_uses += 1
            weight = self._packed if self.large_uses > USES_BEFORE_PACKING else self.weight
            return kernels.one_dnn_product(x, weight, self.bias)
        if rows % 2 or self.bias is not None:
            return F.linear(x, self.weight, self.bias)
        return torch.bmm(x.view(2, rows // 2, -1), self._twice).view(rows, -1)  # a thread for each half of the rows

    @cached_property
    def _packed(self) -> Tensor:
        """The weight in the order in which oneDNN reads it. Given a plain weight, it reorders that in every call."""
        return torch.ops.mkldnn._reorder_linear_weight(self.weight)

    @cached_property
    def _twice(self) -> Tensor:
        return self.weight.T.expand(2, -1, -1)
