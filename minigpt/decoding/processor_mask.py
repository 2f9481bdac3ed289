"""A constraint inside transformers' `generate`, which only shows a processor the ids so far."""

import math
import warnings
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from minigpt.corpora.pretrained_tokenizer import PretrainedTokenizer
from minigpt.decoding.constraint import Constraint, Matcher, Matchers
from minigpt.decoding.prompt import Prompt
from minigpt.limits import InputError

if TYPE_CHECKING:
    from minigpt.decoding.sampler import Sampler

Text = tuple[int, ...]
MATCHERS_REMEMBERED = 64  # beyond four per row


class Mask:
    """transformers reorders beams and may go back. So each row finds its matcher by its text, and not by its place."""

    def __init__(self, sampler: "Sampler", tokenizer: PretrainedTokenizer | None, prompt_length: int) -> None:
        if tokenizer is None:
            raise InputError("A constraint reads the tokens' texts. Use sampler.generate_kwargs(inputs, tokenizer).")
        self.sampler, self.tokenizer, self.prompt_length = sampler, tokenizer, prompt_length
        end = tokenizer.wrapped.eos_token_id
        self.ends = () if end is None else (end,)
        self._at_start: dict[Text, Matcher] = {}
        self._after: dict[Text, Matcher] = {}

    def matchers(self, ids: Tensor, untyped: int) -> Matchers:
        texts = [tuple(row) for row in ids.tolist()]
        for prompt in {text[: self.prompt_length] for text in texts} - self._at_start.keys():
            given = Prompt(list(prompt), self.tokenizer, self.ends, lead_in=untyped)
            self._at_start[prompt] = Constraint(self.sampler, given).new_matcher()
        return Matchers([self._matcher_after(text) for text in texts])

    def has_ended(self, input_ids: Tensor, scores: Any = None, **_: Any) -> Tensor:
        """This is a stopping criterion. It marks the rows (B,) that are a complete match, or at a dead end."""
        matchers = [self._matcher_after(tuple(row)) for row in input_ids.tolist()]
        self._after = dict(list(self._after.items())[-MATCHERS_REMEMBERED - 4 * len(matchers) :])
        if self.sampler.num_beams == 1 and any(matcher.is_at_dead_end for matcher in matchers):
            warnings.warn("A sample reached a dead end, and does not satisfy the constraint.", stacklevel=2)
        return torch.tensor([each.is_complete or not each.allowed.any() for each in matchers], device=input_ids.device)

    def pad_ended(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        """If a model has no end token, transformers goes on drawing for rows that have ended. This pads them."""
        filler = [*self.ends, self.tokenizer.wrapped.pad_token_id][0]
        if filler is not None:
            has_ended = self.has_ended(input_ids)
            scores[has_ended] = -math.inf
            scores[has_ended, filler] = 0
        return scores

    def _matcher_after(self, text: Text) -> Matcher:
        if len(text) == self.prompt_length:
            return self._at_start[text]
        if text not in self._after:
            known = len(text) - 1 if text[:-1] in self._after else self.prompt_length
            matcher = self._matcher_after(text[:known]).copy()
            for token in text[known:]:
                if not matcher.is_complete and matcher.allowed[token : token + 1].any():
                    matcher.advance(token)
            self._after[text] = matcher
        return self._after[text]
