"""Pretrained models: small ones that the tests build, and real ones under the `network` mark."""

import json
import math
import shutil
import sys
from pathlib import Path
from unittest.mock import MagicMock, Mock

import pytest
import tokenizers
import torch
import transformers
from huggingface_hub import errors

import minigpt
from minigpt import Sampler, commands
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.writing import Sample
from minigpt.models.adapters import CachedGPT
from minigpt.scores.meanings import OF_TEXTS
from minigpt.scores.whole_text import TextScorer
from tests.conftest import SHORT, made_up_text, train
from tests.minigpt.models.test_model import random_model

GREEDY = Sampler(temperature=0)
DISTIL, GPT2, SMOL = "hf:distilbert/distilgpt2", "hf:openai-community/gpt2", "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


def build(folder, seed, size=300):
    """Byte tokens, a start token, two end tokens, logits past the vocabulary, bfloat16, and unasked-for settings."""
    backend = tokenizers.ByteLevelBPETokenizer()
    backend.train_from_iterator(
        [made_up_text(3000)], size, special_tokens=["<s>", "</s>", "<eot>"], show_progress=False
    )
    backend.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend._tokenizer, bos_token="<s>", eos_token="</s>"
    )
    tokenizer.chat_template = "<s>Q: {{ messages[0].content }} A:"
    torch.manual_seed(seed)
    shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=size + 20, max_position_embeddings=32, initializer_range=0.5, **shape)
    model = transformers.LlamaForCausalLM(config).bfloat16()
    model.generation_config = transformers.GenerationConfig(do_sample=True, top_k=1, eos_token_id=[1, 2])
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return build(tmp_path_factory.mktemp("small"), 0)


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return build(tmp_path_factory.mktemp("teacher"), 1)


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
    sample = Sample(run.tokenizer, run.prepare("Say"), 100)
    pieces = [sample.add(token) for token in ids]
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
            return logits.masked_fill(torch.arange(300) != (end if history.shape[-1] > 3 else 70), -math.inf)  # noqa: B023

        assert run.generate("", sampler=Sampler(custom={then_end: 1})) == [run.tokenizer.tokens[70] * 3]


def test_whole_texts_with_an_end_token_match_enumeration():
    student, truth = random_model("classic"), random_model("modern")

    def texts(model, ids, p):
        if len(ids) == 4 or ids[-1] == 0:
            return {tuple(ids): p}
        probs = model(torch.tensor([ids]))[0, -1].softmax(-1).tolist()
        return {text: q for token, own in enumerate(probs) for text, q in texts(model, [*ids, token], p * own).items()}

    P, Q = texts(truth, [3], 1), texts(student, [3], 1)
    _, (row,) = TextScorer(CachedGPT(truth), Prompt([3], (0,)), 7, 3, 2**15)(CachedGPT(student), [Sampler()])
    assert row["text_tv"] == pytest.approx(sum(abs(P[x] - Q[x]) for x in P) / 2, abs=0.01)
    assert row["surprise"] == pytest.approx(-sum(Q[x] * math.log(P[x]) for x in P) / 3, abs=0.01)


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
        commands.main, "score", small, "--truth", build("other", 0, 290)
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
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert 'pip install ".[pretrained]"' in refusal(commands.main, "sample", small)


@pytest.mark.network
@pytest.mark.parametrize(("source", "chat"), [(DISTIL, False), (SMOL, False), (SMOL, True)])
def test_a_real_model_equals_transformers(source, chat):
    assert_equals_transformers(source, "Who built the Eiffel Tower?", chat)
    assert_streams_whole_characters(source)


@pytest.mark.network
def test_real_scores_at_length_1_are_the_exact_sums():
    assert_exact_at_length_1(DISTIL, GPT2, "The old house")
