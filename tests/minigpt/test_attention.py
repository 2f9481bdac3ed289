"""`run.attention` and `explain --attention`, against transformers' own weights."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import minigpt
from minigpt import commands
from minigpt.explaining.attention import AttentionMap
from minigpt.plots.heat_maps import draw_attention
from tests.tiny_models import save_llama

PROMPT = "the old mill"


def assert_equals_transformers(run, source, prompt=PROMPT):
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32, attn_implementation="eager")
    inputs = transformers.AutoTokenizer.from_pretrained(source)(prompt, return_tensors="pt")
    with torch.no_grad():
        expected = torch.cat(model(inputs.input_ids, output_attentions=True).attentions)
    torch.testing.assert_close(run.attention(prompt), expected, atol=1e-5, rtol=1e-4)


def assert_leaves_generation_unchanged(run):
    texts, logits = run.generate(PROMPT, 30, samples=2), run.logits(PROMPT)
    run.attention(PROMPT)
    assert run.generate(PROMPT, 30, samples=2) == texts
    assert torch.equal(run.logits(PROMPT), logits)


@pytest.fixture
def export(text_run, minigpt_command):
    minigpt_command("export", text_run, "export")
    return Path("export").resolve()


@pytest.fixture
def llama(tmp_path):
    return save_llama(tmp_path / "llama")


def test_an_export_has_transformers_weights(export):
    assert_equals_transformers(minigpt.load(export), export)


def test_a_run_has_the_weights_of_its_export(text_run, export):
    assert_equals_transformers(minigpt.load(text_run), export)


def test_a_pretrained_model_has_transformers_weights(llama):
    assert_equals_transformers(minigpt.load(llama), llama)


@pytest.mark.network
def test_distilgpt2_has_transformers_weights_and_generates_as_before():
    run = minigpt.load("hf:distilbert/distilgpt2")
    assert_leaves_generation_unchanged(run)
    assert_equals_transformers(run, "distilbert/distilgpt2", "The capital of France is")


@pytest.mark.parametrize("source", ["text_run", "export", "llama"])
def test_generation_is_unchanged_afterwards(source, request):
    assert_leaves_generation_unchanged(minigpt.load(request.getfixturevalue(source)))


def test_a_long_prompt_is_cut_to_what_the_model_sees(abc_run):
    run = minigpt.load(abc_run)
    shown = run.explain_attention("ABC" * 5 + "ABDAB")
    assert "".join(shown.tokens) == "ABCABDAB"
    assert torch.equal(shown.weights, run.attention("ABCABDAB"))


def test_the_weights_are_an_ordinary_tensor_that_can_be_changed(abc_run, llama):
    for source in (abc_run, llama):
        minigpt.load(source).attention("AB")[..., 0] = 0


def test_the_table_ranks_the_last_row_of_each_head():
    weights = torch.tensor([[[[1, 0], [0.996, 0.004]], [[1, 0], [0.25, 0.75]]]])
    rows = [" ".join(line.split()) for line in str(AttentionMap("", ["a", " b"], weights)).splitlines()[-2:]]
    assert rows == ["layer 1, head 1 a (1) 0.996 ␣b (2) 0.004", "layer 1, head 2 ␣b (2) 0.750 a (1) 0.250"]


def test_the_command_prints_the_weights_and_draws_them(abc_run, minigpt_command):
    shown = minigpt_command("explain", abc_run, "--prompt", "ABC", "--attention", "--json", "--plot", "map.png")
    assert shown["attention"] == minigpt.load(abc_run).attention("ABC").tolist()
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_refuses_a_sampler(abc_run, refusal):
    assert "Leave out" in refusal(commands.main, "explain", abc_run, "--attention", "--top_k", 2)


@pytest.mark.filterwarnings("error")
def test_the_heat_map_draws_any_token_as_typed():
    figure = draw_attention("$^$", ["$^$", "\U0010fffd"], np.eye(2)[None, None])
    figure.savefig("map.png")
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == ["$^$", "U+10FFFD"]


def test_the_heat_map_of_a_long_prompt_numbers_its_tokens():
    figure = draw_attention("", ["a"] * 100, np.eye(100)[None, None])
    labels = [label.get_text() for label in figure.axes[0].get_xticklabels()]
    assert (labels[0], labels[-1]) == ("1", "100")
