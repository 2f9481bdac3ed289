"""PyTorch modules behind the `Model` interface."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from minigpt.interfaces import Cache
from minigpt.limits import InputError
from minigpt.models.fast_forward import FastForward
from minigpt.models.gpt import LayerCache, MiniGPT


class AnyModule:
    """A module that maps ids (B, T) to logits (B, T, V). Logits past the vocabulary are padding."""

    prefix: Sequence[int] = ()

    def __init__(self, module: nn.Module, context: int, vocabulary: int | None = None) -> None:
        self.module, self.context, self.vocabulary = module, context, vocabulary
        self.device = next(module.parameters(), torch.empty(0)).device

    def __call__(self, ids: Tensor) -> Tensor:
        logits = self.module(ids.long().to(self.device))
        if not isinstance(logits, Tensor) or logits.shape[:-1] != ids.shape:
            found = tuple(logits.shape) if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
            raise InputError(f"forward must map ids (B, T) to logits (B, T, V). It gave {found} for {(*ids.shape,)}.")
        return logits[..., : self.vocabulary].float().cpu()

    def new_cache(self) -> Cache:
        return Rereading(self)


class Rereading:
    """Remembers only the tokens, and reads them all again at every step."""

    def __init__(self, model: AnyModule) -> None:
        self.model, self.ids = model, torch.empty(0, dtype=torch.long)

    def feed(self, ids: Tensor) -> Tensor:
        self.ids = torch.cat((self.ids, ids), dim=1)
        return self.model(self.ids)[:, -1]

    def select(self, rows: Tensor) -> None:
        self.ids = self.ids[rows]

    def clear(self) -> None:
        self.ids = self.ids.new_empty(0)


class CachedGPT(AnyModule):
    def __init__(self, gpt: MiniGPT) -> None:
        super().__init__(gpt, gpt.context)
        self.gpt = gpt

    def new_cache(self) -> Cache:
        return _KeysAndValues(self.gpt, self.device)


class _KeysAndValues:
    def __init__(self, gpt: MiniGPT, device: torch.device) -> None:
        self.gpt, self.device = gpt, device
        self.layers: list[LayerCache] = []
        self.fast = FastForward(gpt) if FastForward.suits(gpt) else None

    def feed(self, ids: Tensor) -> Tensor:
        if not self.layers or self.layers[0].keys.shape[0] != ids.shape[0]:
            self.layers = self.gpt.new_cache(len(ids))
        if self.fast:
            return self.fast(ids, self.layers)
        return self.gpt(ids.to(self.device), self.layers)[:, -1].float().cpu()

    def select(self, rows: Tensor) -> None:
        self.layers = [layer.select(rows.to(self.device)) for layer in self.layers]

    def clear(self) -> None:
        for layer in self.layers:
            layer.length = 0
