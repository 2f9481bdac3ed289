"""The plain core is the code that runs, and its stages come in the promised order."""

import dataclasses
import inspect
import itertools
import math
import statistics
from pathlib import Path

import pytest
import torch

import minigpt
from minigpt import Sampler
from minigpt.decoding import options, settings
from minigpt.decoding.options import RANGES
from tests.conftest import train
from tests.strategies import seeded
from tests.tiny_models import save_llama

LOGITS = torch.tensor([5.0, 1, 0, -1])


def ban(logits, token):
    return logits.index_fill(-1, torch.tensor(token), -math.inf)


def test_a_students_own_loop_writes_what_generate_does(text_run):
    run, prompt, sampler = minigpt.load(text_run), "the old", Sampler(temperature=1.2, top_p=0.9)
    ids = run.tokenizer.encode(prompt)
    for u in itertools.islice(minigpt.uniforms(11), 50):
        logits = run.model(torch.tensor([ids[-run.model.context :]]))[0, -1]
        ids.append(minigpt.pick(sampler.probs(logits), u))
    assert [run.tokenizer.decode(ids)] == [
        prompt + text for text in run.generate(prompt, 50, sampler=sampler, seed=11, stride=1)
    ]


def test_generation_draws_from_probs(abc_run):
    class OnlyD(Sampler):
        def probs(self, logits, history=None):
            return torch.eye(4)[3].expand_as(logits)

    assert minigpt.load(abc_run).generate("AB", 5, sampler=OnlyD()) == ["DDDDD"]


@pytest.mark.parametrize("field", dataclasses.fields(Sampler), ids=lambda field: field.name)
def test_no_step_of_adding_a_stage_was_forgotten(field):
    name = field.name
    assert settings.help_for(name), f"Give Sampler.{name} a docstring."
    if not str(field.type).removeprefix("<class '").startswith(("float", "int")):
        return
    assert name in RANGES, f"Give {name} a range in options.RANGES."
    if RANGES[name].tunes or name in options.SEARCHES:
        return
    value = next(end for end in reversed(RANGES[name].slider) if end != field.default)
    assert Sampler(**{name: value or 1e-3}).stages == (name,), f"Give {name} a place in options.PENALTIES or FILTERS."
    assert f'case "{name}"' in inspect.getsource(Sampler), f"Give {name} a case in Sampler._apply."


@pytest.mark.parametrize("order", options.ORDERS)
@pytest.mark.parametrize(
    "setting", [{"temperature": 0}, {"top_p": 0.9}, {"top_k": 1}, {"min_p": 0.5}, {"mirostat_tau": 0.1}]
)
def test_a_users_ban_comes_before_every_filter_and_greedy(setting, order):
    (outcome,) = minigpt.explain(LOGITS, Sampler(**setting, custom={ban: 0}, order=order)).outcomes
    assert outcome.cut[0]
    assert outcome.probs.argmax() == 1


def test_a_users_stage_sees_the_logits_after_a_positive_temperature():
    def remember(logits, value):
        seen.append(logits.softmax(-1))
        return logits

    seen = []
    Sampler(temperature=2, top_k=1, custom={remember: 1}).probs(LOGITS)
    torch.testing.assert_close(seen, [(LOGITS / 2).softmax(-1)])


def test_an_order_may_list_stages_and_the_rest_follow(minigpt_command):
    sampler = Sampler(0.5, 2, 0.9, presence_penalty=1, custom={ban: 0}, order=["top_k", "ban", "temperature"])
    assert sampler.stages == ("presence_penalty", "top_k", ban, "temperature", "top_p")
    assert sampler.probs(LOGITS).tolist() == [0, 1, 0, 0]
    flags = ["--top_k", 3, "--min_p", 0.1, "--temperature", 2, "--order", "top_k,min_p,temperature"]
    listed = "[{top_k: 3, temperature: 2, order: [top_k, temperature]}, {top_k: 3, order: [vllm, llama.cpp]}]"
    rows = minigpt_command("explain", "--logits", 1, 2, *flags, "--samplers", listed, "--json")["samplers"]
    assert [[stage["label"] for stage in row["stages"]] for row in rows] == [
        ["top_k=3", "T=2"], ["top_k=3"], ["top_k=3"], ["top_k=3", "min_p=0.1", "T=2"]
    ]  # fmt: skip


