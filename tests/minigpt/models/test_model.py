import itertools

import pytest
import torch

from minigpt import MiniGPT, Sampler, Shape
from minigpt.decoding.generation import generate, uniforms_of
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.window import Window
from minigpt.models.adapters import AnyModule, CachedGPT
from tests.tiny_models import random_gpt


def test_the_default_model_is_the_textbook_formula():
    torch.manual_seed(0)
    model = MiniGPT(Shape(vocabulary=4)).double()
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    assert sum(weight.numel() for weight in model.parameters()) == 3220
    w = {name.removeprefix("blocks.0."): weight for name, weight in model.state_dict().items()}

    def layer_norm(x, name):
        centred = x - x.mean()
        return centred / (centred.square().mean() + 1e-5).sqrt() * w[f"{name}.weight"] + w[f"{name}.bias"]

    ids = [0, 1, 2, 0, 1, 3, 0, 1]
    xs = [w["tokens.weight"][token] + w["positions.weight"][t] for t, token in enumerate(ids)]
    Q, K, V = w["attention.qkv.weight"].chunk(3)
    for t, x in enumerate(xs):
        attention = [torch.exp((Q @ x) @ (K @ earlier) / 16**0.5) for earlier in xs[: t + 1]]
        mixed = sum(a * (V @ earlier) for a, earlier in zip(attention, xs, strict=False)) / sum(attention)
        h = layer_norm(x + mixed, "attention_norm")
        u = w["up.weight"] @ h + w["up.bias"]
        h = layer_norm(h + w["down.weight"] @ (u * (1 + torch.erf(u / 2**0.5)) / 2) + w["down.bias"], "ffn_norm")
        torch.testing.assert_close(model(torch.tensor([ids]))[0, t], w["head.weight"] @ h + w["head.bias"])


@pytest.mark.parametrize("block", ["classic", "modern"])
@pytest.mark.parametrize(("stride", "prompt"), [(1, 1), (3, 5), (16, 40), (None, 16)])
@pytest.mark.parametrize("adapter", [CachedGPT, lambda model: AnyModule(model, 16)], ids=["cached", "any module"])
@torch.no_grad()
def test_cached_logits_equal_a_plain_pass_over_the_visible_tokens(block, stride, prompt, adapter):
    model = random_gpt(block, context=16)
    text, window = torch.randint(7, (5, 100)), Window(adapter(model), stride)
    text[:, :prompt] = text[0, :prompt]
    first = max(0, prompt - 16)
    for end in range(prompt, 100):
        first += (stride or 2) * (end - first > 16)
        logits = window.start(text[0, :end].tolist(), 5) if end == prompt else window.feed(text[:, end - 1 : end])
        torch.testing.assert_close(logits, model(text[:, first:end])[:, -1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("block", ["classic", "modern"])
@torch.no_grad()
def test_a_cache_takes_several_tokens_at_once(block):
    model, ids = random_gpt(block), torch.randint(7, (2, 8))
    cache = model.new_cache(2)
    torch.testing.assert_close(torch.cat([model(part, cache) for part in ids.split([3, 1, 4], 1)], 1), model(ids))


@torch.no_grad()
def test_a_window_works_under_autocast():
    model, ids = random_gpt("modern"), torch.randint(7, (1, 5))
    with torch.autocast("cpu"):
        window = Window(CachedGPT(model))
        window.start(ids[0, :4].tolist())
        logits = window.feed(ids[:, 4:])
    torch.testing.assert_close(logits.float(), model(ids)[:, -1], atol=0.15, rtol=0)


def test_a_sample_does_not_depend_on_the_rest_of_the_batch():
    model, settings = random_gpt("modern"), [Sampler(temperature=2), Sampler(), Sampler(top_k=7)]

    def write(samplers, samples):
        steps = generate(Window(CachedGPT(model)), Prompt([0]), samplers, itertools.islice(uniforms_of(3, samples), 40))
        return torch.cat([torch.stack([draw.tokens for draw in draws]) for draws in steps], -1)

    together = write(settings, range(64))
    assert torch.equal(together[1, 0], write([Sampler()], range(1))[0, 0])
    assert torch.equal(together[0, 9], write(settings[:1], range(9, 10))[0, 0])
    assert torch.equal(together[1], together[2])  # the same random numbers under every setting
    assert len(together[1].unique(dim=0)) == 64


def test_more_tokens_than_the_context_are_refused():
    with pytest.raises(ValueError, match="8 tokens at most"):
        random_gpt("classic")(torch.zeros(1, 9, dtype=torch.long))
