import pytest
import torch
from lightning.pytorch import Trainer

from lightning_modules import GPTModule
from lightning_modules.muon import MuonAdamW
from tests.conftest import train
from tests.runs import events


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


def test_muon_treats_queries_keys_and_values_as_three_matrices():
    module = GPTModule(4, block="modern", heads=2, optimizer="muon", lr=1.0, decay=0)
    module.trainer = Trainer(max_steps=1, logger=False)
    module.trainer.strategy.connect(module)
    module.trainer.fit_loop.max_epochs = -1
    weight = module.model.blocks[0].attention.qkv.weight
    before = weight.detach().clone()
    rotations = [torch.linalg.qr(torch.randn(16, 16)).Q for _ in range(3)]
    weight.grad = torch.cat([scale * rotation for scale, rotation in zip((1, 1e-2, 1e-4), rotations, strict=True)])
    module.configure_optimizers().step()
    singular_values = torch.linalg.svdvals((before - weight.detach()).view(3, 16, 16))
    assert singular_values.min() > 0.6  # as one matrix, the faint two would hardly move
    assert singular_values.max() < 1.3


def test_the_modern_block_learns_text_better_than_trigrams(text_file):
    train("--text", text_file, "--preset", "quick", "--model.width", 48, "--model.context", 32, "--length", 4)
    logged = events("runs/words")
    assert logged["bits_per_character/model"][-1][1] < logged["bits_per_character/trigram"][-1][1]
