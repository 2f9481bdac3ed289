"""Penalties, DRY, XTC, dynatemp, Mirostat and beam search."""

import itertools
import json
import math
import pickle
from pathlib import Path

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import minigpt
from benchmarks.sampler import WARPERS
from minigpt import Sampler
from minigpt.decoding.options import RANGES
from minigpt.decoding.sample import Length
from minigpt.decoding.state import SamplerState
from minigpt.models.adapters import CachedGPT
from minigpt.runs.export import export
from minigpt.searches.writing import Writer
from tests.conftest import SHORT, train
from tests.runs import events
from tests.strategies import histories, in_transformers, seeded, seeds
from tests.tiny_models import letters_prompt, random_gpt

CASES = Path(__file__).parents[4] / "shared" / "cases"


@pytest.mark.skipif(not CASES.is_dir(), reason="The reference cases are not beside this checkout.")
@pytest.mark.parametrize("name", ["decoding", "history"])
def test_the_reference_cases_hold(name):
    cases = [json.loads(line) for line in (CASES / f"{name}.jsonl").read_text().splitlines()]
    assert cases
    for case in cases:
        logits = torch.tensor(case["logits"]) if "logits" in case else torch.tensor(case["probs"]).log()
        sampler, expected = Sampler(**case["sampler"]), torch.tensor(case["expected"]).float()
        torch.testing.assert_close(
            sampler.probs(logits, case.get("history")), expected, atol=1e-5, rtol=0, msg=str(case)
        )
        counts = sampler.sample(logits.expand(20_000, -1), seeded(), case.get("history")).bincount(
            minlength=len(logits)
        )
        assert counts[expected == 0].sum() == 0
        torch.testing.assert_close(counts / 20_000, expected, atol=0.015, rtol=0)


@pytest.mark.parametrize(
    ("setting", "history", "logits"),
    [
        ({"repetition_penalty": 2}, [0, 3, 0], [1, 1, 0, -2]),
        ({"repetition_penalty": 2, "temperature": 0.5, "min_p": 1e-9}, [0, 3], [2, 2, 0, -4]),
        ({"frequency_penalty": 0.5, "presence_penalty": 1}, [0, 3, 0], [0, 1, 0, -2.5]),
        ({"presence_penalty": 1, "penalty_last_n": 1}, [0, 1], [2, 0, 0, -1]),
        ({"presence_penalty": 1, "penalty_last_n": 0}, [0, 1], [2, 1, 0, -1]),
        ({"dry_multiplier": 1, "dry_base": 3}, [1, 2, 3, 0, 1, 2, 3], [-1, 1, 0, -1]),
        ({"dry_base": 3}, [1, 2, 3, 0, 1, 2, 3], [2, 1, 0, -1]),
        ({"no_repeat_ngram_size": 2}, [3, 0, 3, 2, 3], [-math.inf, 1, -math.inf, -1]),
        ({"no_repeat_ngram_size": 1}, [3, 0, 1, 2], [0, -math.inf, -math.inf, -math.inf]),  # the leader stays
        ({"top_n_sigma": 0.9}, [], [2, 1, -math.inf, -math.inf]),  # σ is 1.118, by N and not N − 1
        ({"top_n_sigma": 0.85}, [], [2, -math.inf, -math.inf, -math.inf]),
        ({"xtc_probability": 1, "xtc_threshold": 0.08}, [], [-math.inf, -math.inf, 0, -1]),
        ({"xtc_probability": 1, "xtc_threshold": 0.6}, [], [2, 1, 0, -1]),
    ],
)
def test_worked_examples(setting, history, logits):
    found = Sampler(**setting).probs(torch.tensor([2.0, 1, 0, -1]), history)
    torch.testing.assert_close(found, torch.tensor(logits).float().softmax(-1))


def test_xtc_is_the_mixture_over_its_coin_of_all_that_follows():
    logits = torch.tensor([2.0, 1, 0, -1])
    heads, tails, mixed = (Sampler(0.5, xtc_probability=p, order="llama.cpp").probs(logits) for p in (1, 0, 0.3))
    torch.testing.assert_close(mixed, 0.3 * heads + 0.7 * tails)


