"""PyTorch modules behind the `Model` interface."""

from collections.abc import Sequence
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from minigpt.interfaces import Cache
from minigpt.limits import InputError
from minigpt.models.gpt import KVCache, MiniGPT
from minigpt.support.fast_paths import replaceable


@replaceable
def for_whole_windows(model: MiniGPT) -> MiniGPT:
    """Returns the model to call on whole windows, as training does. The fast form returns a twin with faster layers."""
    return model


@replaceable
def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Returns the training loss: the mean of −log softmax(logits)[target], for logits (N, V)."""
    return F.cross_entropy(logits, targets)


@replaceable
def new_kv_cache(model: MiniGPT) -> Cache:
    return _KeysAndValues(model)


class AnyModule:
    """Wraps a module that maps ids (B, T) to logits (B, T, V). It drops any logits past the vocabulary."""

    prefix: Sequence[int] = ()

    def __init__(self, module: nn.Module, context: int, vocabulary: int | None = None) -> None:
        self.module, self.context, self.vocabulary = module, context, vocabulary
        self.device = next(module.parameters(), torch.empty(0)).device

    def __call__(self, ids: Tensor) -> Tensor:
        logits = self.module(ids.long().to(self.device))
        if not isinstance(logits, Tensor) or logits.shape[:-1] != ids.shape:
            given = tuple(logits.shape) if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
            raise InputError(f"forward must map ids (B, T) to logits (B, T, V). It gave {given} for {(*ids.shape,)}.")
        return logits[..., : self.vocabulary].float().cpu()

    def new_cache(self) -> Cache:
        return _NoCache(self)


class CachedGPT:
    """Wraps a MiniGPT, which generates with a KV cache."""

    prefix: Sequence[int] = ()

    def __init__(self, gpt: MiniGPT) -> None:
        self.gpt, self.context = gpt, gpt.context

    def __call__(self, ids: Tensor) -> Tensor:
        return self._on_whole_windows(ids)

    def new_cache(self) -> Cache:
        return new_kv_cache(self.gpt)

    @cached_property
    def _on_whole_windows(self) -> AnyModule:
        return AnyModule(for_whole_windows(self.gpt), self.context)


class _NoCache:
    """Remembers only the tokens, and reads them all again at every step."""

    def __init__(self, model: AnyModule) -> None:
        self.model = model
        self.ids = torch.empty(0, dtype=torch.long)

    def feed(self, ids: Tensor) -> Tensor:
        self.ids = torch.cat((self.ids, ids), dim=1)
        return self.model(self.ids)[:, -1]

    def select(self, rows: Tensor) -> None:
        self.ids = self.ids[rows]

    def clear(self) -> None:
        self.ids = self.ids.new_empty(0)


class _KeysAndValues:
    def __init__(self, gpt: MiniGPT) -> None:
        self.gpt = gpt
        self.device = next(gpt.parameters()).device
        self.clear()

    def feed(self, ids: Tensor) -> Tensor:
        if self.ids.numel() and not all(cache.length for cache in self.caches):  # an ablated block keeps no keys
            ids = torch.cat((self.ids, ids), dim=1)
            self.clear()
        self.ids: Tensor = torch.cat((self.ids, ids), dim=1)
        return self.gpt(ids.to(self.device), self.caches)[:, -1].float().cpu()

    def select(self, rows: Tensor) -> None:
        self.ids = self.ids[rows]
        for cache in self.caches:
            if cache.length:
                cache.keys, cache.values = cache.keys[rows], cache.values[rows]

    def clear(self) -> None:
        self.ids = torch.empty(0, dtype=torch.long)
        self.caches = [KVCache() for _ in self.gpt.blocks]
