"""MiniGPT Lab's plain PyTorch core: model, sampler, languages, scores, and loading a run."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from minigpt.language import Language
    from minigpt.model import MiniGPT, Shape
    from minigpt.run import Run, load
    from minigpt.sampler import Sampler

__version__ = "0.1.0"
__all__ = ["Language", "MiniGPT", "Run", "Sampler", "Shape", "load"]
_HOMES = {
    "Language": "language",
    "MiniGPT": "model",
    "Shape": "model",
    "Run": "run",
    "load": "run",
    "Sampler": "sampler",
}


def __getattr__(name: str) -> Any:
    """Imports a name on first use, so that `minigpt --help` does not wait for PyTorch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'minigpt' has no attribute {name!r}")
    return getattr(import_module(f"minigpt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
