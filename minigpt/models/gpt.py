"""MiniGPT: token ids in, logits out.

Shape letters: B batch, T tokens, V vocabulary, C width, H heads, D = C / H.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from minigpt import limits
from minigpt.models.kernels import Dropout, Linear, attend, rms_norm, rotate, squared_relu

ROTARY_BASE = 50.0  # words are a few characters long, so positions turn faster than in a word-level GPT


@dataclass(frozen=True)
class Shape:
    """Everything that decides which weights a MiniGPT has."""

    vocabulary: int
    block: Literal["classic", "modern"] = "classic"
    layers: int = 1
    heads: int = 1
    width: int = 16
    context: int = 8
    expansion: int = 4

    def __post_init__(self) -> None:
        if self.block not in ("classic", "modern"):
            raise limits.InputError(f"block must be classic or modern, not {self.block!r}.")
        for name in ("vocabulary", "layers", "heads", "width", "context", "expansion"):
            limits.check(name, getattr(self, name))
        multiple = self.heads * (2 if self.block == "modern" else 1)  # rotary turns pairs
        if self.width % multiple:
            raise limits.InputError(
                f"width {self.width} does not split into {self.heads} heads. Use a multiple of {multiple}."
            )
        per_layer = (4 + 2 * self.expansion) * self.width
        limits.check("parameters", (self.layers * per_layer + 2 * self.vocabulary + self.context) * self.width)

    @property
    def activations(self) -> int:
        """About how many numbers a training step keeps for one window."""
        per_layer = (12 + 3 * self.expansion) * self.width + 2 * self.heads * self.context
        return self.context * (self.layers * per_layer + 3 * self.vocabulary)


class LayerCache:
    """The keys and values that one layer has computed so far."""

    def __init__(self, keys: Tensor) -> None:
        self.keys, self.values = keys, torch.empty_like(keys)  # (B, H, context, D)
        self.length = 0

    def extend(self, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        start, new = self.length, k.shape[2]
        self.length += new
        self.keys.narrow(2, start, new).copy_(k)
        self.values.narrow(2, start, new).copy_(v)
        return self.keys.narrow(2, 0, self.length), self.values.narrow(2, 0, self.length)

    def select(self, rows: Tensor) -> "LayerCache":
        """A cache of these rows of the batch."""
        chosen = LayerCache(self.keys.new_empty(len(rows), *self.keys.shape[1:]))
        chosen.extend(*(x.narrow(2, 0, self.length).index_select(0, rows) for x in (self.keys, self.values)))
        return chosen


class Attention(nn.Module):
    """Causal self-attention. Given `turns`, queries and keys are normalised and rotated by position."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads = shape.heads
        self.qkv = Linear(shape.width, 3 * shape.width, bias=False)

    def forward(self, h: Tensor, turns: Tensor | None, cache: LayerCache | None) -> Tensor:
        B, T, C = h.shape
        qk, v = self.qkv(h).view(B, T, 3, self.heads, -1).permute(2, 0, 3, 1, 4).split_with_sizes((2, 1))
        if turns is not None:
            qk = rms_norm(rotate(qk, turns))
        (q, k), v = qk.unbind(), v.squeeze(0)  # each (B, H, T, D)
        if cache is not None:
            k, v = cache.extend(k, v)
        return attend(q, k, v).transpose(1, 2).reshape(B, T, C)


class ClassicBlock(nn.Module):
    """The textbook block: add, then normalise."""

    def __init__(self, shape: Shape, dropout: Dropout) -> None:
        super().__init__()
        width, hidden = shape.width, shape.expansion * shape.width
        self.attention = Attention(shape)
        self.attention_norm = nn.LayerNorm(width)
        self.up, self.down = Linear(width, hidden), Linear(hidden, width)
        self.ffn_norm = nn.LayerNorm(width)
        self.dropout = dropout

    def forward(self, h: Tensor, turns: Tensor | None, cache: LayerCache | None) -> Tensor:
        h = self.attention_norm(h + self.dropout(self.attention(h, turns, cache)))
        return self.ffn_norm(h + self.dropout(self.down(F.gelu(self.up(h)))))


