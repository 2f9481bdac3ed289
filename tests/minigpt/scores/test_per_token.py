import itertools

import numpy as np
import pytest
import torch

from minigpt import Language, MiniGPT, Sampler, Shape
from minigpt.corpora.copying import STRETCH, CopyFinder
from minigpt.decoding.prompt import Prompt
from minigpt.models.adapters import CachedGPT
from minigpt.scores.inspection import inspect_samples
from minigpt.scores.per_token import TokenScorer

SAMPLERS = [Sampler(temperature=0), Sampler(temperature=0.5), Sampler(temperature=2), Sampler(top_p=0.7)]


def exact_scores(language, model, sampler):
    """Every context that the language can produce, weighted by its probability."""
    tokens, totals = (
        language.tokenizer.tokens,
        dict.fromkeys(("loss", "floor", "tv", "tv_ideal", "impossible", "lost"), 0),
    )
    contexts = {c: p for c, p in language.next_token_probs("").items() if p}
    for _ in range(model.context):
        w = torch.tensor(list(contexts.values())) / model.context
        t = torch.tensor([list(language.next_token_probs(c).values()) for c in contexts])
        logits = model(torch.tensor([language.tokenizer.encode(c) for c in contexts]))[:, -1].detach()
        q = sampler.probs(logits)
        terms = (
            -t * logits.log_softmax(-1),
            -t.xlogy(t),
            (q - t).abs() / 2,
            (sampler.probs(t.log()) - t).abs() / 2,
            q * (t == 0),
            t * (q == 0),
        )
        for name, term in zip(totals, terms, strict=True):
            totals[name] += float(w @ term.sum(-1))
        rows = zip(contexts.items(), t.tolist(), strict=True)
        contexts = {c + x: p * px for (c, p), row in rows for x, px in zip(tokens, row, strict=True) if px}
    return totals | {"kl": totals["loss"] - totals["floor"]}


@pytest.mark.parametrize(("name", "context"), [("abc", 8), ("even", 8), ("rrxor", 7), ("mess3", 4), ("long-tail", 2)])
def test_every_score_is_near_its_exact_value(name, context):
    torch.manual_seed(0)
    language = Language.load(name)
    model = MiniGPT(Shape(len(language.tokenizer), context=context)).eval()
    overall, each = TokenScorer(language.validation(context), SAMPLERS)(CachedGPT(model))
    for sampler, scores in zip(SAMPLERS, each, strict=True):
        for score, exact in exact_scores(language, model, sampler).items():
            found = overall | scores
            assert found[score] == pytest.approx(exact, abs=0.005), (sampler, score)
            assert abs(found[score] - exact) <= 4 * found[f"{score}_se"] + 1e-5


def test_known_values_on_abc():
    language = Language.load("abc")
    overall, each = TokenScorer(language.validation(8), SAMPLERS)(CachedGPT(MiniGPT(Shape(4))))
    assert overall["floor"] == pytest.approx(0.2243, abs=1e-4)
    assert [scores["tv_ideal"] for scores in each[:3]] == pytest.approx([0.1333, 0.0308, 0.0165], abs=1e-4)


def test_samples_are_judged_from_the_prompt_on():
    language = Language.load("abc")
    texts = [["CABCABCABCAB", "DABCABDABDAB"], ["CABCABCABBAB", "ABCABCABCABC"]]
    written = inspect_samples(texts, language, Prompt([0, 1], language.tokenizer))
    assert [each.marks for each in written] == [[[], []], [[(9, 10)], [(0, 1)]]]
    assert written[0].scores["repeated"] == pytest.approx((2 / 5 + 0) / 2)


def test_copied_stretches_agree_with_a_plain_search():
    random = np.random.default_rng(0)
    text, samples = random.integers(3, size=3001).astype(np.uint8), random.integers(3, size=(40, 120))
    for row, start, length in zip(
        samples, [0, 2960, *random.integers(2900, size=38)], itertools.cycle([32, 41, 31, 60])
    ):
        row[20 : 20 + length] = text[start : start + length]
    expected = np.zeros(samples.shape, dtype=bool)
    for i, start in itertools.product(range(40), range(120 - STRETCH + 1)):
        expected[i, start : start + STRETCH] |= bytes(samples[i, start : start + STRETCH].tolist()) in text.tobytes()
    assert expected.mean() > 0.1
    assert np.array_equal(CopyFinder(text).copied(samples), expected)
