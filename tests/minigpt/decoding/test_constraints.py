"""Bans, patterns and schemas hold under every setting, as `re` and `jsonschema` judge them."""

import json
import re

import jsonschema
import pytest
import torch

import minigpt
from minigpt import Sampler
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sample import Length
from minigpt.searches.writing import Writer
from tests.tiny_models import load_with_transformers, save_llama

SETTINGS = [
    {},
    {"temperature": 0},
    {"top_k": 1},
    {"top_p": 0.1},
    {"min_p": 0.9},
    {"typical_p": 0.2},
    {"top_n_sigma": 0.5},
    {"top_h": 0.2},
    {"epsilon_cutoff": 0.3},
    {"eta_cutoff": 0.3},
    {"xtc_probability": 0.5},
    {"dynatemp_range": 0.5},
    {"repetition_penalty": 3, "presence_penalty": 2, "frequency_penalty": 2, "dry_multiplier": 2},
    {"no_repeat_ngram_size": 1},
    {"mirostat_tau": 0.5},
    {"num_beams": 3},
    {"best_of": 2},
    {"particles": 4, "top_k": 1},
    {"power": 2, "particles": 4},
]
SCHEMA = {
    "type": "object",
    "properties": {"a": {"enum": ["x", "나"]}, "n": {"type": "integer", "minimum": 3, "maximum": 40}},
    "required": ["a", "n"],
    "additionalProperties": False,
}
SMOL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return save_llama(tmp_path_factory.mktemp("llama"), do_sample=False, top_k=None, eos_token_id=1)


@pytest.fixture(params=["text_run", "subword_run", "list_run", "llama"])
def case(request):
    """A run, a prompt, and a pattern in the run's characters."""
    run = minigpt.load(request.getfixturevalue(request.param))
    if request.param == "list_run":
        return run, "z", "[aeö]{2}(la|ıb)s?"
    if request.param == "subword_run":
        return (
            run,
            next(text for text in ("the ol", "the mi", "a riv", "the ") if run.prepare(text).tail),
            "[a-t]{3} 나무",
        )
    return run, "the", " (old|mill){1,2} [나바][무다]"


@pytest.fixture(params=["export", "llama"])
def in_transformers(request, minigpt_command):
    if request.param == "llama":
        return load_with_transformers(request.getfixturevalue("llama"))
    minigpt_command("export", request.getfixturevalue("text_run"), "export")
    return load_with_transformers("export")


