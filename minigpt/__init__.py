"""MiniGPT Lab's plain PyTorch core. docs/architecture.md has the map."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from minigpt.corpora.language import Language
    from minigpt.decoding.drawing import pick, uniforms
    from minigpt.decoding.sampler import Sampler
    from minigpt.explaining.explanation import explain
    from minigpt.models.gpt import MiniGPT, Shape
    from minigpt.runs.loading import load
    from minigpt.runs.run import Run

__version__ = "0.3.0"
__all__ = ["Language", "MiniGPT", "Run", "Sampler", "Shape", "explain", "load", "pick", "uniforms"]
_HOMES = {
    "Language": "corpora.language",
    "MiniGPT": "models.gpt",
    "Run": "runs.run",
    "Sampler": "decoding.sampler",
    "Shape": "models.gpt",
    "explain": "explaining.explanation",
    "load": "runs.loading",
    "pick": "decoding.drawing",
    "uniforms": "decoding.drawing",
}


def __getattr__(name: str) -> Any:
    """Imports a name on first use, so that `minigpt --help` does not wait for PyTorch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'minigpt' has no attribute {name!r}")
    return getattr(import_module(f"minigpt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
