"""Follows bans, a pattern or a schema through a generation, and says which tokens may come next.

llguidance does the matching. Shape letters: B texts, V vocabulary.
"""

import json
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper
from numpy.typing import NDArray
from torch import Tensor

from minigpt.decoding.grammars import Rules
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.steering import bias_vector
from minigpt.limits import InputError

if TYPE_CHECKING:
    from minigpt.decoding.sampler import Sampler


class Constraint:
    """The rules of one sampler after one prompt, compiled for the prompt's tokens."""

    def __init__(self, sampler: "Sampler", prompt: Prompt, stops: Sequence[str] = ()) -> None:
        self.ends = list(prompt.ends)
        self.tokens = _token_bytes(prompt.tokenizer, prompt.ends)
        bans = tuple(sampler.ban or ())
        last_ids = prompt.typed_ids[-4 * max(map(len, bans), default=1) :]  # a character has at most four tokens
        prompt_end = b"".join(self.tokens.tokens[i] for i in last_ids).decode(errors="ignore") + prompt.tail
        schema = None if sampler.json_schema is None else json.dumps(sampler.json_schema)
        self.rules = Rules(bans, sampler.regex, schema, tuple(stops), prompt_end)
        self.tail = prompt.tail
        bias = bias_vector(sampler.logit_bias or {}, len(prompt.tokenizer), prompt.tokenizer.tokens)
        self.never = bias.isinf().nonzero()[:, 0].numpy()
        """The tokens with a bias of -inf. A match that needs one is a dead end."""
        self._judges = [_compiled(grammar, _BYTES, self.rules) for grammar in self.rules.grammars()]
        self._verdicts: dict[str, bool] = {}

    def new_matcher(self) -> "Matcher":
        """Returns a matcher at the start of a sample. It refuses a constraint that no sample can satisfy."""
        grammars = self.rules.grammars(self.tail, self.tokens.alphabet, may_stop=True)
        parts = [_compiled(grammar, self.tokens.for_llguidance, self.rules) for grammar in grammars]
        pattern = parts[0] if self.rules.has_pattern else None
        if pattern and self.rules.stops:
            grammar = self.rules.grammars(self.tail, self.tokens.alphabet)[0]
            pattern = _compiled(grammar, self.tokens.for_llguidance, self.rules)
        matcher = Matcher(self, parts, pattern)
        if not matcher.allowed.any() and not (self.rules.has_pattern and self.is_satisfied_by("")):
            raise InputError(self._why_impossible())
        return matcher

    def is_satisfied_by(self, text: str) -> bool:
        """Checks a finished sample from its text alone, whatever the masks did on the way."""
        if text not in self._verdicts:
            data = list(text.encode(errors="replace"))
            self._verdicts[text] = all(
                judge.try_consume_tokens(data) == len(data) and judge.is_accepting()
                for judge in (each.deep_copy() for each in self._judges)
            )
        return self._verdicts[text]

    def _why_impossible(self) -> str:
        if not self.rules.has_pattern:
            return "The bans leave no token that the model can write."
        name = "json_schema" if self.rules.schema else "regex"
        if not _has_a_match(Rules(regex=self.rules.regex, schema=self.rules.schema)):
            return f"No text matches the {name}."
        if not _has_a_match(self.rules):
            return f"Every match of the {name} holds a banned text or a stop."
        or_bias = ", or a token with a bias of -inf" if len(self.never) else ""
        return f"Every match of the {name} needs a character that is not in the model's vocabulary{or_bias}."


