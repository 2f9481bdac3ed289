"""MiniGPT: token ids in, logits out.

Shape letters: B batch, T tokens, V vocabulary, C width, H heads, D = C / H.
"""

from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from minigpt import limits

ROTARY_BASE = 50.0  # tokens are a few characters long, so positions turn faster than in a word-level GPT
RMS_EPSILON = 1e-12


@dataclass(frozen=True)
class Shape:
    """The sizes that decide which weights a MiniGPT has."""

    vocabulary: int
    block: Literal["classic", "modern"] = "classic"
    layers: int = 1
    heads: int = 1
    width: int = 16
    context: int = 8
    expansion: int = 4

    def __post_init__(self) -> None:
        limits.check_shape(**vars(self))


class MiniGPT(nn.Module):
    """Maps token ids (B, T) to the logits (B, T, V) of each position's next token."""

    def __init__(self, shape: Shape, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape = shape
        self.context = shape.context
        self.modern = shape.block == "modern"
        self.tokens = nn.Embedding(shape.vocabulary, shape.width)
        self.dropout = Dropout(dropout)
        block = ModernBlock if self.modern else ClassicBlock
        self.blocks = nn.ModuleList(block(shape, self.dropout) for _ in range(shape.layers))
        self.head = nn.Linear(shape.width, shape.vocabulary, bias=not self.modern)
        if self.modern:
            self.norm = RMSNorm()
            nn.init.zeros_(self.head.weight)
        else:
            self.positions = nn.Embedding(shape.context, shape.width)

    def forward(self, ids: Tensor, cache: "list[KVCache] | None" = None) -> Tensor:
        """With a cache per block, `ids` are only the new tokens, and the cache grows by them."""
        start = cache[0].length if cache else 0
        end = start + ids.shape[1]
        if end > self.context:
            raise limits.InputError(f"The model sees {self.context} tokens at most, and was given {end}.")
        h = self.tokens(ids)  # (B, T, C)
        h = self.norm(h) if self.modern else h + self.positions(torch.arange(start, end, device=ids.device))
        for i, block in enumerate(self.blocks):
            h = block(h, cache[i] if cache else None)
        return self.head(self.norm(h) if self.modern else h)


class ClassicBlock(nn.Module):
    """The textbook block adds each layer's output, and then normalises the sum."""

    def __init__(self, shape: Shape, dropout: nn.Module) -> None:
        super().__init__()
        self.attention = SelfAttention(shape)
        self.attention_norm = nn.LayerNorm(shape.width)
        self.up = nn.Linear(shape.width, shape.expansion * shape.width)
        self.down = nn.Linear(shape.expansion * shape.width, shape.width)
        self.ffn_norm = nn.LayerNorm(shape.width)
        self.dropout = dropout

    def forward(self, h: Tensor, cache: "KVCache | None") -> Tensor:
        h = self.attention_norm(h + self.dropout(self.attention(h, cache)))
        return self.ffn_norm(h + self.dropout(self.down(F.gelu(self.up(h)))))


class ModernBlock(nn.Module):
    """The modern block normalises each layer's input, and then adds its output. It starts as the identity."""

    def __init__(self, shape: Shape, dropout: nn.Module) -> None:
        super().__init__()
        self.norm = RMSNorm()
        self.attention = SelfAttention(shape)
        self.projection = nn.Linear(shape.width, shape.width, bias=False)
        self.up = nn.Linear(shape.width, shape.expansion * shape.width, bias=False)
        self.activation = SquaredReLU()
        self.down = nn.Linear(shape.expansion * shape.width, shape.width, bias=False)
        self.dropout = dropout
        nn.init.zeros_(self.projection.weight)
        nn.init.zeros_(self.down.weight)

    def forward(self, h: Tensor, cache: "KVCache | None") -> Tensor:
        h = h + self.dropout(self.projection(self.attention(self.norm(h), cache)))
        return h + self.dropout(self.down(self.activation(self.up(self.norm(h)))))


class SelfAttention(nn.Module):
    """Each position takes a weighted mean of the values at itself and at earlier positions."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads = shape.heads
        self.qkv = nn.Linear(shape.width, 3 * shape.width, bias=False)
        self.rotary = Rotary(shape) if shape.block == "modern" else None
        self.norm = RMSNorm()
        self.softmax = nn.Softmax(dim=-1)  # a hook here sees the attention weights

    def forward(self, h: Tensor, cache: "KVCache | None") -> Tensor:
        B, T, C = h.shape
        start = cache.length if cache else 0
        q, k, v = self.qkv(h).view(B, T, 3, self.heads, -1).permute(2, 0, 3, 1, 4)  # each (B, H, T, D)
        if self.rotary:
            q = self.norm(self.rotary(q, start))
            k = self.norm(self.rotary(k, start))
        if cache:
            k, v = cache.extend(k, v)
        scores = q @ k.mT / q.shape[-1] ** 0.5  # (B, H, T, start + T)
        is_later = torch.ones(T, start + T, dtype=torch.bool, device=h.device).triu(start + 1)
        weights = self.softmax(scores.masked_fill(is_later, -torch.inf))
        return (weights @ v).transpose(1, 2).reshape(B, T, C)


class Rotary(nn.Module):
    """Rotary positions turn each pair of numbers in a query or a key, by an angle that grows with the position."""

    cos: Tensor
    sin: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        D = shape.width // shape.heads
        speeds = ROTARY_BASE ** -(torch.arange(0, D, 2) / D)
        angles = torch.outer(torch.arange(shape.context), speeds)  # (context, D / 2)
        self.register_buffer("cos", angles.cos(), persistent=False)
        self.register_buffer("sin", angles.sin(), persistent=False)

    def forward(self, x: Tensor, start: int) -> Tensor:
        positions = slice(start, start + x.shape[-2])
        cos, sin = self.cos[positions], self.sin[positions]
        a, b = x[..., 0::2], x[..., 1::2]
        return torch.stack((a * cos - b * sin, a * sin + b * cos), dim=-1).flatten(-2)


class RMSNorm(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, x.shape[-1:], eps=RMS_EPSILON)  # x / sqrt(mean(x²) + ε)


class SquaredReLU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x) ** 2


class Dropout(nn.Module):
    """This is `nn.Dropout` with a generator of its own, so that a resumed run drops the same values."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.generator: torch.Generator | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.rate == 0 or not self.training:
            return x
        kept = torch.rand(x.shape, generator=self.generator, device=x.device) >= self.rate
        return x * kept / (1 - self.rate)


class KVCache:
    """The keys and values (B, H, T, D) that one block has computed so far. The caller owns it."""

    def __init__(self) -> None:
        self.length = 0

    def extend(self, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        self.keys: Tensor = torch.cat((self.keys, k), dim=2) if self.length else k
        self.values: Tensor = torch.cat((self.values, v), dim=2) if self.length else v
        self.length = self.keys.shape[2]
        return self.keys, self.values
