import csv
import functools
import io
import math
import os
import shlex
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest
import torch
from rich.cells import cell_len

import minigpt
from minigpt import commands
from minigpt.scores.estimating import across_runs
from minigpt.support.display import for_windows
from tests.conftest import SHORT, files_in, train

KOREAN = ["--logits", 3, 2, 1, 0.5, 0.2, "--tokens", "니", "는", "도", "을", "요"]


def test_sample_prints_what_python_generates(abc_run, minigpt_command):
    expected = minigpt.load(abc_run).generate("A", 20, 3, minigpt.Sampler(temperature=2), seed=4)
    flags = ["sample", abc_run, "--prompt", "A", "--length", 20, "--samples", 3, "--seed", 4, "--temperature", 2]
    assert minigpt_command(*flags, "--json")["samples"] == expected
    assert minigpt_command(*flags).splitlines() == ["A" + text for text in expected]


def test_explain_compares_temperatures_on_raw_logits(minigpt_command):
    result = minigpt_command(
        "explain", *KOREAN, "--temperature", 0.5, 1, 1.5, "--draws", 20, "--plot", "b.png", "--json"
    )
    assert [round(row["probs"][0], 2) for row in result["samplers"]] == [0.86, 0.61, 0.47]
    assert [sum(row["counts"]) for row in result["samplers"]] == [20] * 3
    assert Path("b.png").read_bytes().startswith(b"\x89PNG")


def test_explain_on_a_run_uses_its_settings(abc_run, minigpt_command):
    result = minigpt_command("explain", abc_run, "--prompt", "AB", "--draws", 1000, "--json")
    rows = {row["label"]: row for row in result["samplers"]}
    assert rows["T=1"]["counts"] == pytest.approx([0, 0, 600, 400], abs=50)
    assert [p > 0 for p in rows["top_k=2"]["probs"]] == [False, False, True, True]
    assert rows["top_p=0.5"]["probs"] == [0, 0, 1, 0]


def test_explain_says_what_was_cut_and_why(minigpt_command):
    output = minigpt_command("explain", "--logits", 2, 1, "-1e1", "-inf", "--top_k", 2, "--top_p", 0.6, "--draws", 10)
    assert "top_k=2 keeps the 2 likeliest: 2 kept with a mass of 1.0000, 1 cut" in output
    assert "top_p=0.6 keeps the likeliest until their mass reaches 0.6: 1 kept with a mass of 0.7311, 1 cut" in output
    assert "10 (10.0)" in output


def test_tokens_stay_text_and_line_up(minigpt_command):
    tokens = ["한글", " ", "\n", "[bold]x", "\x1b[2J", "$^$", ":smile:"]
    output = minigpt_command("explain", "--logits", *range(7, 0, -1), "--tokens", *tokens, "--plot", "b.svg")
    rows = output.splitlines()[5:12]
    assert [row.split()[0] for row in rows] == ["한글", "␣", r"\n", "[bold]x", r"\x1b[2J", "$^$", ":smile:"]
    assert len({cell_len(row) for row in rows}) == 1


def test_score_sweeps_every_method(abc_run, minigpt_command):
    result = minigpt_command("score", abc_run, "--sweep", "--texts", 64, "--plot", "s.pdf", "--csv", "s.csv", "--json")
    rows = {row["label"]: row for row in result["samplers"]}
    assert result["loss"] == pytest.approx(-(0.6 * math.log(0.6) + 0.4 * math.log(0.4)) / 3, abs=2e-4)
    assert (rows["greedy"]["tv"], rows["greedy"]["lost"]) == pytest.approx((0.1333, 0.1333), abs=1e-3)
    assert {
        "top_k=1",
        "top_p=0.9",
        "min_p=0.1",
        "typical_p=0.5",
        "epsilon_cutoff=0.01",
        "eta_cutoff=0.1",
    } <= rows.keys()
    assert [row["label"] for row in csv.DictReader(Path("s.csv").read_text().splitlines())] == list(rows)
    assert Path("s.pdf").read_bytes().startswith(b"%PDF")


def test_score_averages_runs(minigpt_command):
    for seed in (1, 2):
        train(*SHORT, "--seed_everything", seed)
    result = minigpt_command("score", "runs/abc", "runs/abc-2", "--json")
    a, b = (run["kl"] for run in result["runs"])
    assert a != b
    assert (result["kl"], result["kl_se"]) == pytest.approx(((a + b) / 2, abs(a - b) / 2))


