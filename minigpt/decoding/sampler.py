"""The sampler: how a model's logits become the probabilities that a token is drawn from.

By default the stages run in this order: a constraint, the bias, the penalties, temperature, and then the filters.

To try a stage of your own, pass it as `custom`. To build one in, write its formula in stages.py or penalties.py, and
give it a field and a case in this file. Then add it to RANGES, and to FILTERS or PENALTIES, in options.py. A test names
the step that you forget.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from minigpt.decoding import drawing, engines, options, penalties, processor, stages, user_stages
from minigpt.decoding.options import Stage
from minigpt.decoding.state import SamplerState, checked_logits
from minigpt.limits import InputError


@dataclass(frozen=True, repr=False)
class Sampler:
    """A decoding setting. A stage is on when its field is not at its default, so `Sampler()` changes nothing."""

    temperature: float = 1.0
    """Divides the logits. 0 is greedy."""
    top_k: int | None = None
    """Keeps exactly the k likeliest tokens. 0 and -1 keep all."""
    top_p: float = 1.0
    """Keeps the likeliest tokens, until their mass reaches p."""
    min_p: float = 0.0
    """Keeps the tokens that have at least p times the top token's probability."""
    typical_p: float = 1.0
    """Keeps the tokens whose surprise is nearest to the entropy, until their mass reaches p."""
    epsilon_cutoff: float = 0.0
    """Keeps the tokens with a probability of at least ε."""
    eta_cutoff: float = 0.0
    """Keeps the tokens with a probability of at least min(η, √η · exp(−entropy))."""
    top_n_sigma: float = 0.0
    """Keeps the tokens whose logits are within n standard deviations of the top logit."""
    top_h: float | None = None
    """Keeps the likeliest tokens while their entropy stays under this share of the whole."""
    xtc_probability: float = 0.0
    """With this chance, XTC cuts all the tokens at or over its threshold but the least likely of them."""
    xtc_threshold: float = 0.1
    """The probability from which XTC cuts a token."""
    dynatemp_range: float = 0.0
    """Moves the temperature within ± this: down where the entropy is low, and up where it is high."""
    dynatemp_exponent: float = 1.0
    """Dynatemp raises the entropy's share of its maximum to this power."""
    mirostat_tau: float = 0.0
    """Mirostat 2 aims at this surprise, in bits. Each sample moves its own cut-off as it goes."""
    mirostat_eta: float = 0.1
    """How fast Mirostat moves its cut-off."""
    num_beams: int = 1
    """Beam search writes the likeliest whole text that this many beams find. It is a search, and not a stage."""
    repetition_penalty: float = 1.0
    """For each token in the history, divides a positive logit by this, and multiplies a negative one."""
    penalty_last_n: int | None = None
    """How many of the last tokens the penalties and DRY see. -1 is all, and 0 is none."""
    frequency_penalty: float = 0.0
    """Subtracts this from a token's logit for each time that it is in the history."""
    presence_penalty: float = 0.0
    """Subtracts this, once, from the logit of each token in the history."""
    dry_multiplier: float = 0.0
    """Where a token would extend a repeat of n ≥ allowed tokens, DRY subtracts multiplier × base^(n − allowed)."""
    dry_base: float = 1.75
    """How fast DRY's penalty grows with the length of a repeat."""
    dry_allowed_length: int = 2
    """The shortest repeat that DRY penalises."""
    no_repeat_ngram_size: int = 0
    """Cuts each token that would complete an n-gram which the history has already."""
    order: str | Sequence[str] = "transformers"
    """The order of the stages: transformers, vllm, llama.cpp, or a list of names such as top_k,min_p,temperature."""
    custom: Mapping[Callable[..., Tensor], float] = field(default_factory=dict, hash=False)
    """Stages of your own, each with its value. They run before every filter."""
    logit_bias: Mapping[int | str, float] | None = field(default=None, hash=False)
    """Adds to the logits of tokens, each named by its id or its exact text."""
    ban: Sequence[str] | None = None
    """Texts that the sample never contains, however they are split into tokens."""
    regex: str | None = None
    """A pattern that the whole sample must match. The sample ends when the match cannot go on."""
    json_schema: Mapping[str, Any] | None = field(default=None, hash=False)
    """A schema that the whole sample must match, as JSON."""
    best_of: int = 1
    """Draws this many samples, and keeps the one to which the model gives the highest probability."""
    length_penalty: float = 0.0
    """Beams and best_of rank a text by its log-probability / length^penalty. Over 0, this favours long texts."""
    power: float = 1.0
    """Temperature for whole texts: aims at each text's probability, raised to this power."""
    particles: int | None = None
    """How many weighted texts grow side by side, for power or a constraint. With power it is 64, and otherwise 1."""
    penalties_skip_prompt: bool = False
    """If true, the frequency and presence penalties see only what was written after the prompt, as in vLLM."""
    dry_last_n: int | None = None
    """How many of the last tokens DRY sees, in place of penalty_last_n. -1 is all, and 0 is none."""
    dry_breakers: Sequence[str] | None = None
    """Texts, such as a newline, that end a repeat for DRY. A token that holds one is never penalised by DRY."""
    name: str | None = None
    """The setting's label in tables and plots."""
    engine_note: str = field(default="", compare=False)
    """What `from_engine` switched on unasked, and what it ignored, in words. It is not a part of the setting."""

    def __post_init__(self) -> None:
        vars(self).update(options.checked_fields(self))

    @classmethod
    def from_engine(cls, engine: str, generation_config: Mapping[str, Any] | None = None, **values: Any) -> "Sampler":
        """Returns what these values mean in llama.cpp, ollama, vllm or transformers, with that engine's defaults.

        `generation_config` is what a model's generation_config.json holds. Only transformers reads it.
        """
        return engines.sampler_for(cls, engine, values, generation_config)

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        """The stages that are on, in the order in which they run. Each is a field's name, or a function in `custom`."""
        return options.stages_in_order(self)

    def probs(self, logits: Any, history: Any = None) -> Tensor:
        """Returns the probabilities (..., V) that a token is drawn from, given logits (..., V).

        `history` is the ids so far (..., T), which penalties read. A generation passes its `SamplerState` instead.
        """
        logits = checked_logits(logits)
        if not isinstance(history, SamplerState):
            self.require_token_probs()
            history = SamplerState.for_logits(self, logits, history)
        return self.process(logits, history).softmax(-1)

    def sample(self, logits: Any, generator: torch.Generator | None = None, history: Any = None) -> Tensor:
        """Returns one token id (...) for each row of logits (..., V), drawn from `probs`."""
        return drawing.draw(self.probs(logits, history), generator)

    def process(self, logits: Tensor, state: SamplerState, only: Sequence[Stage] | None = None) -> Tensor:
        """Runs all the stages, or only some, and returns the logits that they leave. A token that was cut has -inf."""
        chain = self.stages if only is None else only
        if 0 < self.xtc_probability < 1 and "xtc_probability" in chain:
            # XTC tosses a coin. So the chain runs once with it and once without, and only Mirostat sees the mixture.
            heads = [stage for stage in chain if stage != "mirostat_tau"]
            tails = [stage for stage in heads if stage != "xtc_probability"]
            logits = stages.mixture(
                self._run(heads, logits, state), self._run(tails, logits, state), self.xtc_probability
            )
            chain = chain[len(heads) :]
        return self._run(chain, logits, state)

    def _run(self, chain: Sequence[Stage], logits: Tensor, state: SamplerState) -> Tensor:
        """This is the one loop over stages. Only dynatemp needs the count of candidates that it keeps on the way."""
        if self.dynatemp_range:
            state.candidates = torch.tensor(logits.shape[-1])
        for stage in chain:
            after = self._apply(stage, logits, state)
            if self.dynatemp_range and stage in options.FILTERS:
                state.candidates = stages.count_candidates(state.candidates, str(stage), logits, after, self.top_k)
            logits = after
        return logits

    def _apply(self, stage: Stage, logits: Tensor, state: SamplerState) -> Tensor:
        match stage:
            case "constraint" if state.matchers:
                return stages.mask(logits, state.matchers.allowed())
            case "constraint":
                raise InputError(
                    "A constraint reads the tokens' texts. Use a run, or generate_kwargs with a tokenizer."
                )
            case "logit_bias":
                return stages.logit_bias(logits, state.bias)
            case "repetition_penalty":
                return penalties.repetition_penalty(logits, state.seen_by(stage), self.repetition_penalty)
            case "frequency_penalty":
                return penalties.frequency_penalty(logits, state.seen_by(stage), self.frequency_penalty)
            case "presence_penalty":
                return penalties.presence_penalty(logits, state.seen_by(stage), self.presence_penalty)
            case "dry_multiplier":
                history = state.seen_by(stage)
                return penalties.dry(
                    logits, history, self.dry_multiplier, self.dry_base, self.dry_allowed_length, state.breakers
                )
            case "no_repeat_ngram_size":
                return penalties.no_repeat_ngram(logits, state.history, self.no_repeat_ngram_size)
            case "temperature":
                return stages.temperature(logits, self.temperature) if self.temperature else stages.greedy(logits)
            case "dynatemp_range":
                return stages.dynatemp(
                    logits, self.temperature, self.dynatemp_range, self.dynatemp_exponent, state.candidates
                )
            case "top_k" if self.top_k:
                return stages.top_k(logits, self.top_k)
            case "top_p":
                return stages.top_p(logits, self.top_p)
            case "min_p":
                return stages.min_p(logits, self.min_p)
            case "typical_p":
                return stages.typical_p(logits, self.typical_p)
            case "epsilon_cutoff":
                return stages.epsilon_cutoff(logits, self.epsilon_cutoff)
            case "eta_cutoff":
                return stages.eta_cutoff(logits, self.eta_cutoff)
            case "top_n_sigma":
                return stages.top_n_sigma(logits, self.top_n_sigma)
            case "top_h" if self.top_h:
                return stages.top_h(logits, self.top_h)
            case "xtc_probability":
                return stages.xtc(logits, self.xtc_threshold)
            case "mirostat_tau":
                return stages.mirostat(logits, state.mu)
            case _ if callable(stage):
                return user_stages.apply(stage, self.custom[stage], logits, state.history)
            case _:
                raise NotImplementedError(f"The stage {stage} has no case in Sampler._apply.")

    def require_token_probs(self) -> None:
        if not self.has_token_probs:
            raise InputError(f"{self.label} has no next-token distribution apart from a generation. Use generate.")

    @property
    def has_token_probs(self) -> bool:
        """Whether the logits and the history alone decide the next token's probabilities."""
        return not self.mirostat_tau and not self.search

    @cached_property
    def search(self) -> str | None:
        """The search that chooses among whole texts, if there is one: num_beams, best_of or particles."""
        return options.search_of(self)

    @cached_property
    def width(self) -> int:
        """How many texts are written for each sample."""
        return self.num_beams * self.best_of * (self.particles or (1 if self.power == 1 else options.PARTICLES))

    def texts_needed_for(self, samples: int) -> int:
        """Returns how many texts are held or written for this many samples. Beam search runs only once for all."""
        return max(samples, self.width) if self.search == "num_beams" else samples * self.width

    @property
    def is_constrained(self) -> bool:
        return "constraint" in self.stages

    @property
    def has_pattern(self) -> bool:
        return self.regex is not None or self.json_schema is not None

    @cached_property
    def reads_history(self) -> bool:
        return any(name in options.PENALTIES for name in self.stages) or any(
            map(user_stages.takes_history, self.custom)
        )

    @cached_property
    def label(self) -> str:
        """A short name, such as `greedy`, `T=0.5` or `T=0.8,top_p=0.9`, unless the setting has a `name`."""
        return self.name or options.label_of(self)

    @property
    def setting(self) -> dict[str, Any]:
        """The built-in fields that are not at their defaults, as flags and config files hold them."""
        return options.changed_fields(self)

    def generate_kwargs(self, inputs: Mapping[str, Any], tokenizer: Any = None) -> dict[str, Any]:
        """Returns the arguments that make transformers' `generate` draw from exactly this sampler, for these inputs."""
        return processor.generate_kwargs(self, inputs, tokenizer)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        """A sampler is also a logits processor for transformers. It returns scores (B, V) whose softmax is `probs`."""
        return processor.call_as_logits_processor(self, input_ids, scores)

    def __repr__(self) -> str:
        fields = self.setting | ({"custom": self.custom} if self.custom else {})
        return f"Sampler({', '.join(f'{name}={value!r}' for name, value in fields.items())})"
