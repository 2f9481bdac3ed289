"""Another engine's settings mean here what they mean there. test_llama_cpp.py compares with llama.cpp's library."""

import json
import math
import random

import pytest
import torch
import transformers

import minigpt
from minigpt import Sampler, commands
from minigpt.commands.flags import given_settings
from minigpt.corpora.tokenizer import Vocabulary
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.settings import parse, samplers_from
from minigpt.decoding.state import SamplerState
from minigpt.limits import InputError
from tests.tiny_models import SMALL, letters_prompt

LOGITS = torch.tensor([2.0, 1.0, 0.5, -1.0])
TRANSFORMERS = {
    "do_sample": [True, True, True, False],
    "temperature": [0.6, 1.5],
    "top_k": [0, 5, 70],
    "top_p": [0.6, 0.95],
    "min_p": [0.02, 0.2],
    "top_h": [0.7],
    "typical_p": [0.8],
    "epsilon_cutoff": [0.01],
    "eta_cutoff": [0.02],
    "repetition_penalty": [1.0, 1.4],
    "no_repeat_ngram_size": [0, 2],
}


def tiny_llama():
    torch.manual_seed(0)
    config = transformers.LlamaConfig(vocab_size=90, initializer_range=0.3, eos_token_id=None, **SMALL)
    return transformers.LlamaForCausalLM(config).eval()


def from_flags(line, command="explain"):
    return samplers_from(given_settings(commands.parse([command, "run", *line.split()])))


def test_random_settings_give_the_probabilities_of_transformers_generate():
    model, ids = tiny_llama(), torch.tensor([[5, 6, 7, 5, 8, 5]])
    for seed in range(100):
        rng = random.Random(seed)
        config, given = (
            {
                name: rng.choice(values)
                for name, values in TRANSFORMERS.items()
                if rng.random() < (0.6 if name == "do_sample" else share)
            }
            for share in rng.choices([0, 0.2, 0.4], k=2)
        )
        model.generation_config = transformers.GenerationConfig(**config)
        output = model.generate(
            ids, max_new_tokens=2, output_scores=True, output_logits=True, return_dict_in_generate=True, **given
        )
        sampler = Sampler.from_engine("transformers", generation_config=model.generation_config.to_dict(), **given)
        for step, (logits, scores) in enumerate(zip(output.logits, output.scores, strict=True)):
            probs = sampler.probs(logits[0], output.sequences[0, : ids.shape[1] + step])
            if (config | given).get("do_sample"):
                torch.testing.assert_close(probs, scores[0].softmax(-1), msg=f"{config} {given}")
            else:
                assert probs[output.sequences[0, ids.shape[1] + step]] == 1


def test_transformers_beams_have_its_length_penalty_and_best_of_does_not():
    assert Sampler.from_engine("transformers", num_beams=3) == Sampler(num_beams=3, length_penalty=1)
    assert Sampler.from_engine("transformers", do_sample=True, best_of=3) == Sampler(top_k=50, best_of=3)


def test_a_generation_config_that_cannot_be_honoured_is_refused_until_it_is_overridden():
    config = {"do_sample": True, "suppress_tokens": [3], "eos_token_id": 2}
    with pytest.raises(InputError, match=r"generation_config\.json.*suppress_tokens"):
        samplers_from([{"engine": "transformers"}], config)
    assert samplers_from(parse("[{engine: transformers, suppress_tokens: null, top_k: null}]"), config) == [Sampler()]
    assert samplers_from([{"engine": "vllm"}], config)[0].stages == ()


def test_only_the_repetition_penalty_of_vllm_sees_the_prompt():
    sampler = Sampler.from_engine("vllm", repetition_penalty=2, frequency_penalty=0.25, presence_penalty=1)
    state = SamplerState.after(letters_prompt([0, 1], size=4).followed_by([1]).followed_by([3, 3]), sampler)
    expected = torch.tensor([2 / 2, 1 / 2 - 0.25 - 1, 0.5, -1 * 2 - 0.5 - 1])
    torch.testing.assert_close(sampler.probs(LOGITS[None], state)[0], expected.softmax(-1))


def test_vllm_runs_temperature_then_min_p_then_top_p():
    logits = torch.tensor([0.5, 0.3, 0.15, 0.05]).log() * 2
    probs = Sampler.from_engine("vllm", temperature=2, min_p=0.4, top_p=0.6).probs(logits)
    assert probs.tolist() == [1, 0, 0, 0]  # min-p leaves 0.625 and 0.375


