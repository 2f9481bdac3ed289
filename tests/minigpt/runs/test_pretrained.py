"""Pretrained models: small ones that the tests build, and real ones under the `network` mark."""

import json
import math
import shutil
import sys
from pathlib import Path
from unittest.mock import MagicMock, Mock

import pytest
import safetensors.torch
import torch
import transformers
from huggingface_hub import errors

import minigpt
from minigpt import Sampler, commands
from minigpt.decoding.sample import Length, Sample
from minigpt.models.adapters import CachedGPT
from minigpt.scores.names import OF_TEXTS
from minigpt.scores.whole_text import TextScorer
from tests.conftest import SHORT, made_up_text, train
from tests.tiny_models import byte_fallback_tokenizer, byte_level_tokenizer, letters_prompt, random_gpt, save_llama

GREEDY = Sampler(temperature=0)
DISTIL, GPT2, SMOL = "hf:distilbert/distilgpt2", "hf:openai-community/gpt2", "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return save_llama(tmp_path_factory.mktemp("small"), 0)


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return save_llama(tmp_path_factory.mktemp("teacher"), 1)


def theirs(source, prompt, chat=False):
    name = str(source).removeprefix("hf:")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if chat:
        ids = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], add_generation_prompt=True, return_tensors="pt"
        )
    else:
        ids = tokenizer(prompt, return_tensors="pt")
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32), tokenizer, ids["input_ids"]


def assert_equals_transformers(source, prompt, chat):
    run, (model, tokenizer, ids) = minigpt.load(source, chat=chat), theirs(source, prompt, chat)
    assert run.prepare(prompt).ids == ids[0].tolist()
    expected = model(ids).logits[0, -1, : len(tokenizer)].softmax(-1)
    torch.testing.assert_close(run.explain(prompt, [Sampler()]).outcomes[0].probs, expected, atol=1e-5, rtol=1e-3)
    padding = list(range(len(tokenizer), model.config.vocab_size)) or None
    written = model.generate(ids, max_new_tokens=12, do_sample=False, suppress_tokens=padding)[0, ids.shape[1] :]
    text = tokenizer.decode([token for token in written.tolist() if token not in run.ends]).rstrip("\ufffd")
    assert run.generate(prompt, len(text), sampler=GREEDY) == [text]


def assert_exact_at_length_1(source, truth, prompt):
    run, other, sampler = minigpt.load(source), minigpt.load(truth), Sampler(temperature=0.8, top_p=0.9)
    t, q = other.logits(prompt).double().softmax(-1), sampler.probs(run.logits(prompt).double())
    result = run.score([sampler], prompt=prompt, length=1, texts=2, truth=other)
    distance = (q - t).abs().sum() / 2
    expected = [1, t[q > 0].sum(), distance, -q.xlogy(q).sum(), -(q * t.log()).sum(), distance, t[q == 0].sum()]
    assert [result["samplers"][0][name] for name in (*OF_TEXTS, "tv", "lost")] == pytest.approx(
        list(map(float, expected)), abs=1e-4
    )
    assert result["entropy"] == pytest.approx(-t.xlogy(t).sum().item(), abs=1e-4)


def assert_streams_whole_characters(source):
    run, text = minigpt.load(source), " 안녕하세요 🙂👍🏽 çiğ, 하늘"
    ids = run.tokenizer.encode(text, start=False)
    sample = Sample(run.prepare("Say"), Length())
    for token in ids:
        sample.add(token)
    pieces = sample.pieces
    assert "".join(pieces) == text
    assert "" in pieces
    assert not any("\ufffd" in run.tokenizer.tokens[token] for token in ids)


@pytest.mark.parametrize("chat", [False, True])
def test_probabilities_and_greedy_text_equal_transformers(small, chat):
    assert_equals_transformers(small, "the old", chat)


def test_scores_at_length_1_are_the_exact_sums(small, teacher):
    assert_exact_at_length_1(small, teacher, "the")


def test_characters_of_several_tokens_stream_whole(small):
    assert_streams_whole_characters(small)


def test_the_start_token_comes_once_and_only_given_settings_apply(small):
    run = minigpt.load(small)
    assert run.prepare("<s>the").ids == run.prepare("the").ids
    assert run.prepare("").ids == [0]
    assert len(set(run.generate("the", 60, 8))) > 1  # past the context too


def test_a_sample_ends_at_either_end_token(small):
    run = minigpt.load(small)
    for end in (1, 2):

        def then_end(logits, value, history):
            return logits.masked_fill(torch.arange(300) != (end if history.shape[-1] > 2 else 70), -math.inf)  # noqa: B023

        assert run.generate("", sampler=Sampler(custom={then_end: 1})) == [run.tokenizer.tokens[70] * 3]


