"""The sampler: how a model's logits become the probabilities that a token is drawn from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, make_dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from minigpt.decoding import fast_sampling, penalties  # noqa: F401 - importing a stage declares it
from minigpt.decoding.declaring import STAGES, is_number
from minigpt.decoding.processor import BareProcessor, generate_kwargs
from minigpt.decoding.steps import Step, label_of, run, users_step
from minigpt.limits import InputError

OPTIONS = {option.name: option for stage in STAGES.values() for option in (stage.option, *stage.also)}
# Where each engine runs its own stages, after the penalties. * stands for those that it lacks, and then the user's.
ORDERS = {
    "transformers": "temperature top_h top_k top_p min_p typical_p epsilon_cutoff eta_cutoff *",
    "vllm": "temperature min_p top_k top_p *",
    "llama.cpp": "top_n_sigma top_k typical_p top_p min_p xtc_probability * temperature",
}

_Options: Any = make_dataclass(
    "Options",
    [(name, float if o.default is not None else float | None, o.default) for name, o in OPTIONS.items()],
    frozen=True,
)


@dataclass(frozen=True, repr=False)
class Sampler(_Options):  # type: ignore[misc]
    """A decoding setting, with a field for each stage. Every default is neutral: `Sampler()` changes nothing."""

    order: str = "transformers"
    """Whose order the stages follow: transformers, vllm or llama.cpp."""
    custom: Mapping[Callable[..., Tensor], float] = field(default_factory=dict, hash=False)
    """Stages of your own, each with its value. They follow the last built-in filter."""

    def __post_init__(self) -> None:
        for name, option in OPTIONS.items():
            object.__setattr__(self, name, option.checked(getattr(self, name)))
        if not isinstance(self.order, str) or self.order not in ORDERS:
            raise InputError(f"order must be one of {', '.join(ORDERS)}, not {self.order!r}.")
        if not isinstance(self.custom, Mapping) or not all(
            callable(function) and is_number(value) for function, value in self.custom.items()
        ):
            raise InputError("custom must map each stage's function to a number, as in {top_a: 0.2}.")
        if self.mirostat_tau and self.num_beams > 1:
            raise InputError("mirostat_tau adapts to what it draws, and num_beams draws nothing. Use one of them.")

    def probs(self, logits: Tensor, history: Any = None) -> Tensor:
        """The probabilities (..., V) that it draws from, given logits (..., V) and the ids so far (..., T)."""
        self._refuse_search()
        logits, history = self.checked(logits, history)
        fast_sampling.require_finite(logits.amax(-1))
        return run(self.steps, logits, history).softmax(-1)

    def sample(self, logits: Tensor, generator: torch.Generator | None = None, history: Any = None) -> Tensor:
        """One token id (...) for each row of logits (..., V), drawn from exactly `probs(logits, history)`."""
        self._refuse_search()
        logits, history = self.checked(logits, history)
        if logits.ndim != 2:
            rows = logits.reshape(-1, logits.shape[-1])
            history = None if history is None else history.reshape(len(rows), history.shape[-1])
            return self.sample(rows, generator, history).view(logits.shape[:-1])
        return fast_sampling.sample(self.steps, logits, history, _PRIVATE if generator is None else generator)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        """A logits processor for transformers' `generate`: scores (B, V) whose softmax is `probs`."""
        if self.num_beams > 1:
            raise InputError(
                "A logits processor cannot search. Use generate(**inputs, **sampler.generate_kwargs(inputs))."
            )
        return self._processor(input_ids, scores)

    def generate_kwargs(self, inputs: Mapping[str, Any], tokenizer: Any = None) -> dict[str, Any]:
        """Returns the arguments that make transformers' `generate` draw from exactly this sampler, for these inputs."""
        return generate_kwargs(self, inputs, tokenizer)

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """The stages that are not neutral, in the order in which they run, but for a search."""
        return tuple(step for step in self._steps_in(self.order) if step.stage.kind != "search")

    @cached_property
    def search(self) -> Step | None:
        """Mirostat or beam search, which only exist inside a generation."""
        return next((step for step in self._steps_in(self.order) if step.stage.kind == "search"), None)

    @cached_property
    def reads_history(self) -> bool:
        return any("history" in step.stage.wants for step in self.steps)

    @cached_property
    def label(self) -> str:
        """Reads `greedy`, `T=0.5`, `top_k=2` or `T=0.8,top_p=0.9`."""
        parts = []
        for step in self._steps_in("transformers"):
            others = (*step.options, *(option.name for option in step.stage.also))
            parts += [step.label, *(label_of(name, self.setting[name]) for name in others if name in self.setting)]
        parts = list(dict.fromkeys(parts)) or ["T=1"]
        return ",".join(parts if self.order == "transformers" else [*parts, f"order={self.order}"])

    @property
    def setting(self) -> dict[str, Any]:
        """The built-in fields that are not at their defaults, as flags and configs hold them."""
        changed = {
            name: getattr(self, name) for name, option in OPTIONS.items() if getattr(self, name) != option.default
        }
        return changed if self.order == "transformers" else changed | {"order": self.order}

    def _steps_in(self, order: str) -> tuple[Step, ...]:
        steps = {}  # by the name of their place
        for name, stage in STAGES.items():
            if getattr(self, name) != stage.option.default:
                options = {key: getattr(self, key) for key in stage.wants if key in OPTIONS}
                steps[stage.replaces or name] = Step(stage, getattr(self, name), options)
        before, _, after = (part.split() for part in ORDERS[order].partition("*"))
        lacking = [
            name for name in dict.fromkeys((*ORDERS["transformers"].split(), *STAGES)) if name not in before + after
        ]
        found = [steps[name] for name in before + lacking if name in steps]
        found += [users_step(function, value) for function, value in self.custom.items()]
        found += [steps[name] for name in after if name in steps]
        return tuple(sorted(found, key=lambda step: {"penalty": 0, "search": 2}.get(step.stage.kind, 1)))

    @cached_property
    def _processor(self) -> BareProcessor:
        return BareProcessor(self)

    def _refuse_search(self) -> None:
        if self.search:
            raise InputError(
                f"{self.search.label} has no next-token distribution apart from a generation. Use generate."
            )

    def checked(self, logits: Any, history: Any) -> tuple[Tensor, Tensor | None]:
        """Logits in float32 or better, and a history for each of their rows if any stage reads it."""
        if not isinstance(logits, Tensor):
            logits = torch.as_tensor(logits)
        if logits.ndim == 0 or logits.shape[-1] == 0:
            raise InputError(f"Logits need a last dimension of at least one token, not the shape {(*logits.shape,)}.")
        logits = logits if logits.dtype in (torch.float32, torch.float64) else logits.float()
        if not self.reads_history:
            return logits, None
        ids = torch.as_tensor(() if history is None else history, device=logits.device)
        if ids.numel() and (ids.is_floating_point() or ids.min() < 0 or ids.max() >= logits.shape[-1]):
            raise InputError(f"history must hold token ids, from 0 to {logits.shape[-1] - 1}.")
        try:
            return logits, ids.long().expand(*logits.shape[:-1], ids.shape[-1])
        except (RuntimeError, IndexError):
            raise InputError(
                f"history {(*ids.shape,)} needs a row for each row of logits {(*logits.shape,)}."
            ) from None

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, which holds functions that cannot be pickled."""
        return {name: getattr(self, name) for name in (*OPTIONS, "order", "custom")}

    def __repr__(self) -> str:
        fields = self.setting | ({"custom": self.custom} if self.custom else {})
        return f"Sampler({', '.join(f'{name}={value!r}' for name, value in fields.items())})"


_PRIVATE = torch.Generator()  # sampling never touches the global random state
_PRIVATE.seed()
