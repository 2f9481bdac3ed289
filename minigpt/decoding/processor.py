"""A sampler inside transformers' `generate`. This file does not import transformers."""

import inspect
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from minigpt.decoding.adaptive import Mirostat
from minigpt.decoding.fast_sampling import additive_scores, require_finite
from minigpt.limits import InputError

if TYPE_CHECKING:
    from minigpt.decoding.sampler import Sampler

# Each setting of transformers that changes the distribution, with the value that switches it off.
SWITCHED_OFF: dict[str, Any] = {
    "temperature": 1.0,
    "top_k": None,
    "top_p": 1.0,
    "typical_p": 1.0,
    "epsilon_cutoff": 0.0,
    "eta_cutoff": 0.0,
    "repetition_penalty": 1.0,
    "encoder_repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "encoder_no_repeat_ngram_size": 0,
    "min_length": 0,
    **dict.fromkeys(("min_p", "top_h", "min_new_tokens", "bad_words_ids", "sequence_bias", "guidance_scale")),
    **dict.fromkeys(("suppress_tokens", "begin_suppress_tokens", "forced_bos_token_id", "forced_eos_token_id")),
    **dict.fromkeys(("exponential_decay_length_penalty", "watermarking_config", "penalty_alpha", "dola_layers")),
    **dict.fromkeys(("token_healing", "renormalize_logits", "remove_invalid_values")),
}
# Of those, transformers applies these only when it draws at random.
DRAWING = ("temperature", "top_k", "top_p", "min_p", "top_h", "typical_p", "epsilon_cutoff", "eta_cutoff")
DRAFTS_REMEMBERED = 128  # Mirostat's state is kept for this many of the last texts, and for one more batch


def generate_kwargs(sampler: "Sampler", inputs: Mapping[str, Any], tokenizer: Any = None) -> dict[str, Any]:
    """Returns the arguments that make transformers' `generate` draw from exactly this sampler, for these inputs."""
    if not isinstance(inputs, Mapping) or isinstance(inputs.get("input_ids"), list):
        raise InputError('generate_kwargs takes all that the tokenizer returns, given return_tensors="pt".')
    processor = Processor(
        sampler, _padding_of(inputs.get("attention_mask")), None if tokenizer is None else len(tokenizer)
    )
    if "input_ids" in inputs:
        processor.prompt_length = inputs["input_ids"].shape[-1]
    search: dict[str, Any] = {"do_sample": sampler.num_beams == 1, "num_beams": sampler.num_beams}
    if sampler.num_beams > 1:
        search |= {"length_penalty": 0.0, "early_stopping": False}
    return SWITCHED_OFF | search | {"logits_processor": [processor]}


class Processor:
    """A logits processor for one batch of prompts. `padding` says how many tokens come before each prompt."""

    def __init__(self, sampler: "Sampler", padding: list[int], vocabulary: int | None = None) -> None:
        self.sampler, self.padding, self.vocabulary = sampler, padding, vocabulary
        self.prompt_length: int | None = None
        self._after: dict[tuple[int, ...], _MirostatStep] = {}

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        """Returns scores (B, V) whose softmax is the sampler's probabilities, and which beam search can add up."""
        require_finite(scores.amax(-1))
        # A model may have logits past its real tokens. An export's are -inf.
        real = self.vocabulary or int((scores.amax(0) > -math.inf).nonzero()[-1]) + 1
        padding = torch.tensor(self.padding).repeat_interleave(
            len(scores) // len(self.padding)
        )  # a prompt has many beams
        result = torch.full_like(scores, -math.inf)
        for count in padding.unique().tolist() if self.sampler.reads_history else [0]:
            rows = padding == count if self.sampler.reads_history else slice(None)
            result[rows, :real] = self._scores(scores[rows, :real], input_ids[rows, count:])
        return self._mirostat(input_ids, result) if self.sampler.mirostat_tau else result

    def _scores(self, logits: Tensor, history: Tensor) -> Tensor:
        size = logits.shape[1]
        if self.sampler.reads_history and history.numel() and history.max() >= size:  # an unknown token is in a prompt
            logits = torch.nn.functional.pad(logits, (0, int(history.max()) + 1 - size), value=-math.inf)
        return additive_scores(self.sampler.steps, *self.sampler.checked(logits, history))[:, :size].to(logits.dtype)

    def _mirostat(self, input_ids: Tensor, logits: Tensor) -> Tensor:
        """Finds each row's state by its text, because transformers reorders beams, and goes back over drafts."""
        rows, steps = [], {}
        for ids, row in zip(map(tuple, input_ids.tolist()), logits, strict=True):
            state = Mirostat(self.sampler.mirostat_tau, self.sampler.mirostat_eta)
            if len(ids) != self.prompt_length and (before := self._after.get(ids[:-1])):
                state.cut_off = before.cut_off
                state.accept(before.log_probs[ids[-1]])
            rows.append(state.cut(row))
            steps[ids] = _MirostatStep(state.cut_off, rows[-1].log_softmax(-1))
        older = [(ids, step) for ids, step in self._after.items() if ids not in steps]
        self._after = dict(older[-DRAFTS_REMEMBERED:]) | steps
        return torch.stack(rows)


class _MirostatStep(NamedTuple):
    cut_off: Tensor
    log_probs: Tensor


class BareProcessor:
    """What `Sampler.__call__` uses when it is passed as `logits_processor=[sampler]`.

    A processor is only given ids and scores. So this looks up the call stack for transformers' `generate`, to learn the
    padding, whether a new generation has begun, and whether the model's own settings would run on top.
    """

    def __init__(self, sampler: "Sampler") -> None:
        self.sampler, self.config = sampler, None
        self.processor = Processor(sampler, [0])

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        variables = _variables_of_generate()
        config = variables.get("generation_config")  # each call of `generate` makes its own
        if config is not self.config:
            self.processor = self._for_new_generation(variables) if variables else Processor(self.sampler, [0])
            self.config = config
        return self.processor(input_ids, scores)

    def _for_new_generation(self, variables: Mapping[str, Any]) -> Processor:
        own, given = variables["self"].generation_config, variables["kwargs"]
        for name, off in SWITCHED_OFF.items():
            value = getattr(variables["generation_config"], name, None)
            is_on = value not in (None, off, False) and (
                variables["generation_config"].do_sample or name not in DRAWING
            )
            if is_on and name not in given and value == getattr(own, name, None):
                raise InputError(
                    f"The model's generation config has {name}={value}, which would apply on top of this sampler. "
                    "Use model.generate(**inputs, **sampler.generate_kwargs(inputs))."
                )
        processor = Processor(self.sampler, _padding_of(variables["model_kwargs"].get("attention_mask")))
        processor.prompt_length = variables["input_ids"].shape[-1]
        return processor


def _variables_of_generate() -> Mapping[str, Any]:
    """Returns the local variables of the outermost `generate` of transformers that is running, or none."""
    frame, variables = inspect.currentframe(), {}
    while frame:
        if frame.f_code.co_qualname == "GenerationMixin.generate":
            variables = frame.f_locals
        frame = frame.f_back
    return variables


def _padding_of(attention_mask: Tensor | None) -> list[int]:
    """Returns how many tokens of padding come before each prompt."""
    if attention_mask is None:
        return [0]
    for number, row in enumerate(attention_mask.tolist(), 1):
        if not any(row):
            raise InputError(f"Prompt {number} is empty, so the model has nothing to read. Give it its start token.")
        if not row[-1]:
            raise InputError('The prompts must be padded on the left. Give the tokenizer padding_side="left".')
    return [row.index(1) for row in attention_mask.tolist()]