def test_generate_kwargs_skip_each_padded_prompt():
    model, sampler = tiny_llama(), Sampler.from_engine("vllm", frequency_penalty=-2)
    inputs = {"input_ids": torch.tensor([[0, 5, 6], [7, 8, 9]]), "attention_mask": torch.tensor([[0, 1, 1], [1, 1, 1]])}
    wanted = {"output_scores": True, "output_logits": True, "return_dict_in_generate": True}
    output = model.generate(**inputs, **sampler.generate_kwargs(inputs), max_new_tokens=4, **wanted)
    for step, (logits, scores) in enumerate(zip(output.logits, output.scores, strict=True)):
        counts = torch.stack([row[3 : 3 + step].bincount(minlength=90) for row in output.sequences])
        torch.testing.assert_close(scores.softmax(-1), (logits + 2 * counts).softmax(-1))


def test_explain_penalises_what_was_written_and_not_the_prompt(abc_run):
    run, sampler = minigpt.load(abc_run), Sampler.from_engine("vllm", presence_penalty=1.5)
    plain, penalised = run.explain("AB", [Sampler(), sampler], written=[2]).outcomes
    assert (plain.logits - penalised.logits).tolist() == pytest.approx([0, 0, 1.5, 0], abs=1e-5)


def test_ollama_filters_before_its_temperature_and_penalises_the_last_64_tokens():
    probs = torch.tensor([0.6, 0.25, 0.1, 0.05])
    expected = torch.tensor([0.6, 0.25, 0.1, 0]) ** (1 / 0.8)
    torch.testing.assert_close(Sampler.from_engine("ollama").probs(probs.log()), expected / expected.sum())
    sampler = Sampler.from_engine("ollama", repeat_penalty=2, top_p=1, temperature=1)
    torch.testing.assert_close(sampler.probs(LOGITS, [0] + [1] * 64), torch.tensor([2, 0.5, 0.5, -1]).softmax(-1))


def dry_penalties(text, **fields):
    vocabulary = Vocabulary("abcd:")
    sampler = Sampler(dry_multiplier=1, dry_base=2, dry_allowed_length=1, **fields)
    ids, logits = vocabulary.encode(text), torch.zeros(1, 5)
    after = sampler.process(logits, SamplerState.after(Prompt(ids, vocabulary), sampler))
    by_texts = sampler.process(logits, SamplerState.for_logits(sampler, logits, ids, vocabulary.tokens))
    assert torch.equal(after, by_texts)
    return {token: round(-logit) for token, logit in zip(vocabulary.tokens, after[0].tolist(), strict=True) if logit}


@pytest.mark.parametrize(
    ("text", "fields", "expected"),
    [
        ("a:bcda:bc", {}, {"d": 8}),
        ("a:bcda:bc", {"dry_breakers": [":", "\n", "a\n"]}, {"d": 2}),
        ("a:bcda:bc", {"dry_breakers": [":b"]}, {"d": 1}),
        ("a:bcda:bc", {"dry_breakers": ["bc"]}, {}),
        ("ab:ab", {"dry_breakers": [":"]}, {}),
        ("", {"dry_breakers": [":"]}, {}),
        ("abcdabc", {"penalty_last_n": 5}, {"d": 1}),
        ("abcdabc", {"penalty_last_n": 5, "dry_last_n": -1}, {"d": 4}),
        ("abcdabc", {"dry_last_n": 6}, {"d": 2}),
    ],
)
def test_dry_stops_at_its_breakers_and_at_its_window(text, fields, expected):
    assert dry_penalties(text, **fields) == expected


def test_breakers_need_the_tokens_texts():
    with pytest.raises(InputError, match="no tokenizer"):
        Sampler.from_engine("llama.cpp", dry_multiplier=1).probs(LOGITS, [0])


@pytest.mark.parametrize(
    "setting",
    [
        {"engine": "llama.cpp", "dry_multiplier": 1, "repeat_penalty": 1.1, "logit_bias": "3-inf", "name": "007"},
        {"engine": "llama.cpp", "samplers": "temperature;top_k;dry", "dry_multiplier": 1, "dry_sequence_breaker": "1"},
        {"engine": "ollama"},
        {"engine": "vllm", "presence_penalty": 1, "ban": ["no"]},
        {"engine": "transformers"},
    ],
)
def test_the_result_is_an_ordinary_setting(setting):
    (sampler,) = samplers_from([setting])
    saved = json.dumps(sampler.setting)
    assert Sampler(**json.loads(saved)) == sampler
    assert samplers_from(parse(f"[{saved}]")) == [sampler]