def test_whole_texts_with_an_end_token_match_enumeration():
    student, truth = random_gpt("classic"), random_gpt("modern")

    def texts(model, ids, p):
        if len(ids) == 4 or ids[-1] == 0:
            return {tuple(ids): p}
        probs = model(torch.tensor([ids]))[0, -1].softmax(-1).tolist()
        return {text: q for token, own in enumerate(probs) for text, q in texts(model, [*ids, token], p * own).items()}

    P, Q = texts(truth, [3], 1), texts(student, [3], 1)
    _, (row,) = TextScorer(CachedGPT(truth), letters_prompt([3], ends=(0,)), 3, 2**15)(CachedGPT(student), [Sampler()])
    assert row["text_tv"] == pytest.approx(sum(abs(P[x] - Q[x]) for x in P) / 2, abs=0.01)
    tokens = sum(Q[x] * (len(x) - 1) for x in Q)
    assert row["surprise"] == pytest.approx(-sum(Q[x] * math.log(P[x]) for x in P) / tokens, abs=0.01)
    assert row["diversity"] == pytest.approx(-sum(Q[x] * math.log(Q[x]) for x in P) / tokens, abs=0.01)


def test_the_loss_of_a_text_counts_every_token_and_character(small):
    run, (model, _, ids) = minigpt.load(small), theirs(small, "a 🙂 mill")
    total = torch.nn.functional.cross_entropy(model(ids).logits[0, :-1, :300], ids[0, 1:], reduction="sum").item()
    assert -sum(x for _, x in run.log_probs("a 🙂 mill")) == pytest.approx(total)
    assert run.loss("a 🙂 mill")["loss"] == pytest.approx(total / 8, rel=1e-4)


def test_the_commands_take_a_folder(small, teacher, minigpt_command):
    shown = minigpt_command("explain", small, "--prompt", "the", "--top_p", 0.99, "--rows", 3, "--plot", "a.png")
    kept = int((Sampler(top_p=0.99).probs(minigpt.load(small).logits("the")) > 0).sum())
    rows = [line.split() for line in shown.splitlines() if line.split()[1:2] in ([str(kept)], [str(kept + 1)])]
    assert [row[-1] == "cut" for row in rows] == [False, True]
    assert "295 more" in shown
    assert len(minigpt_command("explain", small, "--json")["tokens"]) == 300
    assert "a stand-in" in minigpt_command(
        "score", small, "--truth", teacher, "--sweep", "--length", 2, "--texts", 4, "--plot", "b.png"
    )
    assert minigpt_command("score", small, "--length", 3, "--json")["samplers"][0]["valid"] is None
    assert minigpt_command("sample", small, "--chat", "--prompt", "the", "--num_beams", 2, "--length", 9).startswith(
        "the\n\n"
    )


def test_a_later_checkpoint_can_be_the_truth(abc_run, minigpt_command):
    train(*SHORT, "--run_dir", "early")
    against_later, against_language = (
        minigpt_command("score", "early", "--length", 3, "--json", *more) for more in (["--truth", abc_run], [])
    )
    assert against_later["samplers"][2]["text_tv"] == pytest.approx(
        against_language["samplers"][2]["text_tv"], abs=0.01
    )


def test_a_model_that_cannot_be_used_gets_a_short_message(small, abc_run, refusal, monkeypatch):
    assert f"{small} and other have different tokens" in refusal(
        commands.main, "score", small, "--truth", save_llama("other", 0, 290)
    )
    assert "--chat" in refusal(commands.main, "sample", abc_run, "--chat")
    assert "hf:OWNER/MODEL" in refusal(commands.main, "explain", "distilbert/distilgpt2")
    shutil.copytree(small, "encoder")
    config = transformers.BertConfig(
        vocab_size=300, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
    )
    transformers.BertModel(config).save_pretrained("encoder")
    assert "not a causal" in refusal(commands.main, "sample", "encoder")
    Path("own").mkdir()
    Path("own/config.json").write_text(json.dumps({"model_type": "mine", "auto_map": {"AutoConfig": "code.Mine"}}))
    Path("own/code.py").write_text("open('ran', 'w').close()")
    assert "code of its own" in refusal(commands.main, "sample", "own")
    assert not Path("ran").exists()
    for kind, message in (
        (errors.GatedRepoError, "is gated"),
        (errors.RepositoryNotFoundError, "not on Hugging Face"),
        (errors.LocalEntryNotFoundError, "network"),
    ):
        monkeypatch.setattr(
            transformers.AutoConfig,
            "from_pretrained",
            Mock(side_effect=kind("no", **({} if "Local" in kind.__name__ else {"response": MagicMock()}))),
        )
        assert message in refusal(commands.main, "sample", "hf:a/b")
    monkeypatch.delitem(sys.modules, "minigpt.runs.pretrained")
    monkeypatch.delitem(sys.modules, "minigpt.runs.hub")
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert 'pip install ".[pretrained]"' in refusal(commands.main, "sample", small)


def writing(ids):
    """A sampler that writes these tokens, and then the last of them for ever."""
    steps = iter(ids)

    def forced(logits, value):
        return logits.masked_fill(torch.arange(logits.shape[-1]) != next(steps, ids[-1]), -math.inf)

    return Sampler(custom={forced: 1})


