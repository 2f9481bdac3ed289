"""Embeddings that start from a text's pairs of tokens."""

import numpy as np
import torch

from minigpt import MiniGPT, Shape
from minigpt.models.bigrams import SMOOTHING, MutualInformation, singular_vectors, start_from_bigrams
from minigpt.models.weights import draw_weights

# Tokens 0 and 1 take turns with 2 and 3. Token 4 never occurs.
IDS = np.random.default_rng(0).integers(2, size=2000) + np.arange(2000) % 2 * 2


def test_the_singular_vectors_rebuild_the_dense_matrix():
    counts = torch.zeros(5, 5).index_put_(tuple(torch.tensor([[*IDS[:-1]], [*IDS[1:]]])), torch.ones(()), True)
    shares = (counts.sum(1) + 1) / (counts.sum() + 5)
    next_probs = (counts + SMOOTHING * shares) / (counts.sum(1, keepdim=True) + SMOOTHING)
    expected = (next_probs / shares).log() * shares.outer(shares) ** 0.25
    left, values, right = singular_vectors(MutualInformation(IDS, 5), 5, seed=0)
    torch.testing.assert_close(left * values @ right.T, expected, atol=1e-4, rtol=0)


def test_tokens_with_the_same_neighbours_start_alike():
    model = MiniGPT(Shape(5, "modern", width=64))
    draw_weights(model, 0)
    start_from_bigrams(model, IDS, 0)
    vectors = torch.nn.functional.normalize(model.tokens.weight)
    assert vectors[0] @ vectors[1] > 0.7 > 0.3 > vectors[0] @ vectors[2]
    assert vectors.isfinite().all()
