import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.sampler import WARPERS
from minigpt import Sampler
from minigpt.decoding.settings import samplers_from
from tests.strategies import in_transformers, orders, rough_logits, roughness, seeded, seeds

INF = math.inf
sizes = st.sampled_from([1, 2, 3, 7, 65, 1024, 1025, 5000, 50_257, 200_000])


@pytest.mark.parametrize(
    ("probs", "setting", "weights"),
    [
        ([0.5, 0.3, 0.2], {}, [5, 3, 2]),
        ([0.5, 0.3, 0.2], {"temperature": 0.5}, [25, 9, 4]),
        ([0.3, 0.35, 0.35], {"temperature": 0}, [0, 1, 0]),
        ([0.45, 0.55], {"temperature": 1e-30}, [0, 1]),
        ([0.45, 0.55], {"temperature": 1e-300}, [0, 1]),
        ([0.9, 0, 0.1], {"temperature": 1e300}, [1, 0, 1]),
        ([0.7, 0.3], {"top_p": 0.8}, [7, 3]),  # the token that crosses p stays
        ([0.2, 0.7, 0.1], {"top_p": 0.7}, [0, 1, 0]),  # p is met exactly
        ([0.7, 0.1, 0.2], {"top_p": 0.9}, [7, 0, 2]),  # p is met but for rounding
        ([0.3, 0.7], {"top_p": 1e-12}, [0, 1]),
        ([0.2] * 5, {"top_p": 0.5}, [1, 1, 1, 0, 0]),
        ([0.5, 0.3, 0.2], {"top_k": 99}, [5, 3, 2]),
        ([0.1, 0.3, 0.3, 0.3], {"top_k": 2}, [0, 1, 1, 0]),
        ([0.5, 0.3, 0.2], {"top_k": 2, "top_p": 0.6}, [1, 0, 0]),
        ([0.6, 0.3, 0.1], {"min_p": 0.5}, [2, 1, 0]),
        ([0.4, 0.2, 0.2, 0.2], {"typical_p": 0.3}, [0, 1, 1, 0]),
        ([0.3, 0.35, 0.35], {"epsilon_cutoff": 0.9}, [0, 1, 0]),
        ([0.6, 0.39, 0.01, 0], {"eta_cutoff": 0.1}, [60, 39, 0, 0]),  # 0 · log 0 is not NaN
        ([0.64, 0.36], {"temperature": 2, "top_p": 0.6}, [8, 6]),
        ([0.64, 0.36], {"temperature": 2, "top_p": 0.6, "order": "llama.cpp"}, [1, 0]),
        ([0.5, 0.3, 0.2], {"top_p": 0.6, "min_p": 0.5}, [5, 3, 0]),
        ([0.5, 0.3, 0.2], {"top_p": 0.6, "min_p": 0.5, "order": "vllm"}, [1, 0, 0]),
        ([0.01] * 100, {}, [1] * 100),  # no hidden top-k
    ],
)
def test_worked_examples(probs, setting, weights):
    sampler, logits = Sampler(**setting), torch.tensor(probs).log()
    expected = torch.tensor(weights) / sum(weights)
    torch.testing.assert_close(sampler.probs(logits), expected, atol=1e-6, rtol=0)
    counts = sampler.sample(logits.expand(20_000, -1), seeded()).bincount(minlength=len(probs))
    assert (counts[expected == 0] == 0).all()
    torch.testing.assert_close(counts / 20_000, expected, atol=0.015, rtol=0)


@given(in_transformers, sizes, seeds)
def test_probs_agree_with_transformers(setting, size, seed):
    logits = torch.randn(2, size, generator=seeded(seed), dtype=torch.float64) * 4
    theirs = logits
    for name, warper in WARPERS.items():
        if name in setting:
            theirs = warper(setting[name])(None, theirs)
    # A token within top-p's tolerance of the edge may fall on either side.
    torch.testing.assert_close(Sampler(**setting).probs(logits), theirs.softmax(-1), atol=1e-5, rtol=1e-4)


def assert_draws_follow(sampler, logits, draws, seed):
    """No cut token is drawn, and the counts pass a Kolmogorov-Smirnov test in order of id and of probability."""
    probs = sampler.probs(logits).double()
    counts = sampler.sample(logits.expand(draws, -1), seeded(seed)).bincount(minlength=len(logits))
    assert counts[probs == 0].sum() == 0
    for order in (torch.arange(len(logits)), probs.argsort()):
        assert (counts / draws - probs)[order].cumsum(0).abs().max() < 2.5 / draws**0.5


@given(in_transformers, orders, st.sampled_from([1, 2, 3, 7, 65, 256, 257, 4100]), *roughness)
def test_sample_draws_from_probs(setting, order, size, spread, ties, seed):
    assert_draws_follow(Sampler(**setting, order=order), rough_logits(size, spread, ties, seed), 2000, seed)


