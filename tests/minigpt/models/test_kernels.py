import pytest
import torch

from minigpt.models import kernels

ANGLES = torch.linspace(0, 5, 20, dtype=torch.float64).view(5, 4)


def plain_rotate(x):
    a, b = x[..., 0::2], x[..., 1::2]
    return torch.stack((a * ANGLES.cos() - b * ANGLES.sin(), a * ANGLES.sin() + b * ANGLES.cos()), -1).flatten(-2)


def plain_attend(x):
    weights = (x[0] @ x[1].mT / 8**0.5).exp().tril()
    return weights / weights.sum(-1, keepdim=True) @ x[2]


@pytest.mark.parametrize(
    ("quick", "plain"),
    [
        (kernels.rms_norm, lambda x: x / x.square().mean(-1, keepdim=True).sqrt()),
        (kernels.squared_relu, lambda x: x.clamp(min=0) ** 2),
        (lambda x: kernels.rotate(x, torch.stack((ANGLES.cos(), ANGLES.sin()), -1)), plain_rotate),
        (lambda x: kernels.attend(*x), plain_attend),
    ],
)
def test_values_and_gradients_match_the_plain_formula(quick, plain):
    torch.manual_seed(0)
    x = torch.randn(3, 2, 2, 5, 8, dtype=torch.float64, requires_grad=True)
    grad = torch.randn_like(plain(x))
    torch.testing.assert_close(quick(x), plain(x))
    torch.testing.assert_close(quick(x.detach()), plain(x))
    torch.testing.assert_close(torch.autograd.grad(quick(x), x, grad), torch.autograd.grad(plain(x), x, grad))


@pytest.mark.parametrize("rate", [0.1, 0.7])
def test_dropout_zeroes_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = kernels.Dropout(rate)(torch.ones(100_000, 4))
    torch.testing.assert_close((dropped == 0).float().mean(0), torch.full((4,), rate), atol=0.006, rtol=0)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_the_quick_product_and_cross_entropy_match_pytorchs():
    torch.manual_seed(0)
    x, targets = torch.randn(4, 32, 70, requires_grad=True), torch.randint(300, (128,))
    for scale in (1, 30):  # at 30, a target's probability underflows
        up, down = (torch.randn(shape).mul(scale / 8).requires_grad_() for shape in ((90, 70), (300, 90)))
        ours = kernels.cross_entropy(kernels.linear(kernels.linear(x, up), down).flatten(0, 1), targets)
        plain = torch.nn.functional.cross_entropy((x @ up.T @ down.T).flatten(0, 1), targets)
        torch.testing.assert_close(ours, plain)
        gradients = [torch.autograd.grad(loss, (x, up, down)) for loss in (ours, plain)]
        torch.testing.assert_close(*gradients, atol=1e-4 * scale**2, rtol=1e-3)
