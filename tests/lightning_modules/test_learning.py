import pytest
import torch

from lightning_modules import GPTModule
from lightning_modules.muon import MuonAdamW


def test_muon_and_adamw_step_as_pytorchs_own_do():
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.randn(shape)) for shape in [(24, 8), (8, 24), (5,)]]
    theirs = [torch.nn.Parameter(weight.detach().clone()) for weight in ours]
    common = {"lr": 0.1, "weight_decay": 0.2}
    optimizers = [
        MuonAdamW([{"params": ours[:2], "muon": 1, **common}, {"params": ours[2:], **common}], torch.float32),
        torch.optim.Muon(theirs[:2], momentum=0.9, **common),
        torch.optim.AdamW(theirs[2:], **common),
    ]
    for _ in range(4):
        for a, b in zip(ours, theirs, strict=True):
            b.grad = torch.randn_like(a)
            a.grad = b.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs, atol=0.005, rtol=0)  # theirs rounds to bfloat16


def test_the_rate_rises_holds_and_falls():
    module = GPTModule(4, lr=2, warmup=3, hold=0.5, decay=2)
    module.total_steps = 100
    assert [module.rate(step) for step in (0, 3, 50, 75, 100)] == pytest.approx([0.5, 2, 2, 0.5, 0])


def test_a_frozen_layer_stays_as_it_is():
    frozen, free = torch.nn.Parameter(torch.ones(4, 4), requires_grad=False), torch.nn.Parameter(torch.ones(4, 4))
    free.grad = torch.eye(4)
    MuonAdamW([{"params": [frozen, free], "muon": 1, "weight_decay": 0.1}], torch.float32).step()
    assert frozen.eq(1).all()
    assert free.ne(1).all()
