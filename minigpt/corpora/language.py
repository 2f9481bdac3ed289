"""Defines a language: a source of text whose true next-token probabilities are known."""

import math
import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from minigpt import limits
from minigpt.corpora.chain import TINY, Beliefs, Chain, Floats, Ints
from minigpt.corpora.language_file import Definition, Rule, read_language
from minigpt.corpora.tokenizer import Vocabulary
from minigpt.corpora.windows import Validation
from minigpt.interfaces import Framing
from minigpt.limits import InputError
from minigpt.support.streams import Purpose, stream

BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parent / "languages").glob("*.yaml"))}


class Language:
    """A language is a hidden Markov chain whose edges emit characters."""

    context = sys.maxsize  # as the `Truth`, it sees the whole history
    prefix: Sequence[int] = ()

    def __init__(self, name: str, definition: Definition) -> None:
        self.name = name
        self.rules = definition.rules
        self.description = definition.description
        self.tokenizer = Vocabulary(sorted({character for rule in self.rules for character in rule.emit}))
        totals: dict[str, float] = defaultdict(float)
        for rule in self.rules:
            totals[rule.state] += rule.weight
        self.states = {state: i for i, state in enumerate(totals)}
        ids = {token: i for i, token in enumerate(self.tokenizer.tokens)}
        self.chain = Chain(
            len(ids),
            [
                (self.states[state], [ids[c] for c in emit], self.states[to], weight / totals[state])
                for state, emit, to, weight in self.rules
                if weight
            ],
        )
        opening = self.next_token_probs("")
        self.prompt = definition.prompt or max(opening, key=opening.__getitem__)
        self.next_token_probs(self.prompt)  # refuses an impossible prompt

    @classmethod
    def load(cls, source: str | os.PathLike[str]) -> "Language":
        """Returns the built-in language with this name, or the language in this YAML file."""
        path = BUILT_IN.get(source, Path(source)) if isinstance(source, str) else Path(source)
        if path.is_dir():
            raise InputError(f"{source} is a folder, not a language. To learn the text in it, use --text.")
        if not path.is_file():
            raise InputError(
                f"{source} is no built-in language and no file. Give a YAML file, or one of: {', '.join(BUILT_IN)}."
            )
        definition = read_language(path)
        try:
            return cls(path.stem, definition)
        except InputError as error:
            raise InputError(f"{path}: {'prompt: ' if definition.prompt else ''}{error}") from None

    @cached_property
    def lead_in(self) -> str:
        """Returns a text that leaves the language in its first state, between phrases. It goes before a beginning."""
        return self.tokenizer.decode(self.chain.lead_in(32, stream(Purpose.LEAD_IN)))

    @cached_property
    def framing(self) -> Framing:
        return Framing(tuple(self.tokenizer.encode(self.lead_in)))

    def next_token_probs(self, context: str) -> dict[str, float]:
        """Returns the next token's exact distribution, given this context and nothing before it."""
        ids = self.tokenizer.encode(context)
        for _, t, probs in self.chain.truth(np.array([ids], dtype=np.int64)):
            if not probs.any():
                before = self.tokenizer.decode(ids[: t - 1][-20:])
                culprit = self.tokenizer.tokens[ids[t - 1]]
                raise InputError(
                    f"The language {self.name} cannot produce this text: {culprit!r} (character {t}) "
                    f"is impossible after {before!r}."
                )
        return dict(zip(self.tokenizer.tokens, probs[0].tolist(), strict=True))

    def sample(self, length: int = 100, prompt: str = "", seed: int = 0) -> str:
        """Returns `length` characters drawn from the language, to follow the prompt."""
        limits.check("length", length, least=0)
        limits.check_whole("seed", seed, least=0)
        self.next_token_probs(prompt)  # refuses an impossible one
        beliefs = Beliefs.after(self.chain, self.tokenizer.encode(prompt))
        random = stream(Purpose.SAMPLE, seed, 0)
        node = random.choice(beliefs.node, p=beliefs.weight)
        return self.tokenizer.decode(self.chain.text(length, random, int(node)).tolist())

    def probability(self, text: str, prompt: str = "") -> float:
        """Returns the probability that the text follows the prompt. For a long text, use `log_probability`."""
        return math.exp(self.log_probability(text, prompt))

    def log_probability(self, text: str, prompt: str = "") -> float:
        """Returns the natural log of the probability that the text follows the prompt, or -inf if it cannot."""
        self.next_token_probs(prompt)
        beliefs = Beliefs.after(self.chain, self.tokenizer.encode(prompt))
        total = 0.0
        if not self.tokenizer.knows(text):
            return -math.inf
        for token in self.tokenizer.encode(text):
            p = beliefs.probs()[0, token]
            if not p:
                return -math.inf
            total += math.log(p)
            beliefs.advance(np.array([token]))
        return total

    def new_cache(self) -> "_BeliefCache":
        return _BeliefCache(self.chain)

    @property
    def usual_context(self) -> int:
        """Returns a default context length, from 16 to 64.

        Within those bounds, it holds the longest emission whole even after generation drops an eighth of it.
        """
        longest = max(len(rule.emit) for rule in self.rules if rule.weight)
        return min(64, max(16, 8 * math.ceil(longest / 7)))

    def hidden_from(self, context: int) -> float:
        """Returns the nats per token that a perfect model loses by seeing only the last `context` tokens."""
        earlier = min(max(self.usual_context, *(len(rule.emit) for rule in self.rules)), 256)
        count = min(max(2**22 // len(self.chain.p), 128), 2048)  # each window starts on every edge
        ids = self.chain.windows(count, earlier + context, stream(Purpose.VALIDATION))
        whole = self._last_truth(ids)
        seen = self._last_truth(ids[:, earlier:])
        log_ratio = np.log(np.maximum(whole, TINY) / np.maximum(seen, TINY))
        kl = np.sum(whole * log_ratio, axis=1)
        return float(np.mean(kl))

    def _last_truth(self, ids: Ints) -> Floats:
        return np.concatenate([probs for _, t, probs in self.chain.truth(ids) if t == ids.shape[1]])

    def truth_after(self, ids: Sequence[int], context: int | None = None) -> torch.Tensor:
        """Returns the true next-token distribution (V,), given only the last `context` ids, or all of them."""
        visible = ids if context is None else ids[-context:]
        probs = self.next_token_probs(self.tokenizer.decode(visible))
        return torch.tensor(list(probs.values()))

    def validation(self, context: int, count: int | None = None) -> Validation:
        """Returns the validation windows, with the truth at each position. They do not depend on a run's seed."""
        V = len(self.tokenizer)
        count = min(max(2**20 // (context * V), 256), 4096) if count is None else count
        limits.check("windows", count, least=2)
        limits.check("true probabilities in the windows", count * context * V)
        drawn = self.chain.windows(count, context, stream(Purpose.VALIDATION))
        ids, repeats = np.unique(drawn, axis=0, return_counts=True)
        truth = np.empty((len(ids), context, V), dtype=np.float32)
        for rows, t, probs in self.chain.truth(ids):
            if t > 0:
                truth[rows, t - 1] = np.where(probs > 0, np.maximum(probs, 1e-37), 0)  # possible in float32 too
        weights = torch.from_numpy(repeats).float().unsqueeze(1).expand(-1, context)
        return Validation(torch.from_numpy(ids), torch.from_numpy(truth), weights)

    def record(self) -> dict[str, Any]:
        """Returns the language's definition in plain values, as a checkpoint holds it."""
        return {"name": self.name, "rules": [list(rule) for rule in self.rules], "prompt": self.prompt}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Language":
        return cls(record["name"], Definition([Rule(*rule) for rule in record["rules"]], record["prompt"], ""))

    def __repr__(self) -> str:
        size = f"tokens={len(self.tokenizer)}, states={len(self.states)}, edges={len(self.rules)}"
        return f"Language({self.name!r}, {size}, prompt={self.prompt!r})"


class _BeliefCache:
    """This class offers the forward algorithm through the `Cache` interface, so a language can act as a model."""

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self.clear()

    def feed(self, ids: torch.Tensor) -> torch.Tensor:
        for tokens in ids.numpy().T:
            self.beliefs.advance(tokens)
        return torch.from_numpy(self.beliefs.probs()).log().float()

    def select(self, rows: torch.Tensor) -> None:
        self.beliefs.select(rows.numpy())

    def clear(self) -> None:
        self.beliefs = Beliefs(self.chain)
