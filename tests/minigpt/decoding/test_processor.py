"""A sampler inside transformers' `generate`."""

import math

import pytest
import torch

import minigpt
from minigpt import Sampler
from tests.tiny_models import load_with_transformers, save_llama

NO_SETTINGS = {"do_sample": False, "top_k": None, "eos_token_id": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_llama(tmp_path_factory.mktemp("plain"), extra_logits=0, **NO_SETTINGS)


def scores_along(model, inputs, **arguments):
    output = model.generate(**inputs, **arguments, max_new_tokens=12, output_scores=True, return_dict_in_generate=True)
    return output.sequences[0, inputs["input_ids"].shape[1] :].tolist(), [row[0].softmax(-1) for row in output.scores]


@pytest.mark.parametrize("setting", [{"min_p": 1e-6}, {"temperature": 0.8}, {"top_k": 50, "presence_penalty": 1}])
def test_beams_add_up_the_samplers_log_probabilities(folder, setting):
    (model, tokenizer), run = load_with_transformers(folder), minigpt.load(folder)
    sampler, differs_from_greedy = Sampler(num_beams=4, **setting), False
    for prompt in ("the old", "a river", "mill", "by a"):
        inputs = tokenizer([prompt], return_tensors="pt")
        generate = lambda **arguments: model.generate(**inputs, **arguments, max_new_tokens=6)[0].tolist()  # noqa: E731, B023
        bare = generate(num_beams=4, length_penalty=0.0, logits_processor=[Sampler(**setting)])
        assert generate(**sampler.generate_kwargs(inputs)) == bare
        ours = run.explain(prompt, [sampler], length=6).outcomes[0].beams[-1][0][0]
        assert ours == run.tokenizer.decode(bare[inputs.input_ids.shape[1] :])
        differs_from_greedy |= bare != generate()
    assert differs_from_greedy


def test_generate_kwargs_switches_off_the_models_own_settings(tmp_path):
    own = {"temperature": 0.7, "top_p": 0.8, "min_p": 0.2, "typical_p": 0.5, "repetition_penalty": 1.5, "num_beams": 2}
    own |= {
        "no_repeat_ngram_size": 1,
        "suppress_tokens": [70],
        "bad_words_ids": [[71]],
        "min_new_tokens": 5,
        "top_h": 0.5,
    }
    own |= {"eta_cutoff": 0.1, "sequence_bias": [[[72], 5.0]], "begin_suppress_tokens": [73], "forced_eos_token_id": 1}
    model, tokenizer = load_with_transformers(save_llama(tmp_path, **own))
    inputs, sampler = tokenizer(["the old"], return_tensors="pt"), Sampler(temperature=2)
    _, probs = scores_along(model, inputs, **sampler.generate_kwargs(inputs, tokenizer))
    expected = sampler.probs(minigpt.load(tmp_path).logits("the old"))
    torch.testing.assert_close(probs[0], torch.nn.functional.pad(expected, (0, 20)), atol=1e-5, rtol=1e-3)


def test_the_bare_processor_refuses_to_run_under_the_models_own_settings(tmp_path):
    model, tokenizer = load_with_transformers(save_llama(tmp_path, top_k=20, temperature=0.7))
    with pytest.raises(ValueError, match=r"temperature=0\.7.*generate_kwargs"):
        scores_along(model, tokenizer(["the"], return_tensors="pt"), top_k=0, logits_processor=[Sampler(top_p=0.9)])


@pytest.mark.parametrize("route", ["generate_kwargs", "bare"])
@pytest.mark.parametrize("helper", ["none", "prompt lookup", "assistant"])
def test_mirostat_follows_the_text_under_drafts(folder, tmp_path, helper, route):
    (model, tokenizer), run = load_with_transformers(folder), minigpt.load(folder)
    sampler, prompt = Sampler(mirostat_tau=3, mirostat_eta=0.9), "a b a b a b a"
    inputs = tokenizer([prompt], return_tensors="pt")
    arguments = sampler.generate_kwargs(inputs) | ({"logits_processor": [sampler]} if route == "bare" else {})
    if helper == "prompt lookup":
        arguments["prompt_lookup_num_tokens"] = 3
    elif helper == "assistant":
        arguments["assistant_model"] = load_with_transformers(save_llama(tmp_path, 1, extra_logits=0, **NO_SETTINGS))[0]
    for seed in range(3):  # the same arguments serve again
        torch.manual_seed(seed)
        written, probs = scores_along(model, inputs, **arguments)
        for step, found in enumerate(probs):
            expected = run.explain(prompt, [sampler], written=written[:step]).outcomes[0].probs
            torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_mirostat_follows_rows_that_are_reordered():
    sampler, logits = Sampler(mirostat_tau=2, mirostat_eta=1), torch.linspace(0, 6, 30).expand(2, -1)
    sampler(torch.tensor([[0], [1]]), logits)
    swapped = sampler(torch.tensor([[1, 29], [0, 26]]), logits)
    sampler(torch.tensor([[0], [1]]), logits)
    straight = sampler(torch.tensor([[0, 26], [1, 29]]), logits)
    assert torch.equal(swapped.flip(0), straight)
    assert (straight[0] > -math.inf).sum() < (straight[1] > -math.inf).sum()


@pytest.mark.parametrize(
    ("mask", "message"), [([[1, 1], [1, 0]], "on the left"), ([[1, 1], [0, 0]], "Prompt 2 is empty")]
)
def test_a_batch_that_transformers_would_get_wrong_is_refused(mask, message):
    with pytest.raises(ValueError, match=message):
        Sampler().generate_kwargs(
            {"input_ids": torch.ones(2, 2, dtype=torch.long), "attention_mask": torch.tensor(mask)}
        )


def test_dry_needs_no_float64():
    """Apple's MPS has none."""

    class NoFloat64(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            assert getattr(result, "dtype", None) != torch.float64
            return result

    with NoFloat64():
        assert Sampler(dry_multiplier=9).probs(torch.zeros(2), [0, 1, 0, 1, 0])[1] < 0.01


def test_the_bare_processor_refuses_a_top_k_that_nobody_asked_for_if_it_would_cut(folder):
    model, tokenizer = load_with_transformers(folder)
    inputs = tokenizer(["the"], return_tensors="pt")
    with pytest.raises(ValueError, match="top_k=0"):
        scores_along(model, inputs, do_sample=True, logits_processor=[Sampler(temperature=2)])
    _, probs = scores_along(model, inputs, do_sample=True, logits_processor=[Sampler(top_k=7)])
    assert probs[0].count_nonzero() == 7
