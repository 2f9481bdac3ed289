"""Faster matrix products inside any model of transformers'. The model itself stays as it is."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from minigpt.models import pretrained
from minigpt.models.fast.kernels import one_dnn_product, suits_one_dnn
from minigpt.support.fast_paths import replaces


@replaces(pretrained.call_module)
def call_with_quick_products(module: Any, inputs: dict[str, Any]) -> Any:
    if torch.is_grad_enabled() or module.device.type != "cpu":
        return None
    with QuickProducts():
        return module(**inputs)


class QuickProducts(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.linear and not kwargs and suits_one_dnn(*args[:2]):
            return one_dnn_product(*args)
        if func is torch.addmm and not kwargs:  # as GPT-2 spells a linear layer
            bias, x, weight = args
            if bias.ndim == 1 and suits_one_dnn(x, weight):
                return one_dnn_product(x, weight.T, bias)
        return func(*args, **kwargs or {})


@replaces(pretrained.reorder_cache)
def move_few_rows(cache: Any, rows: Tensor) -> bool | None:
    """Copies only the rows that change their place, where the plain form copies all."""
    if not torch.is_inference_mode_enabled() or any(type(layer).__name__ != "DynamicLayer" for layer in cache.layers):
        return None
    if not all(layer.is_initialized and len(rows) <= len(layer.keys) for layer in cache.layers):
        return None
    moved = (rows != torch.arange(len(rows), device=rows.device)).nonzero()[:, 0]
    for layer in cache.layers:
        layer.keys[moved], layer.values[moved] = layer.keys[rows[moved]], layer.values[rows[moved]]
        layer.keys, layer.values = layer.keys[: len(rows)], layer.values[: len(rows)]
    return True
