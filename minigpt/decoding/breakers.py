"""Finds the tokens that spell DRY's breakers, which are the texts at which a repeat ends."""

from collections import defaultdict
from contextlib import suppress
from functools import lru_cache

import torch

from minigpt.corpora.pretrained_tokenizer import PretrainedTokenizer
from minigpt.decoding.penalties import Breakers
from minigpt.interfaces import Tokenizer
from minigpt.limits import InputError

LONGEST_TAIL = 20  # llama.cpp compares this many tokens after the first token of a breaker


@lru_cache(8)
def find_breakers(texts: tuple[str, ...], tokens: tuple[str, ...], tokenizer: Tokenizer | None) -> Breakers:
    """Finds the tokens that hold a breaker, and those that end with its first part, as llama.cpp does."""
    heads: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for text in texts:
        heads[()] += [i for i, token in enumerate(tokens) if text in token]
        for size in range(1, len(text)):
            if ids := [i for i, token in enumerate(tokens) if token.endswith(text[:size]) and text not in token]:
                with suppress(InputError):  # a breaker that the vocabulary cannot spell never comes
                    heads[tuple(_spelling(text[size:], tokens, tokenizer)[:LONGEST_TAIL])] += ids
    return {tail: torch.tensor(ids) for tail, ids in heads.items() if ids}


def _spelling(text: str, tokens: tuple[str, ...], tokenizer: Tokenizer | None) -> list[int]:
    """Returns a text's ids, with no start token. With no tokenizer, it takes the longest token that fits each time."""
    if isinstance(tokenizer, PretrainedTokenizer):
        return tokenizer.encode(text, start=False)
    if tokenizer is not None:
        return tokenizer.encode(text)
    longest = max(filter(text.startswith, tokens), key=len, default="")
    if not longest:
        raise InputError(f"No token starts the text {text!r}.")
    rest = text.removeprefix(longest)
    return [tokens.index(longest), *(_spelling(rest, tokens, None) if rest else [])]