class ModernBlock(nn.Module):
    """The fast learner: normalise, then add. It starts as the identity."""

    def __init__(self, shape: Shape, dropout: Dropout) -> None:
        super().__init__()
        width, hidden = shape.width, shape.expansion * shape.width
        self.attention = Attention(shape)
        self.mix = Linear(width, width, bias=False)
        self.up, self.down = Linear(width, hidden, bias=False), Linear(hidden, width, bias=False)
        self.dropout = dropout
        nn.init.zeros_(self.mix.weight)
        nn.init.zeros_(self.down.weight)

    def forward(self, h: Tensor, turns: Tensor | None, cache: LayerCache | None) -> Tensor:
        h = h + self.dropout(self.mix(self.attention(rms_norm(h), turns, cache)))
        return h + self.dropout(self.down(squared_relu(self.up(rms_norm(h)))))


class MiniGPT(nn.Module):
    """Maps token ids (B, T) to the logits (B, T, V) of each position's next token."""

    turns: Tensor

    def __init__(self, shape: Shape, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape, self.context = shape, shape.context
        self.modern = shape.block == "modern"
        block = ModernBlock if self.modern else ClassicBlock
        self.tokens = nn.Embedding(shape.vocabulary, shape.width)
        self.dropout = Dropout(dropout)
        self.blocks = nn.ModuleList(block(shape, self.dropout) for _ in range(shape.layers))
        self.head = Linear(shape.width, shape.vocabulary, bias=not self.modern)
        if self.modern:
            self.register_buffer("turns", _turns(shape), persistent=False)
            nn.init.zeros_(self.head.weight)
        else:
            self.positions = nn.Embedding(shape.context, shape.width)

    @classmethod
    def from_weights(cls, shape: Shape, weights: Mapping[str, Tensor]) -> "MiniGPT":
        """In float32 and in eval mode. The caller's random state is left alone."""
        with torch.random.fork_rng(devices=[]):
            model = cls(shape).float().eval()
        model.load_state_dict({name.removeprefix("model."): weight for name, weight in weights.items()})
        return model

    def forward(self, ids: Tensor, cache: list[LayerCache] | None = None) -> Tensor:
        """With a cache, `ids` are the tokens that follow those in it, and it grows by them."""
        start = cache[0].length if cache else 0
        end = start + ids.shape[1]
        if end > self.context:
            raise limits.InputError(f"The model sees {self.context} tokens at most, and was given {end}.")
        h = self.tokens(ids)  # (B, T, C)
        if torch.is_autocast_enabled(h.device.type):  # or every sum and norm below would stay in float32
            h = h.to(torch.get_autocast_dtype(h.device.type))
        if self.modern:
            h, turns = rms_norm(h), self.turns[start:end]
        else:
            h, turns = h + self.positions(torch.arange(start, end, device=ids.device)), None
        for i, block in enumerate(self.blocks):
            h = block(h, turns, cache[i] if cache else None)
        return self.head(rms_norm(h) if self.modern else h)

    def new_cache(self, batch: int) -> list[LayerCache]:
        """An empty KV cache, which the caller owns."""
        size = (batch, self.shape.heads, self.context, self.shape.width // self.shape.heads)
        return [LayerCache(self.head.weight.new_empty(size)) for _ in self.blocks]


def _turns(shape: Shape) -> Tensor:
    """The cosine and sine (context, D / 2, 2) by which each position turns each pair of a head."""
    size = shape.width // shape.heads
    speeds = ROTARY_BASE ** -(torch.arange(0, size, 2) / size)
    angles = torch.outer(torch.arange(shape.context), speeds)
    return torch.stack((angles.cos(), angles.sin()), dim=-1)
