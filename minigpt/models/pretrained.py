"""A causal language model of transformers' behind the `Model` interface."""

import inspect
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from minigpt.interfaces import Cache
from minigpt.models.adapters import AnyModule
from minigpt.models.kernels import product, suits_one_dnn

USUAL_CONTEXT = 2048  # for a model that states none


class Pretrained(AnyModule):
    def __init__(self, module: Any, vocabulary: int) -> None:
        context = getattr(module.config.get_text_config(), "max_position_embeddings", None) or 0
        super().__init__(module, context if context > 0 else USUAL_CONTEXT, vocabulary)
        self.takes = inspect.signature(module.forward).parameters.keys()

    def __call__(self, ids: Tensor) -> Tensor:
        return self.run(ids, use_cache=False)[0]

    def new_cache(self) -> Cache:
        return _Cache(self) if "cache" in self.takes else super().new_cache()

    def run(self, ids: Tensor, **options: Any) -> tuple[Tensor, Any]:
        """The logits, and all that the module returned."""
        with _QuickProducts():
            output = self.module(input_ids=ids.long().to(self.device), **options)
        return output.logits[..., : self.vocabulary].float().cpu(), output


class _QuickProducts(TorchFunctionMode):
    """Sends the module's large products to oneDNN, as MiniGPT's go. The module itself stays as it is."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.linear and not kwargs and not torch.is_grad_enabled() and suits_one_dnn(*args[:2]):
            return product(*args)
        if func is torch.addmm and not kwargs and not torch.is_grad_enabled():  # as GPT-2 spells it
            bias, x, weight = args
            if bias.ndim == 1 and suits_one_dnn(x, weight):
                return product(x, weight.T, bias)
        return func(*args, **kwargs or {})


class _Cache:
    def __init__(self, model: Pretrained) -> None:
        self.model, self.only_last = model, {"logits_to_keep": 1} if "logits_to_keep" in model.takes else {}
        self.cache: Any = None

    def feed(self, ids: Tensor) -> Tensor:
        logits, output = self.model.run(ids, cache=self.cache, use_cache=True, **self.only_last)
        self.cache = output.cache
        return logits[:, -1]

    def select(self, rows: Tensor) -> None:
        self.cache.reorder_cache(rows.to(self.model.device))

    def clear(self) -> None:
        self.cache = None