def test_a_name_is_the_label_and_belongs_to_one_setting():
    assert [each.label for each in samplers_from(parse("[{name: 007}, {top_k: 2, name: 1e3}]"))] == ["007", "1e3"]
    for text in ("[{name: a, top_k: [1, 2]}]", "[{name: greedy}, {temperature: 0}]"):
        with pytest.raises(InputError, match="Two different settings have the name"):
            samplers_from(parse(text))


def test_an_engines_settings_make_a_grid():
    samplers = samplers_from(parse("[{engine: [ollama, vllm], temperature: [0.5, 1]}]"))
    assert [(each.top_k, each.temperature) for each in samplers] == [(40, 0.5), (40, 1), (None, 0.5), (None, 1)]


@pytest.mark.parametrize(
    ("setting", "note"),
    [
        (
            {"engine": "llama.cpp", "temp": 0.7},
            "llama.cpp switched these on unasked: top_k=40, top_p=0.95, min_p=0.05.",
        ),
        ({"engine": "llama.cpp", "mirostat": 2, "temp": 1, "top_k": 5}, "llama.cpp ignores top_k with Mirostat."),
        ({"engine": "transformers", "do_sample": True}, "transformers switched these on unasked: top_k=50."),
        (
            {"engine": "transformers", "temperature": 0.7},
            "transformers switched these on unasked: greedy. transformers ignores temperature without do_sample.",
        ),
        ({"engine": "transformers", "do_sample": False}, None),
        ({"engine": "vllm", "top_k": 3}, None),
    ],
)
def test_explain_says_what_the_engine_did_unasked(setting, note):
    assert minigpt.explain(LOGITS, [setting]).outcomes[0].notes == ([note] if note else [])


@pytest.mark.parametrize("command", ["explain", "sample", "score"])
def test_llama_cpps_flags_work_in_each_command(command):
    line = "--engine llama.cpp --temp 0.7 --repeat-penalty 1.1 --top-n-sigma -1 --min-keep 0 -l 3-inf -l 2+1"
    defaults = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "penalty_last_n": 64, "order": "llama.cpp"}
    expected = Sampler(temperature=0.7, repetition_penalty=1.1, logit_bias={3: -math.inf, 2: 1}, **defaults)
    assert from_flags(line, command) == [expected]


@pytest.mark.parametrize(
    ("line", "stages"),
    [
        ("--samplers temperature;top-k", ("temperature", "top_k")),
        ("--samplers min_p", ("min_p",)),
        ("--sampling-seq mtk", ("min_p", "temperature", "top_k")),
        ("--mirostat 2 --repeat-penalty 1.2 --dynatemp-range 1", ("temperature", "mirostat_tau")),
    ],
)
def test_llama_cpp_runs_only_the_stages_that_it_is_told_to(line, stages):
    assert from_flags(f"--engine llama.cpp {line}")[0].stages == stages


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--temp 0.7", "Add --engine llama.cpp, or use --temperature"),
        ("--do-sample", "Add --engine transformers"),
        ("--samplers top_k;temperature", "Add --engine llama.cpp"),
        ("--samplers [{repeat_penalty}]", "engine: llama.cpp"),
        ("--engine vllm --samplers [{}]", "Put it in each setting"),
        ("--engine tgi", "engine must be one of"),
        ("--engine vllm --repeat-penalty 1.1", "Its name for that is repetition_penalty"),
        ("--engine vllm --presence-penalty 3", "from -2 to 2"),
        ("--engine llama.cpp --temp hot", "temp must be a number"),
        ("--engine llama.cpp --temp 1 --temperature 2", "Give it once"),
        ("--engine llama.cpp --mirostat 1", "mirostat=1 cannot be honoured"),
        ("--engine llama.cpp --adaptive-target 0.5", "adaptive_target=0.5 cannot be honoured"),
        ("--engine llama.cpp --grammar root", "grammar='root' cannot be honoured"),
        ("--engine llama.cpp --ignore-eos", "ignore_eos=True cannot be honoured"),
        ("--engine llama.cpp --samplers top_k;infill", "'infill' in llama.cpp's samplers cannot be honoured"),
        ("--engine llama.cpp --sampler-seq te --repeat-penalty 2", "repeat_penalty after temperature"),
        ("--engine transformers --do-sample --num-beams 2", "num_beams with do_sample"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(line, message):
    with pytest.raises(InputError, match=message):
        from_flags(line)
