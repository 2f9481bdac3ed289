"""The model's small operations, in the forms that are fastest on a CPU without a compiler."""

import math
import platform
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from minigpt.models import adapters
from minigpt.support.fast_paths import replaces

FEW_ROWS = 16
NARROWEST_FOR_ONE_DNN = 64  # for narrower rows it is no faster, and it compiles a kernel for each new number of rows
SHORTEST_ROW = 1e-2  # in a row that is shorter than this, RMSNorm's epsilon may show


def has_weight_norm() -> bool:
    return hasattr(torch, "_weight_norm_interface")


def has_one_dnn() -> bool:
    return _IS_X86 and all(hasattr(torch.ops.mkldnn, name) for name in ("_linear_pointwise", "_reorder_linear_weight"))


_IS_X86 = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")


def rms_norm(x: Tensor) -> Tensor | None:
    """On a CPU, `F.rms_norm` makes six passes over x. Weight normalisation is the same formula in one, but has no ε."""
    if not x.is_cpu or not has_weight_norm():
        return None
    size = x.shape[-1]
    rows = x.reshape(-1, size)
    scaled, lengths = torch._weight_norm_interface(rows, rows.new_full((len(rows), 1), size**0.5))
    return scaled.view(x.shape) if lengths.amin().item() > SHORTEST_ROW else None


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turning a pair (a, b) is one complex product: (a + bi) × (cos + sin·i)."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32), memory_format=torch.contiguous_format)
    pairs = torch.view_as_complex(wide.unflatten(-1, (-1, 2)))
    turned = pairs * torch.complex(cos.to(wide.dtype), sin.to(wide.dtype))
    return torch.view_as_real(turned).flatten(-2).to(x.dtype)


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Returns softmax(q·kᵀ / √D)·v, in which no position sees a later one."""
    B, H, T, D = q.shape
    if not (q.is_cpu and q.requires_grad):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)
    # The fused kernel's backward pass is slow on a CPU, up to five times so in bfloat16.
    future = q.new_full((T, T), -torch.inf).triu_(1)
    scores = torch.baddbmm(future, q.flatten(0, 1), k.flatten(0, 1).mT, alpha=D**-0.5)
    return torch.bmm(scores.softmax(-1), v.flatten(0, 1)).view(B, H, T, D)


def squared_relu(x: Tensor) -> Tensor:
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


@replaces(adapters.cross_entropy)
def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor | None:
    return _CrossEntropy.apply(logits, targets[:, None]) if logits.shape[1] >= 256 and logits.is_cpu else None


class _CrossEntropy(torch.autograd.Function):
    """The gradient is softmax − one-hot, so it needs no pass over the logits but the softmax."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor) -> Tensor:
        probs = logits.softmax(1)
        target_probs = probs.gather(1, targets)
        ctx.save_for_backward(probs.scatter_(1, targets, target_probs - 1).div_(len(probs)))
        return -target_probs.log().mean() if target_probs.all() else F.cross_entropy(logits, targets[:, 0])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (errors,) = ctx.saved_tensors
        return errors if grad == 1 else errors * grad, None


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Returns x · weightᵀ + bias. On AMD processors, oneDNN multiplies large matrices faster than MKL, the default."""
    if not suits_one_dnn(x, weight):
        return F.linear(x, weight, bias)
    if torch.is_grad_enabled():
        return _OneDNNLinear.apply(x, weight) if bias is None else F.linear(x, weight, bias)
    return one_dnn_product(x, weight, bias)


def suits_one_dnn(x: Tensor, weight: Tensor) -> bool:
    """Whether the product is large enough to repay oneDNN's set-up, in arithmetic or in weights to read."""
    rows = x.numel() // x.shape[-1]
    if x.shape[-1] < NARROWEST_FOR_ONE_DNN or max(rows, 4) * weight.numel() < 2**21:
        return False
    return _is_float32_on_a_cpu(x, weight) and has_one_dnn()


def product_of_few_rows(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    """Returns x · weightᵀ + bias for a few rows and a large weight, where the time goes into reading the weight.

    Each thread takes a block of the weight's rows, and reads it once. The usual product first repacks all of it.
    """
    rows, blocks = x.numel() // x.shape[-1], math.gcd(len(weight), max(2, torch.get_num_threads()))
    if rows > FEW_ROWS or blocks == 1 or not weight.is_contiguous() or weight.numel() < 2**16:
        return None
    if not _is_float32_on_a_cpu(x, weight):
        return None
    columns = x.reshape(rows, -1).expand(max(2, rows), -1).contiguous().T  # with one column, it takes a slower path
    result = torch.bmm(weight.view(blocks, -1, weight.shape[1]), columns.expand(blocks, -1, -1)).flatten(0, 1)
    result = result.T[:rows].contiguous().view(*x.shape[:-1], -1)
    return result if bias is None else result.add_(bias)


def _is_float32_on_a_cpu(x: Tensor, weight: Tensor) -> bool:
    in_float32 = x.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return in_float32 and x.is_cpu


def one_dnn_product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _OneDNNLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return one_dnn_product(x, weight)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        inputs = x.flatten(0, -2).T
        errors = grad.flatten(0, -2).T
        # oneDNN copies a first factor that is transposed, so that is the smaller one.
        by_weight = one_dnn_product(errors, inputs) if len(errors) <= len(inputs) else one_dnn_product(inputs, errors).T
        return one_dnn_product(grad, weight.T), by_weight
