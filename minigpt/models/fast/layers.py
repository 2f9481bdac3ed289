"""MiniGPT's layers with the fast kernels inside. They serve training, and any pass over a whole window."""

import copy

import torch
from torch import Tensor, nn

from minigpt.models import adapters, gpt
from minigpt.models.fast import kernels
from minigpt.support.fast_paths import replaces


@replaces(adapters.for_whole_windows)
def with_fast_layers(module: nn.Module, twins: dict[nn.Module, nn.Module] | None = None) -> nn.Module:
    """Returns a twin of the module that shares its weights and hooks. A layer of the user's own stays as it is."""
    twins = {} if twins is None else twins
    if module not in twins:
        twin = twins[module] = copy.copy(module)
        twin._modules = {name: each and with_fast_layers(each, twins) for name, each in module._modules.items()}
        if type(module) is not gpt.SelfAttention or all(
            map(is_untouched, (module.softmax, module.norm, module.rotary))
        ):
            twin.__class__ = FAST_LAYERS.get(type(module), type(module))
    return twins[module]


def is_untouched(module: nn.Module | None) -> bool:
    """Whether a module is one of the model's own, with no hook and no other `forward`."""
    if module is None:
        return True
    has_hooks = module._forward_hooks or module._forward_pre_hooks
    any_global_hooks = nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks
    return type(module) in OWN_LAYERS and not (has_hooks or any_global_hooks or "forward" in vars(module))


class Embedding(nn.Embedding):
    def forward(self, input: Tensor) -> Tensor:
        """Under autocast, this lowers the precision at the start. Otherwise every sum and norm stays in float32."""
        h, device = super().forward(input), input.device.type
        return h.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else h


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return kernels.linear(input, self.weight, self.bias)


class RMSNorm(gpt.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        normalised = kernels.rms_norm(x)
        return super().forward(x) if normalised is None else normalised


class SquaredReLU(gpt.SquaredReLU):
    def forward(self, x: Tensor) -> Tensor:
        return kernels.squared_relu(x)


class SelfAttention(gpt.SelfAttention):
    def forward(self, h: Tensor, cache: gpt.KVCache | None) -> Tensor:
        if cache:
            return super().forward(h, cache)
        B, T, C = h.shape
        qk, v = self.qkv(h).view(B, T, 3, self.heads, -1).permute(2, 0, 3, 1, 4).split_with_sizes((2, 1))
        if self.rotary:  # queries and keys go through together
            qk = self.norm(kernels.rotate(qk, self.rotary.cos[:T], self.rotary.sin[:T]))
        q, k = qk.unbind()
        return kernels.attend(q, k, v.squeeze(0)).transpose(1, 2).reshape(B, T, C)


class Dropout(gpt.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        """Random numbers are slow on a CPU, so each 64-bit draw decides four values."""
        if self.rate == 0 or not self.training:
            return x
        bits = x.new_empty(x.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None, generator=self.generator)
        draws = bits.view(torch.int16)[: x.numel()].view(x.shape)
        return x * draws.ge_(int(self.rate * 2**16) - 2**15).to(x.dtype).div_(1 - self.rate)


FAST_LAYERS: dict[type, type] = {
    fast.__bases__[0]: fast for fast in (Embedding, Linear, RMSNorm, SquaredReLU, SelfAttention, Dropout)
}
OWN_LAYERS = {gpt.MiniGPT, gpt.ClassicBlock, gpt.ModernBlock, gpt.Rotary, nn.ModuleList, nn.LayerNorm, nn.Softmax}
OWN_LAYERS |= {*FAST_LAYERS, *FAST_LAYERS.values()}
