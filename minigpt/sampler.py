"""The sampler: how a model's logits become the probabilities that a token is drawn from."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from numbers import Real
from typing import NamedTuple

import torch
from torch import Tensor

from minigpt import fast_sampling, limits, stages
from minigpt.process import IN_YOUR_CODE

StageFunction = Callable[[Tensor, float], Tensor]

# Stages that an engine lacks follow its last filter, in the order of transformers.
ORDERS = {
    "transformers": "temperature top_k top_p min_p typical_p epsilon_cutoff eta_cutoff custom",
    "vllm": "temperature min_p top_k top_p typical_p epsilon_cutoff eta_cutoff custom",
    "llama.cpp": "top_k typical_p top_p min_p epsilon_cutoff eta_cutoff custom temperature",
}


class Stage(NamedTuple):
    name: str
    function: StageFunction
    value: float

    @property
    def label(self) -> str:
        if self.name == "temperature":
            return f"T={self.value:.12g}" if self.value else "greedy"
        return f"{self.name}={self.value:.12g}"


@dataclass(frozen=True, repr=False)
class Sampler:
    """A decoding setting. Every default is neutral: `Sampler()` draws from the model's own distribution."""

    temperature: float = 1.0
    """Divides the logits. 0 is greedy."""
    top_k: int | None = None
    """Keeps exactly the k likeliest tokens. 0 and -1 keep all."""
    top_p: float = 1.0
    """Keeps the smallest set of likeliest tokens whose mass reaches p."""
    min_p: float = 0.0
    """Keeps tokens with at least this share of the leader's probability."""
    typical_p: float = 1.0
    """Keeps tokens by nearness of their surprise to the entropy, until their mass reaches p."""
    epsilon_cutoff: float = 0.0
    """Keeps tokens with at least this probability."""
    eta_cutoff: float = 0.0
    """Keeps tokens with a probability of at least min(eta, sqrt(eta) * exp(-entropy))."""
    order: str = "transformers"
    """Whose order the stages follow: transformers, vllm or llama.cpp."""
    custom: Mapping[StageFunction, float] = field(default_factory=dict, hash=False)
    """Stages of your own, each with its value. They follow the last built-in filter."""

    def __post_init__(self) -> None:
        if not _is_number(self.temperature) or self.temperature < 0:
            raise ValueError(f"temperature must be a number, 0 or more, not {self.temperature!r}. 0 is greedy.")
        if self.top_k is not None:
            limits.check_whole("top_k", self.top_k, least=-1)
            if self.top_k <= 0:
                object.__setattr__(self, "top_k", None)
        for name in ("top_p", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff"):
            if not _is_number(value := getattr(self, name)) or not 0 <= value <= 1:
                raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}.")
        if not isinstance(self.order, str) or self.order not in ORDERS:
            raise ValueError(f"order must be one of {', '.join(ORDERS)}, not {self.order!r}.")
        if not isinstance(self.custom, Mapping) or not all(
            callable(function) and _is_number(value) for function, value in self.custom.items()
        ):
            raise ValueError("custom must map each stage's function to a number, as in {top_a: 0.2}.")

    def probs(self, logits: Tensor) -> Tensor:
        """The probabilities (..., V) that this setting draws from, given logits (..., V)."""
        logits = _widen(logits)
        fast_sampling.require_finite(logits.amax(-1))
        for _, function, value in self.stages:
            logits = function(logits, value)
        return logits.softmax(-1)

    def sample(self, logits: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """One token id (B,) for each row of logits (B, V), drawn from exactly `probs(logits)`."""
        logits = _widen(logits)
        if logits.requires_grad:
            logits = logits.detach()
        if logits.ndim != 2:
            return self.sample(logits.reshape(-1, logits.shape[-1]), generator).view(logits.shape[:-1])
        return fast_sampling.draw(self.stages, logits, _PRIVATE if generator is None else generator)

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        """The stages that are not neutral, in the order in which they run."""
        return self._stages_in(self.order)

    @property
    def label(self) -> str:
        """Reads `greedy`, `T=0.5`, `top_k=2` or `T=0.8,top_p=0.9`."""
        parts = [stage.label for stage in self._stages_in("transformers")] or ["T=1"]
        return ",".join(parts if self.order == "transformers" else [*parts, f"order={self.order}"])

    def _stages_in(self, order: str) -> tuple[Stage, ...]:
        found = []
        for name in ORDERS[order].split():
            if name == "custom":
                found += [_custom_stage(function, value) for function, value in self.custom.items()]
            elif getattr(self, name) != getattr(Sampler, name):
                found.append(Stage(name, getattr(stages, name), getattr(self, name)))
        return tuple(found)

    def __repr__(self) -> str:
        values = {f.name: getattr(self, f.name) for f in fields(self)}
        changed = (f"{name}={value!r}" for name, value in values.items() if value != getattr(Sampler, name, {}))
        return f"Sampler({', '.join(changed)})"


def _custom_stage(function: StageFunction, value: float) -> Stage:
    """Holds a user's stage to the rules: it revives no token, and leaves at least one."""
    name = getattr(function, "__name__", type(function).__name__)

    def guarded(logits: Tensor, value: float) -> Tensor:
        try:
            result = function(logits.clone(), value)
        except Exception as error:
            error.add_note(IN_YOUR_CODE)
            raise
        if not isinstance(result, Tensor) or result.shape != logits.shape or not result.is_floating_point():
            raise ValueError(f"The stage {name} must return logits of the shape that it was given.")
        result = result.masked_fill(logits == -math.inf, -math.inf)
        if not (result < math.inf).all():
            raise ValueError(f"The stage {name} returned NaN or +inf. Cut a token by setting it to -inf.")
        emptied = result.amax(-1, keepdim=True) == -math.inf
        return torch.where(emptied & stages.leader(logits), logits, result)

    return Stage(name, guarded, value)


def _widen(logits: Tensor) -> Tensor:
    if not isinstance(logits, Tensor):
        logits = torch.as_tensor(logits)
    if logits.ndim == 0 or logits.shape[-1] == 0:
        raise ValueError(f"Logits need a last dimension of at least one token, not the shape {tuple(logits.shape)}.")
    return logits if logits.dtype in (torch.float32, torch.float64) else logits.float()


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and abs(value) < math.inf  # type: ignore[operator]


_PRIVATE = torch.Generator()  # sampling never touches the global random state
_PRIVATE.seed()
