"""Each fast form of decoding gives what the plain code gives."""

import math
import os
from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import minigpt
from minigpt import Sampler
from minigpt.decoding.penalties import repeat_lengths
from tests.strategies import (
    beyond_transformers,
    histories,
    in_transformers,
    orders,
    rough_logits,
    roughness,
    seeded,
    seeds,
)


def both_ways(compute):
    results = []
    for plain in "01":
        with patch.dict(os.environ, MINIGPT_PLAIN=plain):
            results.append(compute())
    return results


@given(in_transformers, beyond_transformers, orders, histories, st.sampled_from([300, 5000]), seeds)
def test_every_setting_has_the_same_probabilities(setting, more, order, history, size, seed):
    sampler = Sampler(**setting, **more, order=order)
    logits = torch.randn(3, size, generator=seeded(seed), dtype=torch.float64) * 3
    ids = torch.tensor([history]).long() + torch.tensor([[0], [100], [200]])
    torch.testing.assert_close(*both_ways(lambda: sampler.probs(logits, ids)), atol=1e-7, rtol=1e-5)


@given(in_transformers, orders, st.sampled_from([4, 65, 257, 5000, 50_257, 200_000]), *roughness)
def test_on_one_row_with_ties_each_random_number_draws_the_same_token(setting, order, size, spread, ties, seed):
    sampler, logits = Sampler(**setting, order=order), rough_logits(size, spread, ties, seed)
    fast, plain = both_ways(lambda: sampler.probs(logits))
    mass = plain.double().cumsum(0) / plain.double().sum()
    slack = 1e-5 + 2 * plain[plain > 0].min().clamp(max=1e-4)  # a token at top-p's very edge may fall on either side
    for uniform in torch.rand(8, dtype=torch.float64, generator=seeded(seed)).tolist():
        token = both_ways(lambda: minigpt.pick(fast, uniform))[0]  # noqa: B023
        assert logits[token] > -math.inf
        assert mass[token] - plain[token] - slack <= uniform <= mass[token] + slack


@given(histories, st.sampled_from([1, 2, 5, math.inf]))
def test_repeat_lengths_agree_with_a_search(history, enough):
    end = len(history)
    expected = [max(n for n in range(j + 1) if history[j - n : j] == history[end - n :]) for j in range(end)]
    for lengths in both_ways(lambda: repeat_lengths(torch.tensor(history, dtype=torch.long), enough).tolist()):
        assert [min(n, enough) for n in lengths] == [min(n, enough) for n in expected]


def test_a_very_long_loop_is_quick_and_does_not_overflow(monkeypatch):
    monkeypatch.delenv("MINIGPT_PLAIN", raising=False)
    assert Sampler(dry_multiplier=0.8).probs(torch.zeros(3), [0, 1] * 100_000).tolist() == [0, 0.5, 0.5]
    assert Sampler(dry_multiplier=0.8).probs(torch.zeros(1), [0] * 5000).tolist() == [1]


@pytest.mark.parametrize("kind", ["abc_run", "subword_run", "list_run"])
def test_a_seed_gives_the_same_samples_and_scores(request, kind):
    run = minigpt.load(request.getfixturevalue(kind))
    samplers = [Sampler(), Sampler(top_p=0.9, dry_multiplier=0.8), Sampler(num_beams=3)]
    fast, plain = both_ways(lambda: [run.generate(length=80, samples=5, sampler=each, seed=3) for each in samplers])
    assert fast == plain
    fast, plain = both_ways(lambda: run.score(samplers[:2], texts=20)["samplers"][1])
    assert fast == pytest.approx(plain, abs=1e-4)
