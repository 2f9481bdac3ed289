"""A sampler inside transformers' `generate`. This file does not import transformers."""

import inspect
import math
import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from minigpt.corpora.pretrained_tokenizer import PretrainedTokenizer
from minigpt.decoding.additive import additive_scores
from minigpt.decoding.processor_mask import Mask
from minigpt.decoding.state import SamplerState, checked_logits
from minigpt.limits import InputError

if TYPE_CHECKING:
    from minigpt.decoding.sampler import Sampler

# The settings of transformers that change the distribution, each with the value that switches it off.
WHEN_DRAWING: dict[str, Any] = {
    "temperature": 1.0,
    "top_p": 1.0,
    "typical_p": 1.0,
    "epsilon_cutoff": 0.0,
    "eta_cutoff": 0.0,
    **dict.fromkeys(("top_k", "min_p", "top_h")),
}
ALWAYS: dict[str, Any] = {
    "repetition_penalty": 1.0,
    "encoder_repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "encoder_no_repeat_ngram_size": 0,
    "min_length": 0,
    **dict.fromkeys(("min_new_tokens", "bad_words_ids", "sequence_bias", "guidance_scale", "watermarking_config")),
    **dict.fromkeys(("suppress_tokens", "begin_suppress_tokens", "forced_bos_token_id", "forced_eos_token_id")),
    **dict.fromkeys(("exponential_decay_length_penalty", "penalty_alpha", "dola_layers", "token_healing")),
    **dict.fromkeys(("renormalize_logits", "remove_invalid_values")),
}
CURE = "Use model.generate(**inputs, **sampler.generate_kwargs(inputs))."
UNASKED_TOP_K = 50
TEXTS_REMEMBERED = 128  # beyond those of the last call
SAMPLERS_REMEMBERED = 8
_current = threading.local()  # the processors of the generation that this thread is running


def generate_kwargs(sampler: "Sampler", inputs: Mapping[str, Any], tokenizer: Any = None) -> dict[str, Any]:
    """Returns the arguments that make transformers' `generate` draw from exactly this sampler, for these inputs."""
    if not isinstance(inputs, Mapping) or isinstance(inputs.get("input_ids"), list):
        raise InputError('generate_kwargs takes all that the tokenizer returns, given return_tensors="pt".')
    if sampler.search in ("best_of", "particles"):
        raise InputError(f"transformers cannot do the search of {sampler.label}. Use minigpt.load(...).generate.")
    if "input_ids" not in inputs:  # transformers then starts from its start token
        processor = Processor(sampler, [1], 1, tokenizer)
    else:
        untyped = _padding_of(inputs.get("attention_mask"))
        if encodings := getattr(inputs, "encodings", None):  # these mark the padding and the start tokens
            untyped = [[*each.special_tokens_mask, 0].index(0) for each in encodings]
        processor = Processor(sampler, untyped, inputs["input_ids"].shape[-1], tokenizer)
    search: dict[str, Any] = {"do_sample": sampler.num_beams == 1, "num_beams": sampler.num_beams}
    if sampler.num_beams > 1:
        search |= {"length_penalty": sampler.length_penalty, "early_stopping": False}
    if processor.mask:
        search |= {"stopping_criteria": [processor.mask.has_ended]}
    return WHEN_DRAWING | ALWAYS | search | {"logits_processor": [processor]}


class Processor:
    """A logits processor for one batch of prompts.

    `untyped` says how many tokens of padding and start tokens come before each prompt. They are not history.
    """

    def __init__(
        self, sampler: "Sampler", untyped: list[int], prompt_length: int | None, tokenizer: Any = None
    ) -> None:
        self.sampler, self.untyped, self.prompt_length = sampler, untyped, prompt_length
        self.token_count = None if tokenizer is None else len(tokenizer)
        self.tokenizer = None
        if tokenizer is not None and (sampler.logit_bias or sampler.is_constrained or sampler.dry_breakers):
            self.tokenizer = _as_ours(tokenizer)
        self.mask = Mask(sampler, self.tokenizer, prompt_length or 0) if sampler.is_constrained else None
        self._step_after: dict[tuple[int, ...], _Step] = {}  # by the text that came before the step

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        """Returns scores (B, V) whose softmax is the sampler's probabilities, and which beam search can add up."""
        logits = checked_logits(scores)
        # A model may have more logits than tokens. An export's extra logits are -inf.
        token_count = min(self.token_count or logits.shape[1], int((logits.amax(0) > -math.inf).nonzero()[-1]) + 1)
        rows_per_prompt = len(logits) // len(self.untyped)  # beams, or several samples
        untyped = torch.tensor(self.untyped).repeat_interleave(rows_per_prompt)
        result = torch.full_like(logits, -math.inf)
        for count in untyped.unique().tolist():  # the rows with the same padding go through together
            rows = untyped == count
            result[rows, :token_count] = self._process(logits[rows, :token_count], input_ids[rows], count)
        return self.mask.pad_ended(input_ids, result) if self.mask else result

    def _process(self, logits: Tensor, ids: Tensor, untyped: int) -> Tensor:
        token_count, history = logits.shape[1], ids[:, untyped:]
        if self.sampler.reads_history and history.numel() and history.max() >= token_count:  # an unknown character
            logits = F.pad(logits, (0, int(history.max()) + 1 - token_count), value=-math.inf)
        tokens = self.tokenizer.tokens[: logits.shape[1]] if self.tokenizer else None
        state = SamplerState.for_logits(self.sampler, logits, history, tokens, self.tokenizer)
        state.prompt_length = self.prompt_length - untyped if self.prompt_length else 0
        state.matchers = self.mask.matchers(ids, untyped) if self.mask else None
        if self.sampler.mirostat_tau:
            return self._with_mirostat(logits, state, ids)[:, :token_count]
        return additive_scores(self.sampler, logits, state)[:, :token_count]

    def _with_mirostat(self, logits: Tensor, state: SamplerState, ids: Tensor) -> Tensor:
        """Each row finds its cut-off by its text, and not by its place or by the last call.

        That is because transformers reorders beams. With an assistant model, it also tries tokens ahead and goes back.
        """
        texts = [tuple(row) for row in ids.tolist()]
        for row, text in enumerate(texts):
            if len(text) != self.prompt_length and (step := self._step_after.get(text[:-1])):
                state.mu[row] = step.mu_after(text[-1], self.sampler)
        scores = additive_scores(self.sampler, logits, state)
        for text, mu, probs in zip(texts, state.mu, scores.softmax(-1), strict=True):
            self._step_after.pop(text, None)
            self._step_after[text] = _Step(mu, probs)
        remembered = TEXTS_REMEMBERED + 2 * len(self.untyped) * len(texts)
        self._step_after = dict(list(self._step_after.items())[-remembered:])
        return scores


