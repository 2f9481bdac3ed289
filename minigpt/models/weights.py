"""Where a model's weights come from: a seed, a checkpoint, or another run."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from minigpt.models.gpt import MiniGPT, Shape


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


def model_from(shape: Shape, weights: Mapping[str, Tensor]) -> MiniGPT:
    """Returns a model with these weights, in float32 and in eval mode. The caller's random state is left alone."""
    with torch.random.fork_rng(devices=[]):
        model = MiniGPT(shape).float().eval()
    model.load_state_dict({name.removeprefix("model."): weight for name, weight in weights.items()})
    return model


def activations(shape: Shape) -> int:
    """Returns about how many numbers a training step keeps for one window."""
    per_layer = (12 + 3 * shape.expansion) * shape.width + 2 * shape.heads * shape.context
    return shape.context * (shape.layers * per_layer + 3 * shape.vocabulary)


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