def test_the_error_of_a_mean_over_runs_is_at_least_the_sampling_error():
    rows = [{"valid": value, "valid_se": 0.03} for value in (0.389, 0.390, 0.391)]
    assert across_runs(rows)["valid_se"] == pytest.approx(0.03 / 3**0.5)


def test_the_seed_reaches_the_scores_of_samples(text_run, minigpt_command):
    flags = ["score", text_run, "--top_k", 2, "--texts", 2, "--json", "--seed"]
    assert len({minigpt_command(*flags, seed)["samplers"][0]["repeated"] for seed in range(3)}) > 1


def test_output_survives_a_cp1252_pipe_and_a_reader_that_leaves(text_run):
    command = [sys.executable, "-m", "minigpt", "sample", text_run, "--prompt", "바다", "--length", "100000"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment) as process:
        assert process.stdout.read(6).decode() == "바다"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("smaple ABC", "invalid choice"),
        ("sample", "required: RUN"),
        ("sample nowhere", "no checkpoint at nowhere"),
        ("sample .", "holds no checkpoint"),
        ("sample ABC/config.yaml", "damaged"),
        ("sample ABC --prompt ABX", "'X' is not in the vocabulary. Use only these: A B C D"),
        ("sample ABC --prompt A --prompt_file p.txt", "not allowed with"),
        ("score ABC ABC", "not two seeds"),
        ("score ABC ABC/checkpoints/last.ckpt", "not two seeds"),
        ("score ABC --csv ABC/checkpoints/best.ckpt", "belongs to a run"),
        ("score ABC --csv ABC/samples.jsonl", "belongs to a run"),
        ("score TEXT --csv TEXT/../words.txt", "read by this command"),
        ("sample ABC --stop=", "stop text is empty"),
        ("sample ABC --temperature -1", "temperature must be"),
        ("sample ABC --temperature 0,5", "invalid float value"),
        ("sample ABC --top_p 90", "from 0 to 1"),
        ("sample ABC --top_k -2", "top_k must be"),
        ("sample ABC --length -1", "length must be"),
        ("sample ABC --length 999999999999", "past the limit"),
        ("sample ABC --samples 999999999", "past the limit"),
        ("sample ABC --samples 99999 --length 99999", "past the limit"),
        ("sample ABC --samples 1000 --best_of 1000", "past the limit"),
        ("sample ABC --seed -2", "seed must be"),
        ("sample ABC --stride 9", "at most the model's context"),
        ("sample ABC --device tpu", "not available"),
        ("sample ABC --samplers [{top_k:2}]", "space after each colon"),
        ("explain", "either a run or --logits"),
        ("explain --logits 1 nan", "NaN"),
        ("explain --logits 1 2 --tokens a", "a name for each"),
        ("explain --logits 1 2 --draws 99999999999", "past the limit"),
        ("explain --logits 1 2 --plot bars.docx", ".png, .pdf or .svg"),
        ("explain --logits 1 2 --order openai", "order must be"),
        ("score ABC TEXT", "different corpora"),
        ("score TEXT --plot a.png", "needs the truth"),
        ("score ABC --windows 999999999", "past the limit"),
        ("export ABC out", "--model.block modern"),
        ("export TEXT ABC", "not an empty folder"),
    ],
)
def test_a_mistake_gets_a_short_message_and_harms_nothing(abc_run, text_run, refusal, line, message):
    before = files_in(abc_run)
    words = [word.replace("ABC", str(abc_run)).replace("TEXT", str(text_run)) for word in line.split()]
    assert message in refusal(commands.main, *words)
    assert files_in(abc_run) == before
    assert not os.listdir()


def test_escapes_and_several_stops_are_read(text_run, minigpt_command):
    flags = ["--prompt", r"river.\n", "--stop", r"\n", "--stop", "a", "--samples", 9, "--json"]
    result = minigpt_command("sample", text_run, *flags)
    assert result["prompt"] == "river.\n"
    assert result["samples"] == minigpt.load(text_run).generate("river.\n", samples=9, stop=["\n", "a"])


def test_a_prompt_file_is_literal(text_run, minigpt_command, refusal, monkeypatch):
    Path("prompt.txt").write_bytes("ağaç\n".encode("utf-16"))
    assert minigpt_command("sample", text_run, "--prompt-file", "prompt.txt", "--json")["prompt"] == "ağaç\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(rb"a\n")))
    assert r"'\\' is not in the vocabulary" in refusal(commands.main, "sample", text_run, "--prompt_file", "-")


