"""Reads a model's attention weights, which its fast forms never compute."""

from typing import Any

import torch
from torch import Tensor

from minigpt.limits import InputError
from minigpt.models.gpt import MiniGPT


@torch.no_grad()
def of_minigpt(model: MiniGPT, ids: list[int]) -> Tensor:
    """Returns the weights (layers, heads, T, T). Row i says how much position i takes from each position."""
    weights: list[Tensor] = []
    hooks = [
        block.get_submodule("attention.softmax").register_forward_hook(lambda _, __, output: weights.append(output[0]))
        for block in model.blocks
    ]
    try:
        model(torch.tensor([ids], device=model.head.weight.device))
    finally:
        for hook in hooks:
            hook.remove()
    return torch.stack(weights).float().cpu()


@torch.no_grad()
def of_pretrained(model: Any, ids: list[int]) -> Tensor:
    """Returns the weights (layers, heads, T, T) of a transformers model. Only its eager attention gives them."""
    fused = model.config._attn_implementation
    model.set_attn_implementation("eager")
    try:
        output = model(torch.tensor([ids], device=model.device), output_attentions=True, use_cache=False)
    finally:
        model.set_attn_implementation(fused)
    layers = [weights for weights in output.get("attentions") or () if weights is not None]
    if {weights.shape[2:] for weights in layers} != {(len(ids), len(ids))} or len({each.shape for each in layers}) > 1:
        raise InputError("This model has no attention weights of the usual kind.")
    return torch.cat(layers).float().cpu()
