"""A causal language model of transformers' behind the `Model` interface."""

import inspect
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from minigpt.interfaces import Cache
from minigpt.models.adapters import AnyModule
from minigpt.support.fast_paths import replaceable

CONTEXT_NAMES = ("max_position_embeddings", "max_seq_len", "max_target_positions")
PLAIN_LAYERS = ("DynamicLayer", "DynamicSlidingWindowLayer")
USUAL_CONTEXT = 2048  # for a model that states none


@replaceable
def call_module(module: Any, inputs: dict[str, Any]) -> Any:
    return module(**inputs)


@replaceable
def reorder_cache(cache: Any, rows: Tensor) -> bool:
    """Makes one of transformers' caches go on with these rows. Both forms return True when they have."""
    cache.reorder_cache(rows)
    return True


class Pretrained(AnyModule):
    module: Any

    def __init__(self, module: Any, vocabulary: int, prefix: Sequence[int] = ()) -> None:
        config = module.config.get_text_config()
        stated = [getattr(config, name, None) or 0 for name in CONTEXT_NAMES]
        super().__init__(module, next((size for size in stated if size > 0), USUAL_CONTEXT), vocabulary)
        self.prefix = prefix
        self.takes = inspect.signature(module.forward).parameters.keys()

    def __call__(self, ids: Tensor) -> Tensor:
        return self.run({"input_ids": ids.long().to(self.device), "use_cache": False})[0]

    def new_cache(self) -> Cache:
        return _TransformersCache(self)

    @cached_property
    def longest_padded(self) -> int:
        """The most tokens in a padded row that gives the same logits as it would alone, or 0 if padding is not safe."""
        if not {"attention_mask", "position_ids"} <= self.takes:
            return 0
        cache = _TransformersCache(self)
        with torch.inference_mode():
            cache.feed(torch.zeros(1, 1, dtype=torch.long))
        if not cache.is_plain:
            return 0
        # Some models change their positions' scale when the longest row passes the length that they first trained on.
        first_context = getattr(self.module.config.get_text_config(), "original_max_position_embeddings", None)
        return min(self.context, first_context or self.context)

    def read_padded(self, prompts: Sequence[Sequence[int]]) -> tuple[Cache, Tensor]:
        """Reads prompts of different lengths in one batch. Returns the cache, and the next token's logits (B, V)."""
        longest = max(map(len, prompts))
        cache = _TransformersCache(self)
        cache.padding = torch.tensor([[longest - len(prompt)] for prompt in prompts], device=self.device)
        return cache, cache.feed(torch.tensor([[0] * (longest - len(prompt)) + [*prompt] for prompt in prompts]))

    def run(self, inputs: dict[str, Any]) -> tuple[Tensor, Any]:
        """Returns the logits, and all that the module returned."""
        output = call_module(self.module, inputs)
        return output.logits[..., : self.vocabulary].float().cpu(), output


class _TransformersCache:
    """Feeds a model as transformers' `generate` does, through the model's own `prepare_inputs_for_generation`.

    That is where a model adds positions or rebuilds its cache. Only the standard cache is sure to follow rows that are
    reordered. So a model with another kind, or with its state in its layers, reads the whole text again at every step.
    """

    ids: Tensor
    cache: Any
    padding: Tensor | None = None
    """How many of each row's first ids (B, 1) are only padding."""

    def __init__(self, model: Pretrained) -> None:
        self.model = model
        self.clear()

    def feed(self, ids: Tensor) -> Tensor:
        self.ids = torch.cat((self.ids, ids.to(self.model.device)), dim=1)
        positions = torch.arange(self.ids.shape[1], device=self.ids.device).expand_as(self.ids)
        offered = {"cache": self.cache, "position_ids": positions, "logits_to_keep": 1}
        if self.padding is not None:
            offered["position_ids"] = (positions - self.padding).clamp(min=0)
            offered["attention_mask"] = (positions >= self.padding).long()
        inputs = self.model.module.prepare_inputs_for_generation(
            self.ids,
            next_sequence_length=None if self.cache is None else ids.shape[1],
            is_first_iteration=self.cache is None,
            use_cache=True,
            **{name: value for name, value in offered.items() if name in self.model.takes},
        )
        logits, output = self.model.run(inputs)
        self.cache = output["cache"] if type(output.get("cache")).__name__ == "DynamicCache" else None
        return logits[:, -1]

    def select(self, rows: Tensor) -> None:
        rows = rows.to(self.model.device)
        self.ids = self.ids[rows]
        self.padding = None if self.padding is None else self.padding[rows]
        if self.cache is not None:
            reorder_cache(self.cache, rows)

    @property
    def is_plain(self) -> bool:
        """Whether the model keeps only keys and values, which an attention mask can hide."""
        return self.cache is not None and all(type(layer).__name__ in PLAIN_LAYERS for layer in self.cache.layers)

    def clear(self) -> None:
        self.ids = torch.empty(0, dtype=torch.long, device=self.model.device)
        self.cache = None
