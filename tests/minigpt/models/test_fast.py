"""Each fast form of the models gives what the plain code gives."""

import pytest
import torch
import torch.nn.functional as F

from minigpt import MiniGPT, Shape
from minigpt.decoding.window import Window
from minigpt.models import adapters, gpt, pretrained
from minigpt.models.fast import kernels, layers
from minigpt.models.fast.decoder import FastCache
from tests.tiny_models import random_gpt

each_block = pytest.mark.parametrize("block", ["classic", "modern"])
needs_one_dnn = pytest.mark.skipif(not kernels.has_one_dnn(), reason="This processor has no oneDNN.")


@pytest.fixture(autouse=True)
def fast_paths_on(monkeypatch):
    monkeypatch.delenv("MINIGPT_PLAIN", raising=False)


def logits_and_gradients(model, ids):
    logits = model(ids)
    return logits, torch.autograd.grad(logits.square().sum(), list(model.parameters()))


@each_block
def test_the_fast_layers_give_the_same_logits_and_gradients(block):
    model, ids = random_gpt(block).double(), torch.randint(7, (3, 8))
    twin = adapters.for_whole_windows(model)
    assert (type(twin.head), type(model.head)) == (layers.Linear, torch.nn.Linear)
    torch.testing.assert_close(logits_and_gradients(twin, ids), logits_and_gradients(model, ids))
    with torch.no_grad():
        torch.testing.assert_close(twin(ids), model(ids))


def test_the_switch_leaves_only_the_plain_code(monkeypatch):
    model = random_gpt("modern")
    assert isinstance(adapters.new_kv_cache(model), FastCache)
    monkeypatch.setenv("MINIGPT_PLAIN", "1")
    assert adapters.for_whole_windows(model) is model
    assert not isinstance(adapters.new_kv_cache(model), FastCache)


@torch.no_grad()
def test_a_missing_operator_is_done_without(monkeypatch):
    model = MiniGPT(Shape(3000, "modern", width=256)).eval()
    torch.nn.init.normal_(model.head.weight, std=0.1)
    ids = torch.randint(3000, (8, 8))
    monkeypatch.delattr(torch, "_weight_norm_interface")
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    torch.testing.assert_close(adapters.for_whole_windows(model)(ids), model(ids), atol=1e-4, rtol=0)
    logits = Window(adapters.CachedGPT(model)).start(ids[0].tolist())
    torch.testing.assert_close(logits, model(ids[:1])[:, -1], atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", [gpt.Dropout, layers.Dropout])
@pytest.mark.parametrize("rate", [0.1, 0.7])
def test_dropout_zeroes_its_share_and_keeps_the_mean(kind, rate):
    torch.manual_seed(0)
    dropped = kind(rate)(torch.ones(100_000, 4))
    torch.testing.assert_close((dropped == 0).float().mean(0), torch.full((4,), rate), atol=0.006, rtol=0)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


@needs_one_dnn
@pytest.mark.parametrize("shape", [(300, 70), (70, 300)], ids=["widening", "narrowing"])
def test_one_dnns_product_has_pytorchs_gradients(shape):
    torch.manual_seed(0)
    x, weight = torch.randn(4, 32, shape[1], requires_grad=True), torch.randn(shape, requires_grad=True)
    assert kernels.suits_one_dnn(x, weight)
    results = [(y, torch.autograd.grad(y.sin().sum(), (x, weight))) for y in (kernels.linear(x, weight), x @ weight.T)]
    torch.testing.assert_close(*results, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("scale", [1, 100])  # at 100, a target's probability underflows
def test_the_fast_cross_entropy_has_pytorchs_gradient(scale):
    torch.manual_seed(0)
    logits, targets = (torch.randn(50, 300) * scale).requires_grad_(), torch.randint(300, (50,))
    losses = adapters.cross_entropy(logits, targets), F.cross_entropy(logits, targets)
    torch.testing.assert_close(*[(loss, torch.autograd.grad(loss, logits)) for loss in losses])


@needs_one_dnn
@pytest.mark.parametrize("name", ["gpt2", "llama"])
@torch.no_grad()
def test_a_pretrained_models_large_products_are_replaced_and_stay_the_same(name, monkeypatch):
    import transformers

    shape = {"hidden_size": 256, "num_hidden_layers": 1, "num_attention_heads": 4, "vocab_size": 3000}
    shape |= {"intermediate_size": 1024} if name == "llama" else {"bos_token_id": 0, "eos_token_id": 0}
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(name, **shape)).eval()
    ids, calls = torch.randint(3000, (2, 9)), []
    monkeypatch.setattr(
        "minigpt.models.fast.pretrained.one_dnn_product",
        lambda *args: calls.append(1) or kernels.one_dnn_product(*args),
    )
    torch.testing.assert_close(pretrained.Pretrained(model, 3000)(ids), model(ids).logits, atol=1e-4, rtol=0)
    assert len(calls) >= 3


@pytest.mark.parametrize("shape", [(1, 1, 256), (3, 2, 256), (256,)])
@pytest.mark.parametrize("has_bias", [False, True])
def test_the_product_of_few_rows_equals_the_plain_one(shape, has_bias):
    generator = torch.Generator().manual_seed(0)
    x, weight, bias = (torch.randn(size, generator=generator) for size in (shape, (300, 256), (300,)))
    bias = bias if has_bias else None
    expected = torch.nn.functional.linear(x, weight, bias)
    torch.testing.assert_close(kernels.product_of_few_rows(x, weight, bias), expected, atol=1e-4, rtol=1e-4)
