"""A generation, retraced token by token, to explain the choice that comes next."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sample import Length
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.state import SamplerState, checked_logits
from minigpt.decoding.window import Window
from minigpt.explaining.outcome import Effect, Outcome, outcome_of
from minigpt.interfaces import Model
from minigpt.limits import InputError
from minigpt.searches.beam_search import beam_steps
from minigpt.searches.writing import Writer


class Trail:
    """Gives the logits that generation sees after a prompt and some written tokens. It remembers the last of them."""

    def __init__(self, model: Model, prompt: Prompt) -> None:
        self.model, self.prompt = model, prompt
        self._tokens: list[int] = []
        self._logits: list[Tensor] = []

    @torch.inference_mode()
    def logits(self, written: Sequence[int] = ()) -> list[Tensor]:
        """Returns the logits (V,) before each written token, and after the last."""
        if not self._logits or self._tokens[: len(written)] != list(written[: len(self._tokens)]):
            self._window = Window(self.model)
            self._tokens = []
            self._logits = [self.prompt.restrict(self._window.start(self.prompt.ids))[0]]
        for token in written[len(self._tokens) :]:
            if not 0 <= token < len(self._logits[0]):
                raise InputError(f"Token ids go from 0 to {len(self._logits[0]) - 1}, so {token} is none.")
            self._logits.append(self._window.feed(torch.tensor([[token]]))[0])
            self._tokens.append(token)
        return self._logits[: len(written) + 1]

    def retrace(self, sampler: Sampler, written: Sequence[int]) -> tuple[SamplerState, list[float]]:
        """Returns the sampler's state after the written tokens, and the probability that it gave each of them."""
        state, token_probs = SamplerState.after(self.prompt, sampler), []
        for logits, token in zip(self.logits(written[:-1]), written, strict=False):
            probs = sampler.probs(logits[None], state)
            token_probs.append(probs[0, token].item())
            state.append(torch.tensor([[token]]), probs)
        return state, token_probs

    def outcome(self, sampler: Sampler, written: Sequence[int] = (), beam_steps: int = 8) -> Outcome:
        """Explains the choice after the written tokens. Beam search looks `beam_steps` tokens ahead to make it."""
        logits = checked_logits(self.logits(written)[-1])
        if sampler.mirostat_tau:
            state = self.retrace(sampler, written)[0]
        else:
            state = SamplerState.after(self.prompt.followed_by(written), sampler)
        outcome = outcome_of(logits, state, self.prompt.tokenizer.tokens)
        return self._with_beams(outcome, sampler, written, beam_steps) if sampler.num_beams > 1 else outcome

    def _with_beams(self, outcome: Outcome, sampler: Sampler, written: Sequence[int], length: int) -> Outcome:
        writer = Writer(self.model, self.prompt.followed_by(written), sampler, Length(tokens=length))
        steps = list(beam_steps(writer.new_batch([writer.new_sample(0)])))
        decode = self.prompt.tokenizer.decode
        beams = [[(decode(beam.sample.ids), math.exp(beam.log_prob)) for beam in step] for step in steps]
        only_first_token = torch.full_like(outcome.logits, -math.inf)
        only_first_token[steps[-1][0].sample.ids[0]] = 0
        why = f"keeps the {sampler.num_beams} likeliest texts at each step, and writes the best at the end"
        effect = Effect(f"num_beams={sampler.num_beams}", only_first_token, why)
        return replace(outcome, logits=only_first_token, effects=[*outcome.effects, effect], beams=beams)
