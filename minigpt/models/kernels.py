"""The model's small operations, in the forms that train fastest without a compiler.

Each docstring gives the plain formula, and test_kernels.py compares the two.
"""

import platform
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

RMS_EPSILON = 1e-12
# On AMD processors, oneDNN multiplies matrices twice as fast as MKL, which PyTorch uses. It takes longer to start.
ONE_DNN = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")
FAINT = 1e-2  # in a row shorter than this, the epsilon may show


def rms_norm(x: Tensor) -> Tensor:
    """x / sqrt(mean(x²) + ε), along the last dimension."""
    size = x.shape[-1]
    if x.is_cpu:
        # There, F.rms_norm is six passes over x. Weight normalisation is the same formula in one, but for ε.
        rows = x.reshape(-1, size)
        scaled, lengths = torch._weight_norm_interface(rows, rows.new_full((rows.shape[0], 1), size**0.5))
        if lengths.amin().item() > FAINT:
            return scaled.view(x.shape)
    return F.rms_norm(x, (size,), eps=RMS_EPSILON)


def rotate(x: Tensor, turns: Tensor) -> Tensor:
    """Turns each pair (a, b) of x (..., T, D) into (a·cos − b·sin, a·sin + b·cos): a complex product."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32), memory_format=torch.contiguous_format)
    pairs = torch.view_as_complex(wide.unflatten(-1, (-1, 2)))
    turned = pairs * torch.view_as_complex(turns.to(wide.dtype))
    return torch.view_as_real(turned).flatten(-2).to(x.dtype)


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """softmax(q·kᵀ / √D)·v, where the queries are the last positions and none sees a later key."""
    B, H, T, D = q.shape
    seen = k.shape[2]
    if T == 1 or (seen == T and not (q.is_cpu and q.requires_grad)):
        return F.scaled_dot_product_attention(q, k, v, is_causal=T > 1)
    # The fused kernel's backward pass is slow on a CPU, up to five times so in bfloat16.
    future = q.new_full((T, seen), -torch.inf).triu_(seen - T + 1)
    scores = torch.baddbmm(future, q.flatten(0, 1), k.flatten(0, 1).mT, alpha=D**-0.5)
    return torch.bmm(scores.softmax(-1), v.flatten(0, 1)).view(B, H, T, D)


def squared_relu(x: Tensor) -> Tensor:
    """max(x, 0)²."""
    return _SquaredReLU.apply(x) if x.requires_grad else x.relu().square_()


class _SquaredReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        positive = x.relu()
        ctx.save_for_backward(positive)
        return positive * positive

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return torch.addcmul(grad.new_zeros(()), grad, ctx.saved_tensors[0], value=2)


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean of −log softmax(logits)[target], for logits (N, V)."""
    if logits.shape[1] < 256 or not logits.is_cpu:
        return F.cross_entropy(logits, targets)
    return _CrossEntropy.apply(logits, targets[:, None])


class _CrossEntropy(torch.autograd.Function):
    """Its gradient is softmax − one-hot, which needs no pass over the logits but the softmax."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor) -> Tensor:
        probs = logits.softmax(1)
        own = probs.gather(1, targets)
        ctx.save_for_backward(probs.scatter_(1, targets, own - 1))
        return -own.log().mean() if own.all() else F.cross_entropy(logits, targets[:, 0])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (errors,) = ctx.saved_tensors
        return errors.mul_(grad / len(errors)), None


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x · weightᵀ + bias."""
    if not suits_one_dnn(x, weight):
        return F.linear(x, weight, bias)
    if torch.is_grad_enabled():
        return _OneDNNLinear.apply(x, weight) if bias is None else F.linear(x, weight, bias)
    return product(x, weight, bias)


def suits_one_dnn(x: Tensor, weight: Tensor) -> bool:
    """Whether the product is large enough to repay oneDNN's set-up: in arithmetic, or in weights to read."""
    rows, size = x.numel() // x.shape[-1], weight.numel()
    large = x.shape[-1] >= 64 and max(rows, 4) * size >= 2**21
    in_float32 = x.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return large and ONE_DNN and x.is_cpu and in_float32


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _OneDNNLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(x, weight)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        inputs, errors = x.flatten(0, -2).T, grad.flatten(0, -2).T
        # oneDNN copies a first factor that is transposed, so that is the smaller one.
        by_weight = product(errors, inputs) if len(errors) <= len(inputs) else product(inputs, errors).T
        return product(grad, weight.T), by_weight


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class Dropout(nn.Module):
    """In training, zeroes each value with probability `rate`, and scales the rest so that the mean stays."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.generator: torch.Generator | None = None  # the global one, unless training brings its own

    def forward(self, x: Tensor) -> Tensor:
        if self.rate == 0 or not self.training:
            return x
        # Random numbers are slow on a CPU, so each 64-bit draw decides four values.
        bits = x.new_empty(x.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None, generator=self.generator)
        draws = bits.view(torch.int16)[: x.numel()].view(x.shape)
        return x * draws.ge_(int(self.rate * 2**16) - 2**15).to(x.dtype).div_(1 - self.rate)
