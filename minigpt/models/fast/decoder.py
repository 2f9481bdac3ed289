"""Generation on a CPU: a MiniGPT's last logits, in as few calls as possible.

With one new token, the time goes into calling PyTorch and not into arithmetic. So this file repeats `MiniGPT.forward`
without its modules. It works in place, prepares its constants once, and allocates its cache once.
"""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from types import NoneType
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from minigpt.models import adapters, gpt
from minigpt.models.fast import kernels
from minigpt.models.fast.layers import is_untouched
from minigpt.models.fast.linear import FastLinear
from minigpt.models.gpt import RMS_EPSILON, MiniGPT
from minigpt.support.fast_paths import replaces

# The layers that this file stands in for. For each kind, these are their names in the model, or in each block.
Layout = Mapping[type, Sequence[str]]
MODERN_MODEL: Layout = {nn.Embedding: ["tokens"], gpt.RMSNorm: ["norm"], nn.Linear: ["head"]}
CLASSIC_MODEL: Layout = {nn.Embedding: ["tokens", "positions"], nn.Linear: ["head"]}
MODERN_BLOCK: Layout = {
    gpt.SelfAttention: ["attention"],
    nn.Linear: ["attention.qkv", "projection", "up", "down"],
    gpt.RMSNorm: ["norm", "attention.norm"],
    gpt.Rotary: ["attention.rotary"],
    nn.Softmax: ["attention.softmax"],
    gpt.SquaredReLU: ["activation"],
}
CLASSIC_BLOCK: Layout = {
    gpt.SelfAttention: ["attention"],
    nn.Linear: ["attention.qkv", "up", "down"],
    nn.LayerNorm: ["attention_norm", "ffn_norm"],
    NoneType: ["attention.rotary"],
    nn.Softmax: ["attention.softmax"],
}
MANY_TOKENS = 64  # in more tokens than this, it pays to look for repeated ones


@replaces(adapters.new_kv_cache)
def new_fast_cache(model: MiniGPT) -> "FastCache | None":
    """Returns None if the model has hooks, pruning or replaced layers, as in an ablation. The plain code then runs."""
    if not all(is_untouched(module) and not module.training for module in model.modules()):
        return None
    in_model, in_block = (MODERN_MODEL, MODERN_BLOCK) if model.modern else (CLASSIC_MODEL, CLASSIC_BLOCK)
    if not _has_layers(model, in_model) or not all(_has_layers(block, in_block) for block in model.blocks):
        return None
    in_float32 = model.head.weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return FastCache(model) if in_float32 and model.head.weight.is_cpu else None


def _has_layers(module: nn.Module, layout: Layout) -> bool:
    return all(isinstance(attrgetter(name)(module), kind) for kind, names in layout.items() for name in names)


