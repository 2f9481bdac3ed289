"""The generation loop: logits, probabilities, a draw, and round again."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from minigpt import limits
from minigpt.fast_forward import FastForward
from minigpt.fast_sampling import pick
from minigpt.model import LayerCache, MiniGPT
from minigpt.sampler import Sampler
from minigpt.streams import Purpose, stream


@torch.inference_mode()
def generate(
    model: MiniGPT,
    prompt: Sequence[int],
    samplers: Sequence[Sampler],
    samples: range,
    length: int,
    seed: int = 0,
    stride: int | None = None,
) -> Iterator[Tensor]:
    """Yields `length` times the next token (samplers, samples) of every sample under every sampler.

    Sample i has random numbers of its own, and they are the same under every sampler.
    """
    uniforms = np.stack([stream(Purpose.SAMPLE, seed, i).random(length) for i in samples], axis=1)
    window = Window(model, stride)
    ids = torch.tensor(prompt).expand(len(samplers) * len(samples), -1)
    for uniform in torch.from_numpy(uniforms).repeat(1, len(samplers)).unsqueeze(-1):
        logits = window.feed(ids).split_with_sizes([len(samples)] * len(samplers))
        probs = torch.cat([sampler.probs(rows) for sampler, rows in zip(samplers, logits, strict=True)])
        ids = pick(probs, uniform)
        yield ids.view(len(samplers), len(samples))


class Window:
    """The tokens that the model can see, with their KV cache.

    When they outgrow the context, the oldest `stride` are dropped and the cache is rebuilt,
    so the logits always equal a plain forward pass over `visible`.
    """

    def __init__(self, model: MiniGPT, stride: int | None = None) -> None:
        self.model, self.device = model, model.head.weight.device
        self.stride = max(1, model.context // 8) if stride is None else stride
        limits.check_whole("stride", self.stride, least=1)
        if self.stride > model.context:
            raise ValueError(f"stride can be at most the model's context, {model.context}, not {stride}.")
        self.visible: Tensor | None = None
        self.forward = FastForward(model) if FastForward.suits(model) else self._plain_forward

    def feed(self, ids: Tensor) -> Tensor:
        """Appends a prompt (B, T), or later one token (B, 1). Returns the next token's logits (B, V)."""
        if self.visible is None:
            self.visible = ids = ids[:, -self.model.context :]
            self.cache = self.model.new_cache(len(ids))
        else:
            self.visible = torch.cat((self.visible, ids), dim=1)
            if self.visible.shape[1] > self.model.context:
                self.visible = ids = self.visible[:, self.stride :]
                for layer in self.cache:
                    layer.length = 0
        return self.forward(ids, self.cache)

    def _plain_forward(self, ids: Tensor, cache: list[LayerCache]) -> Tensor:
        return self.model(ids.to(self.device), cache)[:, -1].cpu()