@pytest.mark.parametrize(
    "setting",
    [
        {"top_p": 0.7},
        {"top_p": 0.05},
        {"typical_p": 0.4},
        {"top_k": 9},
        {"top_k": 1500, "top_p": 0.3},
        {"top_p": 0.6, "min_p": 0.2},
        {"top_p": 0.5, "temperature": 5, "order": "llama.cpp"},
        {"top_p": 0.8, "eta_cutoff": 0.01},
    ],
)
def test_sample_reaches_exactly_the_kept_tokens_of_a_long_row_with_ties(setting):
    logits = torch.full((5001,), -10.0)
    logits[torch.randperm(5001, generator=seeded())[:60]] = torch.arange(60.0) % 3
    sampler = Sampler(**setting)
    assert set(sampler.sample(logits.expand(4000, -1), seeded()).tolist()) == set(
        sampler.probs(logits).nonzero()[:, 0].tolist()
    )
    assert_draws_follow(sampler, logits, 4000, seed=1)


@pytest.mark.parametrize("setting", [{"top_p": 0.3}, {"top_k": 3}, {"typical_p": 0.2}, {"temperature": 0}])
def test_each_row_is_drawn_from_its_own_logits(setting):
    logits, sampler = torch.randn(700, 3000, generator=seeded()) * 3, Sampler(**setting)
    assert (sampler.probs(logits).gather(1, sampler.sample(logits, seeded())[:, None]) > 0).all()


@pytest.mark.parametrize("setting", [{"top_p": 0.3}, {"typical_p": 0.2}, {"min_p": 0.5}, {"eta_cutoff": 0.01}])
def test_logits_may_come_straight_from_a_model(setting):
    logits = torch.randn(4, 3, 2000, generator=seeded(), requires_grad=True)[:, -1]
    sampler = Sampler(**setting)
    assert torch.equal(sampler.sample(logits, seeded()), sampler.sample(logits.detach().clone(), seeded()))
    assert torch.equal(sampler.probs(logits), sampler.probs(logits.detach()))


def test_bfloat16_logits_are_summed_in_float32():
    kept = Sampler(top_p=0.9).probs(torch.zeros(10_000, dtype=torch.bfloat16))
    assert kept.dtype == torch.float32
    assert kept.count_nonzero() == 9000


@pytest.mark.parametrize("size", [3, 5000])
@pytest.mark.parametrize("setting", [{}, {"temperature": 0}, {"top_k": 2}, {"top_p": 0.5}, {"min_p": 0.5}])
@pytest.mark.parametrize("fault", [math.nan, INF, -INF])
def test_logits_that_allow_no_draw_raise(size, setting, fault):
    logits = torch.randn(3, size, generator=seeded())
    logits[1, slice(None) if fault == -INF else -1] = fault
    for method in (Sampler(**setting).probs, Sampler(**setting).sample):
        with pytest.raises(ValueError, match="NaN"):
            method(logits)


@given(in_transformers, sizes)
def test_the_logits_and_the_global_random_state_are_left_alone(setting, size):
    logits = torch.randn(2, size, generator=seeded())
    before, state = logits.clone(), torch.get_rng_state()
    Sampler(**setting).sample(logits)
    Sampler(**setting).probs(logits)
    assert torch.equal(logits, before)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    "setting",
    [{"temperature": t} for t in (-1, math.nan, INF, "hot")]
    + [{"top_k": k} for k in (-2, 1.5, True)]
    + [{"top_p": 1.5}, {"min_p": -0.1}, {"eta_cutoff": math.nan}, {"order": "mine"}, {"custom": {"f": 1}}],
)
def test_a_bad_value_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Sampler(**setting)


def test_labels():
    settings = [{"temperature": [0, 0.5, 1]}, {"top_k": 2}, {"top_p": 0.9, "temperature": 0.8}, {}]
    assert [s.label for s in samplers_from(settings)] == ["greedy", "T=0.5", "T=1", "top_k=2", "T=0.8,top_p=0.9"]
    assert repr(Sampler(top_k=2)) == "Sampler(top_k=2)"


def at_most(logits, p):
    return logits.masked_fill(logits.softmax(-1) > p, -INF)


def test_a_users_stage_runs_in_probs_and_sample():
    sampler, logits = Sampler(top_k=2, custom={at_most: 0.5}), torch.tensor([0.6, 0.1, 0.25, 0.05]).log()
    assert sampler.label == "top_k=2,at_most=0.5"
    torch.testing.assert_close(sampler.probs(logits), torch.tensor([0, 2 / 7, 5 / 7, 0]))
    assert_draws_follow(sampler, logits, 4000, seed=0)


def test_a_users_stage_sees_the_real_token_ids():
    def ban(logits, token):
        return logits.index_fill(-1, torch.tensor(token), -INF)

    logits = torch.arange(3000.0).expand(50, -1)
    assert Sampler(top_k=1, custom={ban: 2999}).sample(logits).unique().tolist() == [2998]


def test_a_users_stage_keeps_a_token_and_revives_none():
    logits = torch.tensor([0.3, 0.7, 0]).log()
    assert Sampler(custom={at_most: 0}).probs(logits).tolist() == [0, 1, 0]
    assert Sampler(custom={torch.full_like: 0}).probs(logits).tolist() == [0.5, 0.5, 0]