def test_values_may_start_with_a_dash_or_hold_a_backslash(minigpt_command):
    tokens = ["-ing", "a", "--", "-hood", r"\\n", r"C:\dir\t"]
    result = minigpt_command("explain", "--tokens", *tokens, "--logits", *range(6), "--top-p", 0.9, "--json")
    assert result["tokens"] == ["-ing", "a", "--", "-hood", r"\n", "C:\\dir\t"]
    assert result["samplers"][0]["label"] == "top_p=0.9"


def test_top_k_is_off_at_0_and_minus_1(minigpt_command):
    result = minigpt_command("explain", "--logits", 1, 2, "--top_k", 0, -1, "--samplers", "[{top-k: -1}]", "--json")
    assert [row["label"] for row in result["samplers"]] == ["T=1"]


def test_a_fresh_seed_is_named(abc_run, minigpt_command):
    results = [minigpt_command("sample", abc_run, "--seed", -1, "--json") for _ in range(3)]
    assert len({result["seed"] for result in results}) > 1
    assert minigpt_command("sample", abc_run, "--seed", results[0]["seed"], "--json") == results[0]


@pytest.mark.parametrize(
    "source", ["def f(logits, x): raise ValueError('cannot allocate')", "raise ValueError('cannot allocate')"]
)
def test_an_error_in_a_users_stage_keeps_its_traceback(source, minigpt_command, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "faulty", raising=False)
    Path("faulty.py").write_text(source)
    with pytest.raises(ValueError, match="cannot allocate") as error:
        minigpt_command("explain", "--logits", 1, 2, "--samplers", "[{faulty.f: 1}]")
    assert Path(error.traceback[-1].path).name == "faulty.py"


def test_only_a_lack_of_memory_is_called_that(refusal, monkeypatch):
    assert "no checkpoint at allocate" in refusal(commands.main, "sample", "allocate")
    monkeypatch.setattr("minigpt.commands.sample.load", functools.partial(lambda n, *_: torch.empty(n), 2**60))
    monkeypatch.setattr("minigpt.support.process.is_users_own", lambda error: False)
    assert "Out of memory" in refusal(commands.main, "sample", "run")


@pytest.mark.parametrize(
    ("argument", "typed"),
    [
        (PureWindowsPath(r"runs\kitap-ğ"), "runs/kitap-ğ"),
        (PureWindowsPath(r"C:\My runs\it's"), '"C:/My runs/it\'s"'),
        ("text=1,images=1", '"text=1,images=1"'),
        ("$HOME", "'$HOME'"),
    ],
)
def test_a_printed_argument_pastes_into_powershell_and_git_bash(argument, typed):
    assert for_windows(argument) == typed
    assert shlex.split(typed) == [str(argument).replace("\\", "/")]


def test_python_explains_as_the_command_does(abc_run, minigpt_command):
    explanation = minigpt.load(abc_run).explain("AB", [minigpt.Sampler(top_p=0.5)])
    assert str(explanation) == minigpt_command("explain", abc_run, "--prompt", "AB", "--top_p", 0.5).rstrip()
    assert "&lt;b&gt;" in minigpt.explain([1, 2], minigpt.Sampler(top_k=1), ["<b>", "x"])._repr_html_()


@pytest.mark.parametrize("flags", [["--prompt", "A", "--prompt", "AB"], ["--prompt_file", "a", "--prompt-file=b"]])
def test_a_repeated_prompt_is_not_dropped(abc_run, refusal, flags):
    assert "twice" in refusal(commands.main, "sample", abc_run, *flags)


@pytest.mark.parametrize(
    "call",
    [
        lambda run: run.generate(["A", "AB"]),
        lambda run: run.generate("A", sampler={"temperature": 0}),
        lambda run: run.generate("A", stop=3),
        lambda run: run.next_token_probs(b"A"),
        lambda run: run.explain([0, 1]),
        lambda run: run.log_probs(["ABC"]),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(abc_run, call):
    with pytest.raises(ValueError, match="must be a"):
        call(minigpt.load(abc_run))


def test_an_internal_error_keeps_its_traceback(abc_run, minigpt_command, monkeypatch):
    monkeypatch.setattr("minigpt.commands.sample.given_prompt", functools.partial(lambda text, _: int(text), "x"))
    monkeypatch.setattr("minigpt.support.process.is_users_own", lambda error: False)
    with pytest.raises(ValueError, match="invalid literal"):
        minigpt_command("sample", abc_run)


def test_a_mistakes_traceback_can_be_asked_for(minigpt_command, monkeypatch):
    monkeypatch.setenv("MINIGPT_TRACEBACK", "1")
    with pytest.raises(ValueError, match="top_p must be"):
        minigpt_command("explain", "--logits", 1, "--top_p", 9)
