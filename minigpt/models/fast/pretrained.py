"""Faster matrix products inside any model of transformers'. The model itself stays as it is."""

from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from minigpt.models import pretrained
from minigpt.models.fast.cache import grow_in_place
from minigpt.models.fast.kernels import one_dnn_product, product_of_few_rows, suits_one_dnn
from minigpt.support.fast_paths import replaces


@replaces(pretrained.call_module)
def call_with_quick_products(module: Any, inputs: dict[str, Any]) -> Any:
    if torch.is_grad_enabled() or module.device.type != "cpu":
        return None
    grow_in_place(inputs.get("cache"))
    with QuickProducts():
        return module(**inputs)


class QuickProducts(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.linear and not kwargs:
            if (result := product_of_few_rows(*args)) is not None:
                return result
            if suits_one_dnn(*args[:2]):
                return one_dnn_product(*args)
        if func is torch.addmm and not kwargs:  # as GPT-2 spells a linear layer
            bias, x, weight = args
            if bias.ndim == 1 and suits_one_dnn(x, weight):
                return one_dnn_product(x, weight.T, bias)
        return func(*args, **kwargs or {})
