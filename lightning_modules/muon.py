"""This optimizer uses Muon (Jordan and others, 2024) for the blocks' matrices, and AdamW for all other weights."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

QUINTIC = (3.4445, -4.7750, 2.0315)  # Jordan's coefficients


class MuonAdamW(torch.optim.AdamW):
    """Uses Muon in the groups that have the key `muon`, whose value is how many matrices each weight stacks.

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
        """Moves each matrix along its momentum, after bringing the momentum's singular values near 1."""
        by_shape = defaultdict(list)  # matrices of one shape are orthogonalised in one batch
        for group in self.param_groups:
            if not group.get("muon"):
                continue
            for weight in group["params"]:
                if weight.grad is None:  # frozen
                    continue
                state = self.state[weight]
                if not state:
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
                beta = group["betas"][0]
                momentum = state["momentum"].lerp_(weight.grad, 1 - beta)
                update = weight.grad.lerp_(momentum, beta)  # Nesterov
                weight.grad = None  # so that AdamW passes over it
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                matrices = weight.unflatten(0, (group["muon"], -1))  # (N, rows, columns)
                update = update.unflatten(0, (group["muon"], -1))
                rows, columns = matrices.shape[1:]
                if rows > columns:
                    matrices, update = matrices.mT, update.mT
                rate = group["lr"] * max(1, rows / columns) ** 0.5
                by_shape[update.shape[1:]].append((matrices, update, rate))
        for same_shape in by_shape.values():
            weights, updates, rates = zip(*same_shape, strict=True)
            counts = [len(update) for update in updates]
            directions = orthogonalise(torch.cat(updates), self.precision).split(counts)
            for matrices, direction, rate in zip(weights, directions, rates, strict=True):
                matrices.add_(direction, alpha=-rate)


def orthogonalise(x: Tensor, precision: torch.dtype) -> Tensor:
    """Returns wide matrices (N, rows, columns) with their singular values near 1, by Newton-Schulz iteration."""
    a, b, c = QUINTIC
    x = (x / (torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True) + 1e-12)).to(precision)
    for _ in range(5):
        gram = torch.bmm(x, x.mT)
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)  # b G + c G²
        x = torch.baddbmm(x, polynomial, x, beta=a)  # a X + (b G + c G²) X
    return x