def written_by_transformers(model, tokenizer, sampler, prompts=("the old mill", "a"), tokens=12):
    torch.manual_seed(0)
    inputs = tokenizer(list(prompts), return_tensors="pt", padding=True, padding_side="left")
    ids = model.generate(**inputs, **sampler.generate_kwargs(inputs, tokenizer), max_new_tokens=tokens)
    return tokenizer.batch_decode(ids[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)


def test_a_pattern_holds_under_every_setting(case):
    run, prompt, pattern = case
    for setting in SETTINGS:
        for sample in run.write(prompt, 20, 3, Sampler(regex=pattern, **setting)):
            assert re.fullmatch(pattern, sample.text), setting
            assert not sample.failed, setting


def test_a_ban_holds_under_every_setting(case):
    run, prompt, _ = case
    usual = run.generate(prompt, 8, 1, Sampler(temperature=0))[0]
    bans = [usual[:2], "a", "e"]
    for setting in SETTINGS:
        for text in run.generate(prompt, 8, 3, Sampler(ban=bans, **setting)):
            assert not any(ban in text for ban in bans), setting


@pytest.mark.parametrize("setting", [{}, {"temperature": 0}, {"mirostat_tau": 1}, {"num_beams": 2}, {"particles": 3}])
def test_a_schema_holds_together_with_a_ban(llama, setting):
    for text in minigpt.load(llama).generate("the", 40, 4, Sampler(json_schema=SCHEMA, ban=["x"], **setting)):
        jsonschema.validate(json.loads(text), SCHEMA)
        assert json.loads(text)["a"] == "나"


@pytest.mark.parametrize("ban", ["pl", ".pl"], ids=["plain", "with a stop in the prompt"])
def test_a_ban_spans_the_end_of_the_prompt(ban):
    fruit = minigpt.Language.load("fruit")
    prompt = Prompt(fruit.tokenizer.encode(".p"), fruit.tokenizer)
    samples = Writer(fruit, prompt, Sampler(ban=["pe", ban]), Length(8, stops=["."])).write(50)
    assert {sample.text for sample in samples} == {"apaya", "omelo"}


def test_a_ban_reaches_inside_a_token(llama):
    run = minigpt.load(llama)
    token = next(token for token in run.tokenizer.tokens if re.fullmatch(" ?[a-z]{3,}", token))
    assert run.generate("the", len(token), sampler=Sampler(logit_bias={token: 100})) == [token]
    texts = run.generate("the", 12, 20, Sampler(logit_bias={token: 100}, ban=[token[1:3]]))
    assert not any(token[1:3] in text for text in texts)


@pytest.mark.parametrize(
    ("source", "pattern", "stop", "text", "ending", "failed"),
    [
        ("text_run", "old", None, "old", "match", False),
        ("text_run", "old mill", None, "old m", "length", True),
        ("text_run", "o+", None, "ooooo", "length", False),
        ("text_run", "o(ld)?", ".", "o", "stop", False),
        ("list_run", "a(la)?", None, "a", "end token", False),
    ],
)
def test_a_sample_says_why_it_ended(request, minigpt_command, source, pattern, stop, text, ending, failed):
    bias = "\n=100" if source == "list_run" else ".=100"
    flags = ["--regex", pattern, "--length", 5, "--logit_bias", bias, *(["--stop", stop] if stop else [])]
    result = minigpt_command("sample", request.getfixturevalue(source), "--prompt", "b", *flags, "--json")
    assert (result["samples"], result["endings"], result["failed"]) == ([text], [ending], [failed])


@pytest.mark.parametrize("setting", [{}, {"top_k": 1}, {"num_beams": 3}, {"mirostat_tau": 1, "presence_penalty": 1}])
def test_generate_kwargs_carries_a_pattern_into_a_padded_batch(in_transformers, setting):
    pattern = "(ol|mil){1,2}나"
    for text in written_by_transformers(*in_transformers, Sampler(regex=pattern, **setting)):
        assert re.fullmatch(pattern, text)


@pytest.mark.parametrize("beams", [1, 3])
def test_generate_kwargs_carries_a_bias_and_a_ban_across_each_prompts_end(in_transformers, beams):
    bias = {"o": 200, "t": 100}
    assert written_by_transformers(*in_transformers, Sampler(logit_bias=bias, num_beams=beams), tokens=1) == ["o", "o"]
    sampler = Sampler(logit_bias=bias, ban=["llo"], num_beams=beams)
    assert written_by_transformers(*in_transformers, sampler, tokens=1) == ["t", "o"]


def test_generate_kwargs_needs_the_tokenizer_for_a_constraint():
    with pytest.raises(ValueError, match=r"generate_kwargs\(inputs, tokenizer\)"):
        Sampler(ban=["a"]).generate_kwargs({"input_ids": torch.tensor([[1]])})


@pytest.mark.parametrize("length_penalty", [-1.0, 0.0, 0.5, 1.0, 2.0])
def test_beams_with_an_end_token_equal_transformers(list_run, minigpt_command, length_penalty):
    minigpt_command("export", list_run, "export")
    (model, tokenizer), run = load_with_transformers("export"), minigpt.load(list_run)
    for prompt, beams in [("b", 2), ("z", 4), ("mo", 3), ("ta", 5)]:
        inputs, search = (
            tokenizer([prompt], return_tensors="pt"),
            {"num_beams": beams, "length_penalty": length_penalty},
        )
        ids = model.generate(**inputs, **search, do_sample=False, max_new_tokens=6)[0, inputs.input_ids.shape[1] :]
        (ours,) = run.write(prompt, 6, sampler=Sampler(**search))
        assert ours.ids == ids.tolist()


@pytest.mark.network
def test_a_real_model_never_writes_a_banned_answer():
    run, question = minigpt.load(SMOL, chat=True), "What is the capital of Japan?"
    assert sum("Tokyo" in text for text in run.generate(question, 40, 10)) >= 3
    assert not any("Tokyo" in text for text in run.generate(question, 40, 200, Sampler(ban=["Tokyo"])))


@pytest.mark.network
@pytest.mark.parametrize("pattern", [r"[0-9]{4}-[0-9]{2}-[0-9]{2}", "[가-힣]{2,4}입니다"])
def test_a_real_model_follows_a_pattern(pattern):
    samples = minigpt.load(SMOL, chat=True).write("When was Seoul founded?", 20, 8, Sampler(regex=pattern))
    assert all(re.fullmatch(pattern, sample.text) and not sample.failed for sample in samples)


@pytest.mark.network
def test_a_real_model_follows_a_schema():
    for sample in minigpt.load(SMOL, chat=True).write("Answer in JSON.", 40, 8, Sampler(json_schema=SCHEMA)):
        jsonschema.validate(json.loads(sample.text), SCHEMA)
        assert not sample.failed