@pytest.mark.parametrize("prompt", ["a", "🎂", "a\ufffd"])
def test_byte_fallback_tokens_are_written_whole(prompt):
    run, text = minigpt.load(save_llama("model", tokenizer=byte_fallback_tokenizer())), "🎂🥳\n\nLove 하늘\nb"
    ids = run.tokenizer.encode(text, start=False)[1:]  # without the space that this tokenizer adds
    assert run.generate(prompt, len(text), sampler=writing(ids)) == [text]
    assert run.generate(prompt, len(text), sampler=writing(ids), stop="\n") == ["🎂🥳"]


def test_bytes_that_are_no_text_neither_stall_nor_spoil_a_sample():
    run = minigpt.load(save_llama("model", tokenizer=byte_fallback_tokenizer()))
    newline, stray, letter = run.tokenizer.wrapped.convert_tokens_to_ids(["<0x0A>", "<0x80>", "b"])
    assert run.generate("a", 4, sampler=writing([newline, stray, letter])) == ["\n\ufffdbb"]
    assert run.generate("a", 20, sampler=writing([stray])) == ["\ufffd" * 20]


@pytest.mark.parametrize(("prefix", "ids"), [("<s>", [0]), ("</s>", [1]), ("<eot> <s>", [2, 0])])
@torch.no_grad()
def test_every_window_starts_with_the_tokenizers_prefix(prefix, ids):
    run, text = minigpt.load(save_llama("model", tokenizer=byte_level_tokenizer(prefix=prefix))), made_up_text(300)
    assert run.prepare("the").ids == run.tokenizer.wrapped("the").input_ids
    assert run.prepare("").ids == ids
    windows = []
    run.model.register_forward_pre_hook(
        lambda _, args, given: windows.extend(given["input_ids"].tolist()), with_kwargs=True
    )
    tokens = [token for token, _ in run.log_probs(text)]
    assert tokens == [run.tokenizer.tokens[i] for i in run.tokenizer.encode(text, start=False)]
    run.generate(text, 60, sampler=writing([70]))
    whole = [window for window in windows if len(window) > 1]
    assert len(whole) > 8
    assert all(window[: len(ids)] == ids and len(window) <= 32 for window in whole)


def test_an_empty_prompt_is_the_generation_configs_start_token():
    folder = save_llama("model", tokenizer=byte_level_tokenizer(prefix=""), bos_token_id=2)
    assert minigpt.load(folder).prepare("").ids == [2]


def test_a_missing_weight_is_named(small, refusal):
    weights = safetensors.torch.load_file(small / "model.safetensors")
    del weights["model.norm.weight"]
    safetensors.torch.save_file(weights, Path(shutil.copytree(small, "model"), "model.safetensors"))
    assert "lacks the weight model.norm.weight" in refusal(commands.main, "sample", "model")


def test_a_full_gpu_is_called_that(small, refusal, monkeypatch):
    monkeypatch.setattr(transformers.LlamaForCausalLM, "to", Mock(side_effect=torch.OutOfMemoryError("CUDA")))
    assert "Out of memory" in refusal(commands.main, "sample", small, "--device", "cuda")


def test_a_chat_template_that_raises_gets_a_short_message(refusal):
    tokenizer = byte_level_tokenizer()
    tokenizer.chat_template = "{{ raise_exception('Roles must alternate') }}"
    folder = save_llama("model", tokenizer=tokenizer)
    assert "Roles must alternate" in refusal(commands.main, "sample", folder, "--chat", "--prompt", "a")


def test_a_token_beyond_the_embeddings_is_named(refusal):
    tokenizer = byte_level_tokenizer()
    tokenizer.add_tokens(["<image>"])
    folder = save_llama("model", tokenizer=tokenizer, extra_logits=-1)
    assert "<image>" in refusal(commands.main, "sample", folder, "--prompt", "a <image>")


def test_explain_says_that_a_space_at_the_end_spoils_the_prompt(small):
    assert "ends in a space" in str(minigpt.load(small).explain("the old "))
    assert "ends in a space" not in str(minigpt.load(small).explain("the old"))


def test_eval_names_the_first_question_that_ends_in_a_space(small):
    (note,) = minigpt.load(small).eval([{"prompt": text} for text in ("a", "a ", "b ")], [{}], 1, 1)["notes"]
    assert note.startswith("Question 2: The prompt ends in a space")


@pytest.mark.network
@pytest.mark.parametrize(("source", "chat"), [(DISTIL, False), (SMOL, False), (SMOL, True)])
def test_a_real_model_equals_transformers(source, chat):
    assert_equals_transformers(source, "Who built the Eiffel Tower?", chat)
    assert_streams_whole_characters(source)


@pytest.mark.network
def test_real_scores_at_length_1_are_the_exact_sums():
    assert_exact_at_length_1(DISTIL, GPT2, "The old house")
