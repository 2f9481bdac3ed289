"""What one sampler does to one row of logits, stage by stage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor

from minigpt.decoding import options
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.state import SamplerState
from minigpt.explaining.reasons import Seen, reason


@dataclass(frozen=True)
class Distribution:
    label: str
    logits: Tensor

    @property
    def probs(self) -> Tensor:
        return self.logits.softmax(-1)

    @property
    def cut(self) -> Tensor:
        """Marks the tokens that can never be drawn. A probability that is only too small for a float is not a cut."""
        return self.logits == -math.inf


@dataclass(frozen=True)
class Effect(Distribution):
    """The distribution after one stage, and a sentence that says what the stage did."""

    why: str


@dataclass(frozen=True)
class Outcome(Distribution):
    """The distribution after all of a sampler's stages."""

    effects: list[Effect]
    beams: list[list[tuple[str, float]]] = field(default_factory=list)
    """For beam search, this has every beam's text and probability after each step."""
    notes: list[str] = field(default_factory=list)
    """For another engine's setting, this says which stages the engine switched on unasked."""


def outcome_of(logits: Tensor, state: SamplerState, tokens: Sequence[str]) -> Outcome:
    """Explains logits (V,), given a state of one row. An effect's numbers are those of the stages up to it."""
    sampler = state.sampler
    effects: list[Effect] = []
    before = logits[None]
    for count, stage in enumerate(sampler.stages, 1):
        so_far = sampler.stages[:count]  # they run again from the start, because XTC mixes two whole chains
        after = shown = sampler.process(logits[None], state, so_far)
        if 0 < sampler.xtc_probability < 1 and "xtc_probability" in so_far:
            if stage == "mirostat_tau":
                before = effects[-1].logits[None]
            else:  # the table shows the mixture, and the sentence tells what happens when XTC's coin says yes
                after = _with_xtc_always(sampler).process(logits[None], state, so_far)
        why = reason(stage, Seen(sampler, state, before[0], after[0], tokens))
        effects.append(Effect(options.stage_label(sampler, stage), shown[0], why))
        before = after
    notes = [sampler.engine_note] if sampler.engine_note else []
    return Outcome(sampler.label, effects[-1].logits if effects else logits, effects, notes=notes)


def _with_xtc_always(sampler: Sampler) -> Sampler:
    return replace(sampler, xtc_probability=1.0)