class Matcher:
    """Where one text stands in a constraint."""

    def __init__(self, constraint: Constraint, parts: list[LLMatcher], pattern: LLMatcher | None) -> None:
        self.constraint, self.parts = constraint, parts
        self.pattern = pattern
        """The pattern alone, without the stop that may follow it. It is often the first of the parts."""

    @cached_property
    def allowed(self) -> NDArray[np.bool_]:
        """Marks the tokens (V,) that may come next. An end token may come once the text so far is a match."""
        masks = [np.frombuffer(part.compute_logit_bias(), dtype=np.uint8)[:-1] > 0 for part in self.parts]
        allowed = np.logical_and.reduce(masks)
        allowed[self.constraint.ends] = all(part.is_accepting() for part in self.parts)
        allowed[self.constraint.never] = False
        for part in self.parts:
            if part.stop_reason() in ("LexerTooComplex", "ParserTooComplex"):
                raise InputError("The constraint is too complex to follow. Use fewer bans, or a simpler pattern.")
        return allowed

    @property
    def is_complete(self) -> bool:
        """Whether the text is a match that cannot go on."""
        return self.pattern is not None and self.pattern.is_stopped() and not self.pattern.is_error()

    @property
    def is_at_dead_end(self) -> bool:
        """Whether the text is no match, and no token can make it one."""
        return not self.allowed.any() and not all(part.is_accepting() for part in self.parts)

    @property
    def _all_parts(self) -> set[LLMatcher]:
        """The parts and the pattern, each once."""
        return {*self.parts, self.pattern} if self.pattern else set(self.parts)

    def advance(self, token: int) -> None:
        if token not in self.constraint.ends:
            for part in self._all_parts:
                part.consume_token(token)
        vars(self).pop("allowed", None)

    def copy(self) -> "Matcher":
        copies = {part: part.deep_copy() for part in self._all_parts}
        return Matcher(self.constraint, [copies[part] for part in self.parts], self.pattern and copies[self.pattern])


class Matchers:
    """A matcher for each of B texts. Equal texts share one, which is copied when they part."""

    def __init__(self, rows: list[Matcher]) -> None:
        self.rows = rows

    def allowed(self) -> Tensor:
        """Marks the tokens (B, V) that may come next."""
        return torch.from_numpy(np.array([matcher.allowed for matcher in self.rows]))

    def append(self, tokens: list[int]) -> None:
        steps = list(zip(self.rows, tokens, strict=True))
        after = dict.fromkeys(steps, self.rows[0])
        heirs = Counter(matcher for matcher, _ in after)
        for matcher, token in after:
            heirs[matcher] -= 1
            after[matcher, token] = matcher.copy() if heirs[matcher] else matcher  # the last heir takes the original
            after[matcher, token].advance(token)
        self.rows = [after[step] for step in steps]

    def select(self, rows: list[int]) -> None:
        self.rows = [self.rows[row] for row in rows]


class _TokenBytes:
    """A vocabulary as llguidance wants it. It needs an end token, so one is added after the model's own."""

    bos_token_id = None

    def __init__(self, texts: Sequence[str], ends: tuple[int, ...]) -> None:
        written = ["" if token in ends else text for token, text in enumerate(texts)]
        self.tokens = [*map(_as_bytes, written), b"<end>"]
        self.eos_token_id = len(texts)
        self.special_token_ids = [self.eos_token_id]
        self.alphabet = None if any("<0x" in text for text in written) else "".join(sorted(set("".join(written))))
        """The characters that the tokens hold, or None if bytes can spell any character."""
        self.for_llguidance = LLTokenizer(TokenizerWrapper(self))

    def __call__(self, text: bytes) -> list[int]:
        """llguidance asks for a way to encode text, and only uses it for forced tokens, which are switched off."""
        return []


@lru_cache(4)
def _token_bytes(tokenizer: Any, ends: tuple[int, ...]) -> _TokenBytes:
    return _TokenBytes(tokenizer.tokens, ends)


def _as_bytes(text: str) -> bytes:
    """A token that is part of a character is named by its bytes, as in `<0xEC><0x95>`."""
    data = text.encode(errors="replace")
    return re.sub(rb"<0x([89A-F][0-9A-F])>", lambda match: bytes([int(match[1], 16)]), data) if "<0x" in text else data


_BYTES = LLTokenizer("byte")


def _has_a_match(rules: Rules) -> bool:
    matchers = [_compiled(grammar, _BYTES, rules) for grammar in rules.grammars()]
    first_bytes = [np.frombuffer(each.compute_logit_bias(), dtype=np.uint8)[:256] for each in matchers]
    return bool(np.all(first_bytes, axis=0).any())


def _compiled(grammar: str, tokens: LLTokenizer, rules: Rules) -> LLMatcher:
    matcher = LLMatcher(tokens, grammar, log_level=0)
    if problems := [matcher.get_error()] if matcher.is_error() else matcher.get_grammar_warnings():
        name = "json_schema" if rules.schema else "regex" if rules.regex else "list of bans"
        lines = problems[0].splitlines()
        cause = next((line for line in lines if line.startswith("error: ")), lines[0]).removeprefix("error: ")
        raise InputError(f"Cannot use the {name}: {re.sub(r'^at [0-9()]+: ', '', cause)[:200]}")
    return matcher