@given(in_transformers, st.floats(0.5, 3), st.integers(1, 4), histories, st.sampled_from([5, 300, 5000]), seeds)
def test_penalties_agree_with_transformers(setting, penalty, n, history, size, seed):
    setting = setting | {"repetition_penalty": penalty, "no_repeat_ngram_size": n}
    logits, ids = torch.randn(1, size, generator=seeded(seed), dtype=torch.float64) * 4, torch.tensor([history]).long()
    theirs = transformers.LogitsProcessorList(WARPERS[name](setting[name]) for name in WARPERS if name in setting)
    expected = theirs(ids, logits).softmax(-1)
    torch.testing.assert_close(Sampler(**setting).probs(logits, ids), expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("size", [12, 3000])
def test_mirostat_follows_llama_cpps_update(size):
    sampler, cut_offs = Sampler(temperature=1.5, mirostat_tau=2, mirostat_eta=0.4), [4.0, 4.0]
    ids = torch.tensor([[0], [1]])
    state = SamplerState(sampler, ids)
    for step in range(40):
        logits = torch.randn(2, size, generator=seeded(step)) * 3
        ours = sampler.probs(logits, state)
        tokens = ours.multinomial(1, generator=seeded(step))
        state.append(tokens, ours)
        as_processor, ids = sampler(ids, logits).softmax(-1), torch.cat((ids, tokens), 1)
        for i, probs in enumerate((logits / 1.5).softmax(-1)):
            kept = probs * ((-probs.log2() <= cut_offs[i]) | (probs == probs.max()))
            torch.testing.assert_close(ours[i], kept / kept.sum())
            torch.testing.assert_close(as_processor[i], kept / kept.sum())
            cut_offs[i] -= 0.4 * (-math.log2(kept[tokens[i]] / kept.sum()) - 2)


@pytest.mark.parametrize("setting", [{"mirostat_tau": 3}, {"num_beams": 2}])
def test_a_search_has_no_distribution_for_one_token(setting):
    with pytest.raises(ValueError, match="apart from a generation"):
        Sampler(**setting).probs(torch.zeros(3))


@pytest.mark.parametrize("name", RANGES)
def test_a_value_out_of_range_is_refused_by_name(name):
    for value in (-2e6, math.nan, math.inf, "1", True):
        with pytest.raises(ValueError, match=name):
            Sampler(**{name: value})


def test_a_setting_that_cannot_work_is_neutral_and_a_used_sampler_pickles():
    assert Sampler(dry_base=2, xtc_threshold=0.3, mirostat_eta=1, dynatemp_exponent=2, penalty_last_n=4).label == "T=1"
    sampler = Sampler(dry_multiplier=0.8, dry_base=2, top_k=3)
    assert sampler.label == "dry_multiplier=0.8,dry_base=2,top_k=3"
    assert pickle.loads(pickle.dumps(sampler)) == sampler


def not_again(logits, value, history):
    return logits.scatter(-1, history[..., :1], -math.inf)


def test_a_users_stage_sees_the_whole_history_past_the_window(abc_run):
    assert "D" not in minigpt.load(abc_run).generate("DAB", 100, sampler=Sampler(custom={not_again: 1}))[0]


@pytest.mark.parametrize("block", ["classic", "modern"])
@pytest.mark.parametrize("stride", [1, 2])
@torch.no_grad()
def test_beam_search_with_enough_beams_is_exhaustive_past_the_context(block, stride):
    model, prompt = random_gpt(block, context=4), [1, 2, 3]
    texts = torch.tensor([[*prompt, *text] for text in itertools.product(range(7), repeat=4)])
    totals, first = 0, 0
    for end in range(3, 7):
        first += stride if end - first > 4 else 0
        totals += model(texts[:, first:end])[:, -1].log_softmax(-1).gather(1, texts[:, end : end + 1])
    (best,) = Writer(CachedGPT(model), letters_prompt(prompt), Sampler(num_beams=343), Length(4), stride=stride).write(
        1
    )
    assert best.ids == texts[totals.argmax(), 3:].tolist()


@pytest.mark.parametrize("setting", [{}, {"no_repeat_ngram_size": 2}, {"repetition_penalty": 1.5}])
def test_beam_search_and_the_processor_equal_transformers_on_an_export(text_run, setting):
    run = minigpt.load(text_run)
    export(run, Path("exported"))
    model = transformers.AutoModelForCausalLM.from_pretrained("exported")
    ids = torch.tensor([run.tokenizer.encode("the")])
    for beams in (1, 2, 5):
        theirs = model.generate(ids, max_new_tokens=13, do_sample=False, num_beams=beams, **setting)
        sampler = Sampler(num_beams=beams, temperature=float(beams > 1), **setting)
        assert run.generate("the", 13, sampler=sampler) == [run.tokenizer.decode(theirs[0, 3:])]
    greedy = Sampler(temperature=0, **setting)
    through = model.generate(ids, max_new_tokens=13, logits_processor=[greedy])
    assert run.generate("the", 13, sampler=greedy) == [run.tokenizer.decode(through[0, 3:])]


def test_every_interface_takes_the_new_stages(minigpt_command):
    samplers = "[{num_beams: 3}, {mirostat_tau: 2}, {dry_multiplier: 1, dry-base: 2}]"
    train("--language", "fruit", "--trainer.max_steps", 150, *SHORT[-2:], "--samplers", samplers, "--run_dir", "run")
    assert {"samples/num_beams=3/text_summary", "tv/dry_multiplier=1,dry_base=2"} <= events("run").keys()
    assert minigpt_command("sample", "run", "--temperature", 0, "--stop", ".") == ".pear\n"
    assert minigpt_command("sample", "run", "--num_beams", 2, "--stop", ".") == ".melon\n"
    assert 'num_beams=3 writes "melon."' in minigpt_command("explain", "run", "--length", 6)
    assert minigpt_command("score", "run", "--json")["samplers"][1]["tv"] is None


def test_explain_says_which_tokens_a_penalty_hit(minigpt_command):
    flags = [
        "--logits",
        2,
        1,
        -1,
        "--tokens",
        *"abc",
        "--history",
        *"abcab",
        "--presence_penalty",
        1,
        "--dry_multiplier",
        2,
    ]
    output = minigpt_command("explain", *flags, "--xtc_probability", 0.5, "--dynatemp_range", 0.5, "--mirostat_tau", 1)
    assert "hits a (seen 2×, 2.00 → 1), b (seen 2×, 1.00 → 0), c (seen 1×, -1.00 → -2)" in output
    assert "hits c (would extend a repeat of 2, -2.00 → -4)" in output
