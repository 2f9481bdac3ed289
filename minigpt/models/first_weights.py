"""The weights that training starts from."""

from collections.abc import Sequence

import torch
from torch import nn

from minigpt.models.gpt import MiniGPT


@torch.no_grad()
def draw_weights(model: MiniGPT, seed: int) -> None:
    """Draws a new model's weights again, as PyTorch's layers do, but from a generator of their own.

    The global generator is shared by all threads, so weights that come from it can differ from the seed's.
    """
    generator = torch.Generator().manual_seed(seed)
    for layer in model.modules():
        if isinstance(layer, nn.Embedding):
            layer.weight.normal_(generator=generator)
        elif isinstance(layer, nn.Linear):
            starts_at_zero = not layer.weight.any()
            nn.init.kaiming_uniform_(layer.weight, a=5**0.5, generator=generator)
            if starts_at_zero:
                layer.weight.zero_()
            if layer.bias is not None:
                layer.bias.uniform_(-(layer.in_features**-0.5), layer.in_features**-0.5, generator=generator)


def copy_weights(model: MiniGPT, tokens: Sequence[str], base: MiniGPT, base_tokens: Sequence[str]) -> None:
    """Gives the model the base's weights. A token that the base lacks gets a fresh embedding and an average logit."""
    base_ids = {token: i for i, token in enumerate(base_tokens)}
    is_known = torch.tensor([token in base_ids for token in tokens])
    known_rows = [base_ids[token] for token in tokens if token in base_ids]
    weights, fresh = base.state_dict(), model.state_dict()
    for name, rows in weights.items():
        if name.startswith("tokens."):
            weights[name] = fresh[name] * rows.std()
        elif name.startswith("head."):
            weights[name] = rows.mean(0).expand_as(fresh[name]).clone()
        else:
            continue
        weights[name][is_known] = rows[known_rows]
    model.load_state_dict(weights)