@lru_cache(2)
def _as_ours(tokenizer: Any) -> PretrainedTokenizer:
    return PretrainedTokenizer(tokenizer, len(tokenizer))


class _Step(NamedTuple):
    """Mirostat's cut-off for one text, and the probabilities that its next token was drawn from."""

    mu: Tensor
    probs: Tensor

    def mu_after(self, token: int, sampler: "Sampler") -> Tensor:
        if token >= len(self.probs):  # this is padding after a sample's end
            return self.mu
        tokens = torch.tensor([[token]], device=self.probs.device)
        state = SamplerState(sampler, tokens[:, :0])
        state.mu = self.mu[None]
        state.append(tokens, self.probs[None])
        return state.mu[0]


def call_as_logits_processor(sampler: "Sampler", input_ids: Tensor, scores: Tensor) -> Tensor:
    """Serves `generate(logits_processor=[sampler])`, and direct calls of a sampler.

    A processor is only given ids and scores. So this looks up the call stack for transformers' `generate`, and reads
    the padding and the settings from its variables.
    """
    if sampler.search:
        raise InputError(f"A logits processor cannot search. {CURE}")
    variables = _variables_of_generate()
    config = variables.get("generation_config")  # each call of `generate` makes its own
    if vars(_current).get("config") is not config:
        _current.config, _current.processors = config, {}
    processors = vars(_current).setdefault("processors", {})
    if id(sampler) not in processors:
        if len(processors) > SAMPLERS_REMEMBERED:
            processors.clear()
        processors[id(sampler)] = _inside_generate(sampler, variables) if variables else Processor(sampler, [0], None)
    result = processors[id(sampler)](input_ids, scores)
    if variables:
        _refuse_an_unasked_top_k(variables, result)
    return result


def _refuse_an_unasked_top_k(variables: Mapping[str, Any], scores: Tensor) -> None:
    """When it draws, transformers keeps only 50 tokens unless it is told otherwise."""
    config = variables["generation_config"]
    is_unasked = config.do_sample and config.top_k == UNASKED_TOP_K and "top_k" not in variables["kwargs"]
    if is_unasked and (scores > -math.inf).sum(-1).max() > UNASKED_TOP_K:
        raise InputError(
            f"transformers would add its own top_k={UNASKED_TOP_K}. To switch that off, give generate top_k=0."
        )


def _inside_generate(sampler: "Sampler", variables: Mapping[str, Any]) -> Processor:
    model, config, arguments = variables["self"], variables["generation_config"], variables["kwargs"]
    for name, off in (ALWAYS | WHEN_DRAWING if config.do_sample else ALWAYS).items():
        value = getattr(config, name, None)
        is_the_models_own = name not in arguments and value == getattr(model.generation_config, name, None)
        if is_the_models_own and value not in (None, off, False):
            raise InputError(f"The model's generation config has {name}={value}, which would apply on top. {CURE}")

    ids = variables["input_ids"]
    padding = _padding_of(variables["model_kwargs"].get("attention_mask"))
    padding = padding * (len(ids) // len(padding))
    # The export of a prose run names an ordinary token as its start token. In a prompt, that token was typed.
    is_prose = hasattr(model.config, "minigpt") and model.config.minigpt["end"] is None
    has_prompt = variables["inputs"] is not None or arguments.get("input_ids") is not None
    start = None if is_prose and has_prompt else config.bos_token_id
    untyped = [count + (row[count] == start) for row, count in zip(ids.tolist(), padding, strict=True)]
    return Processor(sampler, untyped, ids.shape[1])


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
