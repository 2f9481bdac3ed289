"""Random sampler settings and logits, for the property-based tests."""

import math

import torch
from hypothesis import strategies as st

shares = st.floats(0.013, 0.987)
in_transformers = st.fixed_dictionaries(
    {},
    optional={
        "temperature": st.floats(0.2, 3),
        "top_k": st.integers(1, 300),
        "top_h": shares,
        "top_p": shares,
        "min_p": shares,
        "typical_p": shares,
        "epsilon_cutoff": st.floats(1e-5, 0.3),
        "eta_cutoff": st.floats(1e-5, 0.3),
    },
)
beyond_transformers = st.fixed_dictionaries(
    {},
    optional={
        "repetition_penalty": st.floats(0.5, 3),
        "frequency_penalty": st.floats(-1, 1),
        "presence_penalty": st.floats(-1, 1),
        "dry_multiplier": st.floats(0.1, 3),
        "penalty_last_n": st.integers(0, 20),
        "no_repeat_ngram_size": st.integers(1, 4),
        "top_n_sigma": st.floats(0.3, 3),
        "xtc_probability": st.sampled_from([0.3, 1]),
        "xtc_threshold": st.floats(0.001, 0.3),
        "dynatemp_range": st.floats(0.1, 0.9),
    },
)
orders = st.sampled_from(["transformers", "vllm", "llama.cpp", "top_k,presence_penalty,dry_multiplier,top_p"])
histories = st.lists(st.integers(0, 3), max_size=60)
seeds = st.integers(0, 2**31)
roughness = (st.sampled_from([0.0, 0.3, 4.0]), st.booleans(), seeds)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def rough_logits(size, spread, ties, seed):
    logits = torch.randn(size, generator=seeded(seed)) * spread
    logits = logits.round() if ties else logits
    logits[1::7] = -math.inf
    return logits
