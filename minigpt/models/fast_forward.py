"""The fast path of generation on a CPU: a MiniGPT's last logits, in as few calls as possible.

With one new token, the time goes into calling PyTorch and not into arithmetic. So this is
`MiniGPT.forward` laid flat, in place, and with all that is constant prepared once.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from minigpt.models.gpt import Attention, ClassicBlock, LayerCache, MiniGPT, ModernBlock
from minigpt.models.kernels import FAINT, Dropout, Linear, linear, rms_norm

MODERN = [f"{layer}.weight" for layer in ("attention.qkv", "mix", "up", "down")]
CLASSIC = ["attention.qkv.weight"]
CLASSIC += [f"{layer}.{part}" for layer in ("attention_norm", "up", "down", "ffn_norm") for part in ("weight", "bias")]
_BUILT = (MiniGPT, ModernBlock, ClassicBlock, Attention, Dropout, nn.ModuleList, nn.Embedding, Linear, nn.LayerNorm)


class FastForward:
    @staticmethod
    def suits(model: MiniGPT) -> bool:
        """Whether the model is as it was built. People ablate with hooks, pruning and layers of their own."""
        hooked = nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks
        if hooked or torch.is_autocast_enabled("cpu") or not all(map(_is_plain, model.modules())):
            return False
        names = MODERN if model.modern else CLASSIC
        as_built = all(sorted(dict(block.named_parameters())) == sorted(names) for block in model.blocks)
        return as_built and model.head.weight.is_cpu and model.head.weight.dtype == torch.float32

    def __init__(self, model: MiniGPT) -> None:
        self.model, self.heads, self.head = model, model.shape.heads, (model.head.weight, model.head.bias)
        self.layers = [
            [block.get_parameter(name).detach() for name in (MODERN if model.modern else CLASSIC)]
            for block in model.blocks
        ]
        self.embeddings = model.tokens.weight.detach()
        if model.modern:
            turns = torch.view_as_complex(model.turns)
            self.turns = torch.stack((turns, turns, torch.ones_like(turns)), dim=1).unsqueeze(2)  # values do not turn
            self.embeddings = rms_norm(self.embeddings)
            self.gains: dict[torch.Size, Tensor] = {}

    def __call__(self, ids: Tensor, cache: list[LayerCache]) -> Tensor:
        """`model(ids, cache)[:, -1]`, for one token, or for any number with an empty cache."""
        if not self.model.modern:
            return self._classic(ids, cache)
        start = cache[0].length
        self.lengths: list[Tensor] = []  # of the rows that this pass normalises
        logits = self._modern(ids, cache)
        if torch.cat(self.lengths).amin().item() > FAINT:
            return logits
        for layer in cache:  # the quick norm has no epsilon, and a zeroed head needs one
            layer.length = start
        return self.model(ids, cache)[:, -1]

    def _modern(self, ids: Tensor, cache: list[LayerCache]) -> Tensor:
        (B, T), H, times = ids.shape, self.heads, _multiplier(ids)
        turns = self.turns.narrow(0, cache[0].length, T)  # (T, 3, 1, D / 2)
        h = self.embeddings.index_select(0, ids.reshape(-1))  # (B · T, C)
        for (qkv, mix, up, down), layer in zip(self.layers, cache, strict=True):
            x = times(self._norm(h), qkv).view(B, T, 3, H, -1)
            x.view(torch.complex64).mul_(turns)
            q, k, _ = self._norm(x.view(B * T * 3 * H, -1)).view_as(x).permute(2, 0, 3, 1, 4).unbind()
            h, mixed = _attend(h, q, *layer.extend(k, x.select(2, 2).transpose(1, 2)), layer is cache[-1])
            h = times(mixed, mix).add_(h)
            hidden = times(self._norm(h), up).relu_()
            h = times(hidden.mul_(hidden), down).add_(h)
        return (linear if B > 4 else F.linear)(self._norm(h), *self.head)

    def _classic(self, ids: Tensor, cache: list[LayerCache]) -> Tensor:
        (B, T), C, times = ids.shape, self.embeddings.shape[1:], _multiplier(ids)
        positions = self.model.positions.weight.narrow(0, cache[0].length, T)
        h = F.embedding(ids, self.embeddings).add_(positions).view(B * T, -1)
        for weights, layer in zip(self.layers, cache, strict=True):
            qkv, gain, shift, up, up_bias, down, down_bias, last_gain, last_shift = weights
            q, k, v = times(h, qkv).view(B, T, 3, self.heads, -1).permute(2, 0, 3, 1, 4).unbind()
            h, mixed = _attend(h, q, *layer.extend(k, v), layer is cache[-1])
            h = torch.layer_norm(mixed.add_(h), C, gain, shift)
            hidden = F.gelu(times(h, up, up_bias))
            h = torch.layer_norm(times(hidden, down, down_bias).add_(h), C, last_gain, last_shift)
        return (linear if B > 4 else F.linear)(h, *self.head)

    def _norm(self, rows: Tensor) -> Tensor:
        size = rows.shape
        if size not in self.gains:
            self.gains[size] = rows.new_full((size[0], 1), size[1] ** 0.5)
        scaled, lengths = torch._weight_norm_interface(rows, self.gains[size])
        self.lengths.append(lengths)
        return scaled


def _multiplier(ids: Tensor) -> Callable[..., Tensor]:
    """For a few rows, even asking whether oneDNN suits them takes too long."""
    return F.linear if ids.numel() < 32 else linear


def _attend(h: Tensor, q: Tensor, k: Tensor, v: Tensor, last_layer: bool) -> tuple[Tensor, Tensor]:
    """The rows (B · T, C) that go on, and what attention gives them."""
    T = q.shape[2]
    if T > 1 and last_layer:  # earlier positions have left their keys and values, and are done
        q, h, T = q[:, :, -1:], h[T - 1 :: T], 1
    mixed = F.scaled_dot_product_attention(q, k, v, is_causal=T > 1)
    return h, (mixed.transpose(1, 2) if T > 1 else mixed).reshape(h.shape)


def _is_plain(module: nn.Module) -> bool:
    changed = module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
    return type(module) in _BUILT and not changed and not module.training
