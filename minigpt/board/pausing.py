"""Makes a model pause at each step. Any search then works in small steps, and need not know of the tab."""

from torch import Tensor, nn

from minigpt.board.turns import pause
from minigpt.interfaces import Cache, Model


class PausingModel:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.context = model.context
        self.prefix = model.prefix

    def __call__(self, ids: Tensor) -> Tensor:
        pause()
        return self.model(ids)

    def new_cache(self) -> Cache:
        return _PausingCache(self.model.new_cache())


class _PausingCache:
    def __init__(self, cache: Cache) -> None:
        self.cache = cache

    def feed(self, ids: Tensor) -> Tensor:
        pause()
        logits = self.cache.feed(ids)
        pause()
        return logits

    def select(self, rows: Tensor) -> None:
        self.cache.select(rows)

    def clear(self) -> None:
        self.cache.clear()


def pause_before_layers(model: nn.Module) -> None:
    """One step of a pretrained model can take long, as when it reads a prompt. So it pauses inside the step too."""
    for module in model.modules():
        if next(module.parameters(recurse=False), None) is not None:
            module.register_forward_pre_hook(lambda *_: pause())
