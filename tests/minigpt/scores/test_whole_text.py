import itertools
import math
import statistics
from pathlib import Path

import pytest
import torch

import minigpt
from minigpt import Language, MiniGPT, Sampler, Shape
from minigpt.decoding.prompt import Prompt
from minigpt.models.adapters import CachedGPT
from minigpt.scores.names import OF_TEXTS, as_text
from minigpt.scores.whole_text import TextScorer
from tests.conftest import train

SAMPLERS = [
    Sampler(temperature=0),
    Sampler(temperature=0.6),
    Sampler(top_p=0.8),
    Sampler(repetition_penalty=1.5, dry_multiplier=0.5, penalty_last_n=6),
    Sampler(xtc_probability=0.4, xtc_threshold=0.2),
    Sampler(mirostat_tau=1.2, mirostat_eta=0.5),
]
FAR = 'prompt: "."\nphrases: {"owls wake up when it is dark.": 1, "hens wake up when it is light.": 1}'


def weak_model(language, context):
    """A few steps of training."""
    torch.manual_seed(0)
    model, windows = MiniGPT(Shape(len(language.tokenizer), context=context)), language.validation(context, 200)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(20):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(windows.inputs).mT, windows.targets.mT).backward()
        optimizer.step()
    return model.eval().requires_grad_(False)


def enumerated(language, model, sampler, length):
    """The definitions, over every text. The context is under 16, so generation's stride is 1."""
    tokens, prompt = language.tokenizer.tokens, language.tokenizer.encode(language.prompt)
    endings = list(itertools.product(range(len(tokens)), repeat=length))
    texts = torch.tensor([[*prompt, *ending] for ending in endings])
    P = torch.tensor([language.probability(language.tokenizer.decode(x), language.prompt) for x in endings])
    Q, cut_off = torch.ones(len(texts)), torch.full((len(texts), 1), 2.0 * sampler.mirostat_tau)
    plain = Sampler(**sampler.setting | {"mirostat_tau": 0})
    for end in range(len(prompt), len(prompt) + length):
        q = plain.probs(model(texts[:, :end][:, -model.context :])[:, -1], texts[:, :end])
        if sampler.mirostat_tau:
            q = q * ((-q.log2() <= cut_off) | (q == q.amax(1, keepdim=True)))
            q = q / q.sum(1, keepdim=True)
            surprise = -q.gather(1, texts[:, end, None]).log2().clamp(min=-99)
            cut_off = cut_off - sampler.mirostat_eta * (surprise - sampler.mirostat_tau)
        Q *= q.gather(1, texts[:, end, None])[:, 0]
    valid = Q[P > 0].sum().item()
    return {
        "valid": valid,
        "covered": P[Q > 0].sum().item(),
        "text_tv": (Q - P).abs().sum().item() / 2,
        "diversity": -Q.xlogy(Q).sum().item() / length,
        "surprise": -(Q * P.log())[P > 0].sum().item() / valid / length if valid else None,
    }


def scorer(language, length, texts, seed=0):
    return TextScorer(
        language, Prompt(language.tokenizer.encode(language.prompt), language.tokenizer), length, texts, seed
    )


@pytest.mark.parametrize(("name", "context", "length"), [("abc", 3, 5), ("even", 4, 8), ("mess3", 3, 5), ("abc", 3, 1)])
def test_every_score_is_near_a_brute_force_enumeration(name, context, length):
    language = Language.load(name)
    model = weak_model(language, context)
    _, found = scorer(language, length, 2**16 if length > 1 else 2)(CachedGPT(model), SAMPLERS)
    for sampler, scores in zip(SAMPLERS, found, strict=True):
        expected = enumerated(language, model, sampler, length)
        assert {name: scores[name] for name in OF_TEXTS} == pytest.approx(expected, abs=0.01 if length > 1 else 1e-6), (
            sampler
        )


def test_the_spread_over_seeds_matches_the_standard_error():
    language = Language.load("even")
    model = CachedGPT(weak_model(language, 4))
    rows = [scorer(language, 10, 200, seed)(model, [Sampler(min_p=0.55)] * 1 + [Sampler()])[1] for seed in range(50)]
    for s, name in [(0, "covered"), *((1, name) for name in OF_TEXTS if name != "covered")]:
        stated = statistics.fmean(row[s][f"{name}_se"] for row in rows)
        assert statistics.stdev(row[s][name] for row in rows) == pytest.approx(stated, rel=0.3), name


def test_the_known_scores_of_a_good_model_of_abc(abc_run, minigpt_command):
    flags = ["--prompt", "AB", "--length", 30, "--temperature", 0, 0.5, 1, "--samplers", "[{num_beams: 3}]", "--json"]
    result = minigpt_command("score", abc_run, *flags)
    greedy = [1, 0.6**10, 1 - 0.6**10, 0, 0.1703]
    expected = [greedy, greedy, [1, 1, 0.2467, 0.2057, 0.2119], [1, 1, 0, 0.2243, 0.2243]]
    assert result["entropy"] == pytest.approx(0.2243, abs=1e-4)
    for row, values in zip(result["samplers"], expected, strict=True):
        assert [row[name] for name in OF_TEXTS] == pytest.approx(values, abs=0.008 if row["diversity"] else 1e-4)


def test_an_unlikely_text_is_not_taken_for_a_cut_one(abc_run):
    (row,) = minigpt.load(abc_run).score([Sampler(temperature=0.001)], length=300, texts=8)["samplers"]
    assert (row["covered"], row["text_tv"]) == pytest.approx((1, 1))


def test_a_share_that_no_text_showed_is_given_as_a_bound():
    language = Language.load("long-tail")
    _, (row,) = scorer(language, 20, 100)(CachedGPT(MiniGPT(Shape(50)).eval()), [Sampler()])
    assert (as_text(row, "valid"), row["surprise"]) == ("<0.03", None)


def test_a_short_context_lowers_valid_and_is_named(capsys, minigpt_command):
    Path("far.yaml").write_text(FAR)
    flags = ["--language", "far.yaml", "--data.batch_size", 32, "--trainer.max_steps", 150, "--samplers", "[{}]"]
    train(*flags, "--model.context", 16, "--run_dir", "short")
    assert f"A context of 16 hides {math.log(2) / 29.5:.2f}" in capsys.readouterr().out
    run = minigpt.load("short")
    allowed = statistics.fmean(run.language.probability(text, ".") > 0 for text in run.generate(".", 32, 2000))
    assert run.score(texts=2000)["samplers"][0]["valid"] == pytest.approx(allowed, abs=0.05)
    assert allowed < 0.6
    shown = minigpt_command("explain", "short", "--prompt", "hens wake up when it is ", "--json")
    assert [shown[name][shown["tokens"].index("l")] for name in ("truth", "whole_truth")] == [0.5, 1]
    train(*flags, "--run_dir", "fitted")
    assert minigpt.load("fitted").model.context == 40
    assert "hides" not in capsys.readouterr().out


def test_the_surprise_of_one_valid_text_has_no_known_error():
    language = Language.load("abc")
    model = CachedGPT(weak_model(language, 3))
    rows = [scorer(language, 14, 12, seed)(model, [Sampler(temperature=2)])[1][0] for seed in range(40)]
    few = [row for row in rows if 0 < row["valid"] < 2 / 12]
    assert few
    assert all(row["surprise_se"] is None and as_text(row, "surprise").endswith("±?") for row in few)
