"""A causal language model of transformers' behind the `Model` interface."""

import inspect
from typing import Any

from torch import Tensor

from minigpt.interfaces import Cache
from minigpt.models.adapters import AnyModule

USUAL_CONTEXT = 2048  # for a model that states none


class Pretrained(AnyModule):
    def __init__(self, module: Any, vocabulary: int) -> None:
        context = getattr(module.config.get_text_config(), "max_position_embeddings", None) or 0
        super().__init__(module, context if context > 0 else USUAL_CONTEXT, vocabulary)
        self.takes = inspect.signature(module.forward).parameters.keys()

    def __call__(self, ids: Tensor) -> Tensor:
        return self.logits(self.module(input_ids=ids.long().to(self.device), use_cache=False))

    def new_cache(self) -> Cache:
        return _Cache(self) if "cache" in self.takes else super().new_cache()

    def logits(self, output: Any) -> Tensor:
        return output.logits[..., : self.vocabulary].float().cpu()


class _Cache:
    def __init__(self, model: Pretrained) -> None:
        self.model, self.only_last = model, {"logits_to_keep": 1} if "logits_to_keep" in model.takes else {}
        self.cache: Any = None

    def feed(self, ids: Tensor) -> Tensor:
        output = self.model.module(
            input_ids=ids.to(self.model.device), cache=self.cache, use_cache=True, **self.only_last
        )
        self.cache = output.cache
        return self.model.logits(output)[:, -1]

    def select(self, rows: Tensor) -> None:
        self.cache.reorder_cache(rows.to(self.model.device))

    def clear(self) -> None:
        self.cache = None
