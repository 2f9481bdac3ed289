"""Generation on a CPU: a MiniGPT's last logits, in as few calls as possible.

With one new token, the time goes into calling PyTorch and not into arithmetic. So this is `MiniGPT.forward` laid flat,
in place, with all that is constant prepared once, and with a cache that is allocated once.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from minigpt.models import adapters
from minigpt.models.fast import kernels
from minigpt.models.fast.layers import is_untouched
from minigpt.models.gpt import RMS_EPSILON, MiniGPT
from minigpt.support.fast_paths import replaces

MODERN = [f"{layer}.weight" for layer in ("attention.qkv", "projection", "up", "down")]
CLASSIC = ["attention.qkv.weight"]
CLASSIC += [f"{layer}.{part}" for layer in ("attention_norm", "up", "down", "ffn_norm") for part in ("weight", "bias")]


@replaces(adapters.new_kv_cache)
def new_decoder(model: MiniGPT) -> "Decoder | None":
    """It suits only a model that is as it was built. People ablate with hooks, pruning and layers of their own."""
    if not all(is_untouched(module) and not module.training for module in model.modules()):
        return None
    names = sorted(MODERN if model.modern else CLASSIC)
    as_built = all(sorted(dict(block.named_parameters())) == names for block in model.blocks)
    in_float32 = model.head.weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return Decoder(model) if as_built and in_float32 and model.head.weight.is_cpu else None


class Decoder:
    """This is a `Cache` that holds the model's weights too."""

    def __init__(self, model: MiniGPT) -> None:
        self.model, self.heads = model, model.shape.heads
        self.head = (model.head.weight, model.head.bias)
        names = MODERN if model.modern else CLASSIC
        self.weights = [[block.get_parameter(name).detach() for name in names] for block in model.blocks]
        self.embeddings = model.tokens.weight.detach()
        self.length = 0
        self.memory: list[tuple[Tensor, Tensor]] = []  # each block's keys and values, (B, H, context, D)
        if model.modern:
            rotary: Any = model.get_submodule("blocks.0.attention.rotary")
            turn = torch.complex(rotary.cos, rotary.sin)
            self.rotations = torch.stack((turn, turn, torch.ones_like(turn)), dim=1).unsqueeze(2)  # of q, k and v
            self.gains: dict[torch.Size, Tensor] = {}
            self.norm = self._quick_norm if kernels.has_weight_norm() else _exact_norm

    def feed(self, ids: Tensor) -> Tensor:
        if not self.memory or self.memory[0][0].shape[0] != ids.shape[0]:
            self.memory = self._allocate(len(ids))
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
        old, self.memory = self.memory, self._allocate(len(rows))
        for old_pair, new_pair in zip(old, self.memory, strict=True):
            for source, target in zip(old_pair, new_pair, strict=True):
                target.narrow(2, 0, self.length).copy_(source.narrow(2, 0, self.length).index_select(0, rows))

    def clear(self) -> None:
        self.length = 0

    def _allocate(self, batch: int) -> list[tuple[Tensor, Tensor]]:
        size = (batch, self.heads, self.model.context, self.model.shape.width // self.heads)
        return [(self.embeddings.new_empty(size), self.embeddings.new_empty(size)) for _ in self.weights]

    def _modern(self, ids: Tensor) -> Tensor:
        B, T = ids.shape
        H, norm, multiply = self.heads, self.norm, _multiplier(ids)
        rotations = self.rotations.narrow(0, self.length, T)  # (T, 3, 1, D / 2)
        h = norm(self.embeddings.index_select(0, ids.reshape(-1)))  # (B · T, C)
        for (qkv, projection, up, down), memory in zip(self.weights, self.memory, strict=True):
            x = multiply(norm(h), qkv).view(B, T, 3, H, -1)
            x.view(torch.complex64).mul_(rotations)
            q, k, _ = norm(x.view(B * T * 3 * H, -1)).view_as(x).permute(2, 0, 3, 1, 4).unbind()
            h, attended = self._attend(h, q, k, x.select(2, 2).transpose(1, 2), memory)
            h = multiply(attended, projection).add_(h)
            hidden = multiply(norm(h), up).relu_()
            h = multiply(hidden.mul_(hidden), down).add_(h)
        return (kernels.linear if B > 4 else F.linear)(norm(h), *self.head)

    def _classic(self, ids: Tensor) -> Tensor:
        B, T = ids.shape
        C, multiply = self.embeddings.shape[1:], _multiplier(ids)
        positions = self.model.positions.weight.narrow(0, self.length, T)
        h = F.embedding(ids, self.embeddings).add_(positions).view(B * T, -1)
        for weights, memory in zip(self.weights, self.memory, strict=True):
            qkv, gain, shift, up, up_bias, down, down_bias, last_gain, last_shift = weights
            q, k, v = multiply(h, qkv).view(B, T, 3, self.heads, -1).permute(2, 0, 3, 1, 4).unbind()
            h, attended = self._attend(h, q, k, v, memory)
            h = torch.layer_norm(attended.add_(h), C, gain, shift)
            hidden = F.gelu(multiply(h, up, up_bias))
            h = torch.layer_norm(multiply(hidden, down, down_bias).add_(h), C, last_gain, last_shift)
        return (kernels.linear if B > 4 else F.linear)(h, *self.head)

    def _attend(
        self, h: Tensor, q: Tensor, k: Tensor, v: Tensor, memory: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Stores the new keys and values. Returns the rows (B · T, C) that go on, and what attention gives them."""
        T = q.shape[2]
        keys, values = memory
        keys.narrow(2, self.length, T).copy_(k)
        values.narrow(2, self.length, T).copy_(v)
        k, v = keys.narrow(2, 0, self.length + T), values.narrow(2, 0, self.length + T)
        if T > 1 and memory is self.memory[-1]:  # in the last block, only the last position is still needed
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


def _multiplier(ids: Tensor) -> Callable[..., Tensor]:
    """For a few rows, even asking whether oneDNN suits them takes too long."""
    return F.linear if ids.numel() < 32 else kernels.linear
