"""Muon (Jordan and others, 2024) for the blocks' matrices, and AdamW for all other weights."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

QUINTIC = (3.4445, -4.7750, 2.0315)  # Jordan's coefficients


class MuonAdamW(torch.optim.AdamW):
    """AdamW, except in groups that have `muon`: there, it gives how many matrices each weight stacks.

    torch.optim.Muon takes one matrix at a time, and always in bfloat16. Both are slow on most CPUs.
    """

    def __init__(self, groups: Iterable[dict[str, Any]], precision: torch.dtype, eps: float = 1e-10) -> None:
        super().__init__(groups, eps=eps, fused=True)
        self.precision = precision
        self._step_supports_amp_scaling = False  # Muon needs its gradients unscaled

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            self._muon_step()
        super().step()
        return loss

    def _muon_step(self) -> None:
        """Moves each matrix along its momentum, with every singular value of that set near 1."""
        by_shape = defaultdict(list)  # matrices of one shape are orthogonalised in one batch
        for group in self.param_groups:
            for weight in group["params"] if group.get("muon") else ():
                if weight.grad is None:  # frozen
                    continue
                state = self.state[weight]
                if not state:
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
                beta = group["betas"][0]
                update = weight.grad.lerp_(state["momentum"].lerp_(weight.grad, 1 - beta), beta)  # Nesterov
                weight.grad = None  # so that AdamW passes over it
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                matrices, update = (x.unflatten(0, (group["muon"], -1)) for x in (weight, update))
                rows, columns = matrices.shape[1:]
                if rows > columns:
                    matrices, update = matrices.mT, update.mT
                by_shape[update.shape[1:]].append((matrices, update, group["lr"] * max(1, rows / columns) ** 0.5))
        for alike in by_shape.values():
            weights, updates, rates = zip(*alike, strict=True)
            directions = orthogonalise(torch.cat(updates), self.precision).split([len(x) for x in updates])
            for matrices, direction, rate in zip(weights, directions, rates, strict=True):
                matrices.add_(direction, alpha=-rate)


def orthogonalise(x: Tensor, precision: torch.dtype) -> Tensor:
    """Newton-Schulz iteration on wide matrices (N, rows, columns)."""
    a, b, c = QUINTIC
    x = (x / (torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True) + 1e-12)).to(precision)
    for _ in range(5):
        gram = torch.bmm(x, x.mT)
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
