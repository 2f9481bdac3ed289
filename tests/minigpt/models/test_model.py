import pytest
import torch

from minigpt import MiniGPT, Sampler, Shape
from minigpt.decoding.sample import Length
from minigpt.decoding.window import Window
from minigpt.models.adapters import AnyModule, CachedGPT
from minigpt.models.gpt import KVCache
from minigpt.searches.writing import Writer
from tests.tiny_models import letters_prompt, random_gpt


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
    cache = [KVCache() for _ in model.blocks]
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
    model = random_gpt("modern")

    def write(sampler, count):
        writer = Writer(CachedGPT(model), letters_prompt([0]), sampler, Length(40, stops=["abc"]), seed=3)
        return [sample.text for sample in writer.write(count)]

    many = write(Sampler(), 64)
    assert write(Sampler(), 3) == many[:3]
    assert write(Sampler(top_k=7), 64) == many  # the same random numbers under every setting
    assert len(set(many)) == 64
    assert len(set(map(len, many))) > 1  # so some left the batch early


def test_more_tokens_than_the_context_are_refused():
    with pytest.raises(ValueError, match="8 tokens at most"):
        random_gpt("classic")(torch.zeros(1, 9, dtype=torch.long))