def test_a_penalty_after_top_k_hits_the_right_token_in_generation():
    run = minigpt.load(save_llama("model"))
    sampler = Sampler(temperature=0, top_k=5, presence_penalty=99, order="top_k,presence_penalty,temperature")
    (sample,) = run.writer("the", 40, 1, sampler, seed=0).write(1)
    history, penalised = run.tokenizer.encode("the", start=False), 0
    for logits, token in zip(run.trail("the").logits(sample.ids), sample.ids, strict=False):
        likeliest = logits.topk(5).indices.tolist()
        assert token == next((each for each in likeliest if each not in history), likeliest[0])
        penalised += token != likeliest[0]
        history.append(token)
    assert penalised


def test_a_lead_in_is_not_penalised(list_run, abc_run):
    items = minigpt.load(list_run).generate(samples=200, sampler=Sampler(presence_penalty=5))
    assert statistics.fmean(map(len, items)) < 4.5
    run = minigpt.load(abc_run)
    assert run.next_token_probs("", Sampler(presence_penalty=50)) == run.next_token_probs("")


def test_dynatemp_follows_llama_cpps_formula():
    logits = torch.randn(12, generator=seeded(), dtype=torch.float64) * 2
    kept = logits.topk(5).values
    share = -(kept.softmax(0) * kept.log_softmax(0)).sum() / math.log(5)
    expected = (kept / (0.3 + (1.3 - 0.3) * share**2)).softmax(0)
    sampler = Sampler(0.8, 5, dynatemp_range=0.5, dynatemp_exponent=2, order="llama.cpp")
    torch.testing.assert_close(sampler.probs(logits).topk(5).values, expected)


def test_an_underflow_is_not_a_cut(minigpt_command, abc_run):
    assert "cut" not in minigpt_command("explain", "--logits", 10, 0, "--temperature", 0.01)
    (row,) = minigpt.load(abc_run).score([Sampler(temperature=0.001)], texts=2)["samplers"]
    assert row["lost"] == 0


def test_the_summary_shows_the_true_token_and_says_which_weights_it_is_of(capsys):
    Path("rare.yaml").write_text('prompt: "?"\nphrases: {"?z": 1, "abcdefghijk": 99}', encoding="utf-8")
    flags = ["--data.corpus_size", 40, "--trainer.max_epochs", 3, "--data.steps_per_epoch", 20, "--samplers", "[{}]"]
    train("--language", "rare.yaml", "--preset", "lesson", *flags, "--run_dir", "run")
    output = capsys.readouterr().out
    true_row = next(line for line in output.splitlines() if line.startswith("true "))
    assert "1.000" in true_row
    best, last = minigpt.load("run").step, minigpt.load("run/checkpoints/last.ckpt").step
    assert (f"load best.ckpt, from step {best}" in output) == (best != last)
    train("--preset", "lesson", "--data.corpus_size", 30, "--trainer.max_epochs", 4, "--samplers", "[{}]")
    assert "These results are of step 240" in capsys.readouterr().out


def test_a_repetition_penalty_after_temperature_sees_the_logits_signs():
    sampler = Sampler(temperature=0.5, repetition_penalty=2, order="temperature,repetition_penalty")
    torch.testing.assert_close(sampler.probs(LOGITS, [0, 3]), torch.tensor([5.0, 2, 0, -4]).softmax(-1))


def test_an_unquoted_character_class_is_refused():
    with pytest.raises(ValueError, match="in quotes"):
        settings.parse("[{regex: [a-z]}]")
