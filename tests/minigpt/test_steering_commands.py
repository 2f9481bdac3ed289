"""Steering as a user meets it: flags, errors, reports of failure, saved settings, tables and figures."""

import json
import math
from pathlib import Path

import pytest

import minigpt
from minigpt import Sampler, commands
from minigpt.scores.sweep import draw_sweep
from tests.conftest import SHORT, SMALL_MODEL, call, train


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_failed_sample_is_named_on_stderr(text_run, capsys, flags):
    call(commands.main, ["sample", text_run, "--regex", "old mill", "--length", 3, "--samples", 2, *flags])
    assert "2 of 2 samples failed to satisfy the constraint: sample 1 (length), sample 2" in capsys.readouterr().err
    call(commands.main, ["sample", text_run, "--regex", "old", "--length", 3, *flags])
    assert "failed" not in capsys.readouterr().err


@pytest.mark.parametrize("method", ["generate", "stream"])
def test_python_warns_of_a_failed_sample(text_run, method):
    with pytest.warns(UserWarning, match="1 of 1 samples failed"):
        list(getattr(minigpt.load(text_run), method)("the", 3, sampler=Sampler(regex="old mill")))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--regex", "(a"], "Cannot use the regex"),
        (["--regex", "(?=a)a"], "Cannot use the regex"),
        (["--regex", ""], "regex is empty"),
        (["--regex", "Q"], "not in the model's vocabulary"),
        (["--regex", "old", "--ban", "l"], "holds a banned text"),
        (["--regex", "a", "--json_schema", "{}"], "Give one of them"),
        (["--json_schema", "{oops"], "not JSON"),
        (["--json_schema", '{"type": "array", "uniqueItems": true}'], "uniqueItems"),
        (["--logit_bias", "old=1"], "'old' is not one"),
        (["--logit_bias", "999=1"], "token ids go from 0"),
        (["--logit_bias", "a"], "a token and a number"),
        (["--logit_bias", "a=nan"], "from -1e6 to 1e6"),
        (["--logit_bias", "a=1", "a=2"], "twice"),
        (["--best_of", 2, "--power", 2], "different searches"),
        (["--power", 0], "power"),
        (["--particles", 65_537], "particles"),
        (["--best_of", 65_537], "best_of"),
        (["--regex", "a" * 10_001], "10,000"),
        (["--ban", "a" * 20_001], "20,000"),
        (["--json_schema", json.dumps({"title": "a" * 100_000})], "100,000"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_setting_gets_a_short_error_that_names_the_cause(text_run, refusal, flags, cause):
    message = refusal(commands.main, "sample", text_run, *flags)
    assert cause in message
    assert len(message) < 300


@pytest.mark.parametrize("route", ["text", "id", "samplers by text", "samplers by id"])
def test_a_bias_multiplies_one_tokens_odds(text_run, minigpt_command, route):
    run = minigpt.load(text_run)
    token = run.tokenizer.tokens.index("o")
    flags = {
        "text": ["--logit_bias", "o=3"],
        "id": ["--logit_bias", f"{token}=3"],
        "samplers by text": ["--samplers", "[{logit_bias: {o: 3}}]"],
        "samplers by id": ["--samplers", f"[{{logit_bias: {{{token}: 3}}}}]"],
    }[route]
    texts = minigpt_command("sample", text_run, "--prompt", "the", "--length", 1, "--samples", 1000, *flags, "--json")
    p = run.next_token_probs("the")["o"]
    assert texts["samples"].count("o") / 1000 == pytest.approx(p * math.e**3 / (p * math.e**3 + 1 - p), abs=0.05)


def test_steering_survives_a_checkpoint_a_resume_and_an_export(minigpt_command):
    Path("digits.txt").write_text("ab 1 ba 2 " * 300)  # the token with the id 1 is not the text 1
    typed = "[{logit_bias: {3: 100}}, {logit_bias: {'1': 100}}, {regex: '1b', ban: [ab]}, {regex: 'a{20}'}]"
    expected = [Sampler(logit_bias={3: 100}), Sampler(logit_bias={"1": 100}), Sampler(regex="1b", ban=["ab"])]
    expected.append(Sampler(regex="a{20}"))
    flags = [*SHORT, *SMALL_MODEL, "--trainer.max_epochs", 1, "--samples", 1, "--samplers", typed]
    train("--text", "digits.txt", *flags, "--run_dir", "run")
    train("--resume", "run", "--trainer.max_epochs", 2)
    minigpt_command("export", "run", "export")
    for source in ("run/checkpoints/last.ckpt", "export"):
        assert list(minigpt.load(source).samplers) == expected

    lines = [json.loads(line) for line in Path("run/samples.jsonl").read_text().splitlines()]
    each_epoch = [
        (minigpt.load("run").tokenizer.tokens[3] * 12, None),
        ("1" * 12, None),
        ("1b", False),
        ("a" * 12, True),
    ]
    assert [(line["text"], line.get("failed")) for line in lines] == 3 * each_epoch


@pytest.mark.parametrize(
    "setting", [{"regex": "12"}, {"regex": "[12]"}, {"ban": ["1", "no", "null", "1e3", "[m]"]}], ids=str
)
def test_a_text_that_looks_like_a_number_or_a_list_stays_a_text_on_resuming(setting):
    Path("digits.txt").write_text("ab 1 ba 2 " * 300)
    flags = [*SHORT, *SMALL_MODEL, "--trainer.max_epochs", 1, "--samplers", json.dumps([setting])]
    train("--text", "digits.txt", *flags, "--run_dir", "run")
    train("--resume", "run", "--trainer.max_epochs", 2)
    assert list(minigpt.load("run/checkpoints/last.ckpt").samplers) == [Sampler(**setting)]


def test_explain_whole_saves_a_figure(abc_run, minigpt_command):
    minigpt_command("explain", abc_run, "--whole", "--draws", 20, "--plot", "whole.png")
    assert Path("whole.png").read_bytes().startswith(b"\x89PNG")


def test_explain_says_how_much_probability_a_constraint_cut(abc_run, minigpt_command):
    mass = minigpt.load(abc_run).next_token_probs("AB")["C"]
    output = " ".join(minigpt_command("explain", abc_run, "--prompt", "AB", "--ban", "C").split())
    assert f"cuts 1 with a mass of {mass:.4f}" in output


def test_explain_whole_counts_the_samples_beside_the_truth(abc_run, minigpt_command):
    run, flags = minigpt.load(abc_run), ["--prompt", "AB", "--length", 4, "--draws", 200, "--best_of", 1, 3]
    result = minigpt_command("explain", abc_run, "--whole", *flags, "--json")
    assert result["truth"] == pytest.approx([run.language.probability(text, "AB") for text in result["texts"]])
    for row, best_of in zip(result["samplers"], (1, 3), strict=True):
        texts = run.generate("AB", 4, 200, Sampler(best_of=best_of))
        assert row["shares"] == [texts.count(text) / 200 for text in result["texts"]]
        assert row["tokens"] == 4 * best_of


def test_explain_whole_never_counts_a_failed_sample_as_a_text(text_run):
    whole = minigpt.load(text_run).explain_whole("the", Sampler(regex="a|old mill"), draws=100, length=3)
    names, _, shares = whole.table()
    assert names == ['"a"', "failed"]
    assert [sum(column) for column in shares.values()] == pytest.approx([1])


def test_score_says_which_settings_are_judged_against_a_conditioned_truth(abc_run, minigpt_command):
    flags = ["score", abc_run, "--samplers", "[{}, {ban: [D]}]", "--texts", 64, "--length", 4]
    assert [row["conditioned"] for row in minigpt_command(*flags, "--json")["samplers"]] == [False, True]
    assert minigpt_command(*flags).count("conditioned") == 1


def test_the_sweep_figure_shows_a_search_against_its_cost(abc_run):
    samplers = [Sampler(), Sampler(temperature=0.5), Sampler(best_of=2), Sampler(best_of=4)]
    result = minigpt.load(abc_run).score(samplers, length=4, texts=64)
    figure = draw_sweep("abc", samplers, result)
    (panel,) = [axes for axes in figure.axes if axes.get_title("left") == "best_of"]
    points = [[cost, row["surprise"]] for cost, row in zip((8, 16), result["samplers"][2:], strict=True)]
    assert points in [line.get_xydata().tolist() for line in panel.lines]
