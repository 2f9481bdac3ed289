"""A generation, retraced token by token, to explain the choice that comes next."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from minigpt.decoding import options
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

SEARCHED_LOGITS = 2**22  # about the most that are computed per step, to estimate the first token of a search
UNSEEN = -1e4  # the logit of a token that a search can write, but did not


class Trail:
    """Gives the logits that generation sees after a prompt and some written tokens. It remembers the last of them."""

    def __init__(self, model: Model, prompt: Prompt, stops: Sequence[str] = ()) -> None:
        self.model, self.prompt, self.stops = model, prompt, stops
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
        state = SamplerState.after(self.prompt, sampler, stops=self.stops)
        return state, list(self._advance(state, written))

    def token_probs(self, sampler: Sampler, written: Sequence[int]) -> Iterator[float]:
        """Yields the probabilities of `retrace` one at a time."""
        return self._advance(SamplerState.after(self.prompt, sampler, stops=self.stops), written)

    def _advance(self, state: SamplerState, written: Sequence[int]) -> Iterator[float]:
        for logits, token in zip(self.logits(written[:-1]), written, strict=False):
            probs = state.sampler.probs(logits[None], state)
            state.append(torch.tensor([[token]]), probs)
            yield probs[0, token].item()

    def constraint_has_ended(self, sampler: Sampler, written: Sequence[int]) -> bool:
        """Whether the written tokens are a match that cannot go on, or are at a dead end."""
        if not sampler.is_constrained or not written:
            return False
        self.logits(written)  # this refuses an id that is no token
        matchers = self.retrace(sampler, written)[0].matchers
        assert matchers
        return matchers.rows[0].is_complete or not matchers.rows[0].allowed.any()

    def outcome(self, sampler: Sampler, written: Sequence[int] = (), lookahead: int = 8) -> Outcome:
        """Explains the choice after the written tokens. A search looks `lookahead` tokens ahead to make it."""
        logits = checked_logits(self.logits(written)[-1])
        if sampler.mirostat_tau or sampler.is_constrained:
            state = self.retrace(sampler, written)[0]
        else:
            state = SamplerState.after(self.prompt.followed_by(written), sampler)
        outcome = outcome_of(logits, state, self.prompt.tokenizer.tokens)
        if not sampler.search:
            return outcome
        length = Length(tokens=len(written) + lookahead, stops=self.stops)
        writer = Writer(self.model, self.prompt, sampler, length, written=written)
        return _after_beams(outcome, writer) if sampler.search == "num_beams" else _after_search(outcome, writer)


def _after_beams(outcome: Outcome, writer: Writer) -> Outcome:
    skipped, decode = len(writer.written), writer.prompt.tokenizer.decode
    beams = []
    for step in beam_steps(writer.new_batch([0])):
        beams.append([(decode(beam.sample.ids[skipped:]), math.exp(beam.log_prob)) for beam in step])
    only_first_token = torch.full_like(outcome.logits, -math.inf)
    only_first_token[step[0].sample.ids[skipped : skipped + 1] or outcome.logits.argmax()] = 0
    why = f"keeps the {writer.sampler.num_beams} likeliest texts at each step, and writes the best at the end"
    effect = Effect(f"num_beams={writer.sampler.num_beams}", only_first_token, why)
    return replace(outcome, logits=only_first_token, effects=[*outcome.effects, effect], beams=beams)


def _after_search(outcome: Outcome, writer: Writer) -> Outcome:
    """The probabilities of best-of-N and of particles cannot be computed, so this counts their first tokens."""
    sampler, skipped = writer.sampler, len(writer.written)
    draws = max(4, min(8192, SEARCHED_LOGITS // len(outcome.logits)) // sampler.width)
    firsts = [token for sample in writer.write(draws) for token in sample.ids[skipped : skipped + 1]]
    counts = torch.tensor(firsts, dtype=torch.long).bincount(minlength=len(outcome.logits))
    logits = counts.log().clamp(min=UNSEEN).masked_fill(outcome.cut & (counts == 0), -math.inf)
    label = ",".join(options.stage_label(sampler, name) for name in options.SEARCHES if name in sampler.setting)
    ahead = writer.length.tokens - skipped
    why = f"chooses among whole texts. These are the first tokens of {draws:,} samples, of up to {ahead} tokens each"
    return replace(outcome, logits=logits, effects=[*outcome.effects, Effect(label, logits, why)])
