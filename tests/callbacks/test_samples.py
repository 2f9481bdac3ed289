import html
import json
import math
import re
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugin_util import markdown_to_safe_html
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

import minigpt
from callbacks.reporting import as_markdown
from tests.conftest import SHORT, train
from tests.runs import events, outcome

LABELS = ["greedy", "T=0.5", "T=1", "T=1.5", "T=2", "top_k=2", "top_p=0.5", "top_p=0.9"]


def test_every_epoch_is_in_tensorboard_once(abc_run):
    logged = events(abc_run)
    tags = ["val/loss", "val/floor", "val/kl", "next_token", *(f"samples/{label}/text_summary" for label in LABELS)]
    tags += [
        f"{s}/{label}"
        for s in ["tv", "tv_ideal", "impossible", "lost", "valid", "covered", "text_tv", "diversity", "repeated"]
        for label in LABELS
    ]
    for tag in tags:
        assert [step for step, _ in logged[tag]] == list(range(0, 801, 100)), tag
    for tag in ("train/loss", "train/lr", "train/tokens_per_second"):
        assert [step for step, _ in logged[tag]] == list(range(10, 801, 10))
    assert (logged["valid/T=1"][0][1], logged["valid/T=1"][-1][1]) == pytest.approx((0, 1), abs=0.01)
    assert "_hparams_/session_start_info" in logged


def test_the_logged_losses_are_those_of_the_saved_model(abc_run, text_run):
    for run in (abc_run, text_run):
        scores = minigpt.load(run / "checkpoints/last.ckpt").score([])
        logged = {name: events(run)[f"val/{name}"][-1][1] for name in ("loss", "floor", "kl") if scores[name]}
        assert logged == pytest.approx({name: scores[name] for name in logged}, abs=1e-6)


def test_the_dashboard_puts_every_setting_on_one_chart(abc_run):
    logged = events(abc_run)
    layout = Layout.FromString(logged["custom_scalars__config__"][0][1])
    charts = {
        chart.title: [tag for pattern in chart.multiline.tag for tag in logged if re.match(pattern, tag)]
        for category in layout.category
        for chart in category.chart
    }
    assert charts["loss"] == ["val/loss", "val/floor"]
    assert charts["tv, per token"] == [f"tv/{label}" for label in LABELS]


def test_hparams_shows_the_settings_of_the_last_resume():
    train(*SHORT, "--run_dir", "run")
    train("--resume", "run", "--trainer.max_epochs", 4, "--model.lr", 0.005)
    content = EventAccumulator("run").Reload().PluginTagToContent("hparams")["_hparams_/session_start_info"]
    settings = parse_session_start_info_plugin_data(content).hparams
    assert (settings["lr"].number_value, settings["max_epochs"].number_value) == (0.005, 4)


def test_greedy_never_writes_d_and_heat_does(abc_run):
    lines = [json.loads(line) for line in (abc_run / "samples.jsonl").read_text().splitlines()]
    assert lines[0].keys() == {"epoch", "step", "sampler", "prompt", "text"}
    assert sorted({line["epoch"] for line in lines}) == list(range(9))
    written = {label: "".join(x["text"] for x in lines if x["sampler"] == label and x["epoch"]) for label in LABELS}
    assert "D" not in written["greedy"]
    assert "D" in written["T=2"]
    again = minigpt.load(abc_run / "checkpoints/last.ckpt").generate(None, 32, 8, minigpt.Sampler(top_p=0.9))
    assert [line["text"] for line in lines[-8:]] == again


def test_text_runs_show_bits_a_baseline_and_copying(text_run):
    logged = events(text_run)
    assert {"bits_per_character/trigram", "copied/T=1", "repeated/greedy"} <= logged.keys()
    bits = {step: loss / math.log(2) for step, loss in logged["val/loss"]}
    assert dict(logged["bits_per_character/model"]) == pytest.approx(bits)


def test_samplers_do_not_change_the_weights():
    train(*SHORT, "--model.dropout", 0.1)
    train(*SHORT, "--model.dropout", 0.1, "--samplers", "[{min_p: 1e-1}]", "--samples", 3)
    assert outcome("runs/abc")["last"] == outcome("runs/abc-2")["last"]
    assert "tv/min_p=0.1" in events("runs/abc-2")


def test_tensorboard_renders_a_sample_as_typed():
    sample = "*a* _b_ <script>c</script> &amp;\n\n```\n# d | [e](f) $g$"
    page = markdown_to_safe_html(as_markdown("> ", [sample + "\x1b"], [None]))
    assert html.unescape(re.fullmatch(r"<pre><code>(.*)\n</code></pre>", page, re.S)[1]) == f"> {sample}\\x1b"


def test_a_caret_marks_the_first_impossible_character():
    assert as_markdown("한", ["ABBA", "ABCA"], [2, None]).splitlines() == [
        "    한ABBA",
        "        ^ impossible: B",
        "    한ABCA",
    ]


def test_an_open_tensorboard_forgets_what_a_resume_repeats():
    train(*SHORT, "--run_dir", "run")
    early = Path("run/checkpoints/last.ckpt").read_bytes()
    train("--resume", "run", "--trainer.max_epochs", 5)
    board = EventAccumulator("run").Reload()
    Path("run/checkpoints/last.ckpt").write_bytes(early)  # as if the later saves had never happened
    train("--resume", "run")
    assert [point.step for point in board.Reload().Scalars("val/loss")] == [0, 10, 20, 30, 40, 50]
    train("--resume", "run", "--trainer.max_epochs", 6)
    assert board.Reload().Scalars("val/loss")[-1].step == 60