class FastCache:
    """This is a `Cache` that computes the model's layers itself. Shape letters are as in gpt.py."""

    def __init__(self, model: MiniGPT) -> None:
        self.model = model
        self.heads = model.shape.heads
        self.embeddings = model.tokens.weight.detach()
        self.head = FastLinear(model.head)
        layers_of = _modern_layers if model.modern else _classic_layers
        self.blocks: list[Any] = [layers_of(block) for block in model.blocks]
        self.length = 0
        D = model.shape.width // self.heads
        self.buffer = self.embeddings.new_empty(len(self.blocks), 2, 1, self.heads, model.context, D)
        self._allocate(batch=1)
        if model.modern:
            rotary: Any = model.get_submodule("blocks.0.attention.rotary")
            rotation = torch.complex(rotary.cos, rotary.sin)
            no_rotation = torch.ones_like(rotation)
            self.rotations = torch.stack((rotation, rotation, no_rotation), dim=1).unsqueeze(2)  # of q, k and v
            self.gains: dict[torch.Size, Tensor] = {}
            self.norm = self._quick_norm if kernels.has_weight_norm() else _exact_norm

    def feed(self, ids: Tensor) -> Tensor:
        if self.memory.shape[2] != ids.shape[0]:
            self._allocate(len(ids))
        if self.model.modern:
            self.row_lengths: list[Tensor] = []
            logits = self._modern(ids)
            if self.row_lengths and not torch.cat(self.row_lengths).amin().item() > kernels.SHORTEST_ROW:
                self.norm = _exact_norm  # the quick norm has no epsilon, and a zeroed head needs one
                logits = self._modern(ids)
        else:
            logits = self._classic(ids)
        self.length += ids.shape[1]
        return logits

    def select(self, rows: Tensor) -> None:
        kept = self.memory.narrow(4, 0, self.length).index_select(2, rows)
        if len(rows) != self.memory.shape[2]:
            self._allocate(len(rows))
        self.memory.narrow(4, 0, self.length).copy_(kept)

    def clear(self) -> None:
        self.length = 0

    def _allocate(self, batch: int) -> None:
        """Makes room for all the keys and values, (blocks, 2, B, H, context, D). The buffer only grows."""
        if batch > self.buffer.shape[2]:
            self.buffer = self.buffer.new_empty(*self.buffer.shape[:2], batch, *self.buffer.shape[3:])
        self.memory = self.buffer.narrow(2, 0, batch)
        self.memory_by_block = self.memory.unbind()

    def _modern(self, ids: Tensor) -> Tensor:
        B, T = ids.shape
        H, norm = self.heads, self.norm
        rotations = self.rotations.narrow(0, self.length, T)  # (T, 3, 1, D / 2)
        h, x = self._first_inputs(ids.reshape(-1))
        for number, (qkv, projection, up, down) in enumerate(self.blocks):
            if number > 0:
                x = self._normalised_qk(qkv(norm(h)))
            x = x.view(B, T, 3, H, -1)
            x.view(torch.complex64).mul_(rotations)  # a rotation keeps a vector's length, so it may follow the norm
            h, attended = self._attend(h, x, number)
            h = projection(attended).add_(h)
            hidden = up(norm(h)).relu_()
            h = down(hidden.mul_(hidden)).add_(h)
        return self.head(norm(h))

    def _first_inputs(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the first block's input (B · T, C), and its q, k and v. Those depend only on the token.

        So when a whole window is read, they are computed once for each distinct token.
        """
        distinct, places = ids.unique(return_inverse=True) if len(ids) > MANY_TOKENS else (ids, None)
        h = self.norm(self.embeddings.index_select(0, distinct))
        x = self._normalised_qk(self.blocks[0].qkv(h))  # the block's own norm would change nothing
        return (h, x) if places is None else (h.index_select(0, places), x.index_select(0, places))

    def _normalised_qk(self, x: Tensor) -> Tensor:
        """Normalises each head's query and key in rows (N, 3 · C), and leaves the values as they are."""
        C = x.shape[1] // 3
        result = self.norm(x.view(-1, C // self.heads)).view_as(x)
        result.narrow(1, 2 * C, C).copy_(x.narrow(1, 2 * C, C))
        return result

    def _classic(self, ids: Tensor) -> Tensor:
        B, T = ids.shape
        positions = self.model.positions.weight.narrow(0, self.length, T)
        h = F.embedding(ids, self.embeddings).add_(positions).view(B * T, -1)
        for number, (qkv, attention_norm, up, down, ffn_norm) in enumerate(self.blocks):
            h, attended = self._attend(h, qkv(h).view(B, T, 3, self.heads, -1), number)
            h = torch.layer_norm(attended.add_(h), *attention_norm)
            h = torch.layer_norm(down(F.gelu(up(h))).add_(h), *ffn_norm)
        return self.head(h)

    def _attend(self, h: Tensor, qkv: Tensor, block: int) -> tuple[Tensor, Tensor]:
        """Stores the new keys and values from (B, T, 3, H, D). Returns the rows of h that go on, and their result."""
        T, memory = qkv.shape[1], self.memory_by_block[block]
        qkv = qkv.permute(2, 0, 3, 1, 4)
        memory.narrow(3, self.length, T).copy_(qkv[1:])
        k, v = memory.narrow(3, 0, self.length + T).unbind()
        q = qkv[0]
        if T > 1 and block == len(self.blocks) - 1:  # in the last block, only the last position is still needed
            q, h, T = q[:, :, -1:], h[T - 1 :: T], 1
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=T > 1)
        return h, (attended.transpose(1, 2) if T > 1 else attended).reshape(h.shape)

    def _quick_norm(self, rows: Tensor) -> Tensor:
        """This is `kernels.rms_norm`, but `feed` checks all of a step's row lengths at once."""
        size = rows.shape
        if size not in self.gains:
            self.gains[size] = rows.new_full((size[0], 1), size[1] ** 0.5)
        scaled, lengths = torch._weight_norm_interface(rows, self.gains[size])
        self.row_lengths.append(lengths)
        return scaled


def _exact_norm(rows: Tensor) -> Tensor:
    return F.rms_norm(rows, rows.shape[-1:], eps=RMS_EPSILON)


class _ModernLayers(NamedTuple):
    qkv: FastLinear
    projection: FastLinear
    up: FastLinear
    down: FastLinear


def _modern_layers(block: Any) -> _ModernLayers:
    return _ModernLayers(*map(FastLinear, (block.attention.qkv, block.projection, block.up, block.down)))


def _classic_layers(block: Any) -> tuple[Any, ...]:
    qkv, up, down = map(FastLinear, (block.attention.qkv, block.up, block.down))
    norms = [
        (each.normalized_shape, each.weight, each.bias, each.eps) for each in (block.attention_norm, block.ffn_norm)
    ]
    return qkv, norms[0], up, down, norms[1]
