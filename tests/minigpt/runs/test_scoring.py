"""`run.log_probs` after a prompt, and `minigpt score` on several prompts and on a file."""

import math
import re
import statistics
from pathlib import Path

import pytest
import torch

import minigpt
from tests.tiny_models import save_llama


def test_log_probs_after_a_prompt_scores_every_token():
    run = minigpt.load(save_llama("model"))
    pairs = run.log_probs(" old mill", prompt="the")
    ids = torch.tensor([run.tokenizer.encode("the old mill")])
    expected = (
        run.model(ids)
        .logits[0, :-1, : len(run.tokenizer)]
        .log_softmax(-1)
        .gather(1, ids[0, 1:, None])[-len(pairs) :, 0]
    )
    assert "".join(token for token, _ in pairs) == " old mill"
    assert [log_prob for _, log_prob in pairs] == pytest.approx(expected.tolist(), abs=1e-4)


@pytest.mark.parametrize(
    ("prompt", "text"), [("the ol", "d mill turns slowly by a river and the old mill"), ("", "the")]
)
def test_log_probs_after_a_prompt_follows_generation(subword_run, prompt, text):
    run = minigpt.load(subword_run)
    pairs = run.log_probs(text, prompt)
    assert "".join(token for token, _ in pairs) == text
    first = run.prepare(prompt).tail + pairs[0][0]
    assert torch.tensor(pairs[0][1]).exp().item() == pytest.approx(run.next_token_probs(prompt)[first], rel=1e-3)


def test_score_averages_over_prompts(abc_run, minigpt_command):
    flags = ["--temperature", 0, "--length", 3, "--texts", 64, "--json"]
    both = minigpt_command("score", abc_run, "--prompt", "A", "AB", *flags)
    alone = [minigpt_command("score", "--prompt", each, abc_run, *flags)["samplers"][0] for each in ("A", "AB")]
    assert both["samplers"][0]["covered"] == pytest.approx(statistics.fmean(row["covered"] for row in alone))
    assert both == minigpt_command("score", abc_run, "--prompt", "A", "--prompt", "AB", *flags)


def test_score_says_when_a_text_is_not_held_out(text_run, text_file, minigpt_command):
    Path("copy.txt").write_bytes(text_file.read_bytes())
    Path("new.txt").write_text("river a by slowly turns mill old the " * 9, encoding="utf-8")
    assert "not held out" in minigpt_command("score", text_run, "--text", "copy.txt")
    assert "not held out" not in minigpt_command("score", text_run, "--text", "new.txt")


def test_a_space_at_the_end_of_the_prompt_does_not_spoil_the_log_probs():
    run = minigpt.load(save_llama("model"))
    token = next(token for token in run.tokenizer.tokens if re.fullmatch(" [a-z]+", token))
    probs = run.next_token_probs("the")
    of_a_space = sum(p for text, p in probs.items() if text.startswith(" "))
    expected = [(token[1:], pytest.approx(math.log(probs[token] / of_a_space), abs=1e-4))]
    assert run.log_probs(token[1:], prompt="the ") == expected


def test_a_list_of_one_prompt_keeps_its_errors(abc_run):
    run = minigpt.load(abc_run)
    assert run.score(prompt=["AB"], texts=8)["samplers"] == run.score(prompt="AB", texts=8)["samplers"]


def test_log_probs_scores_the_token_that_spans_the_end_of_the_prompt(subword_run):
    run = minigpt.load(subword_run)
    assert run.log_probs("", "the riv") == []
    after_the = run.model(torch.tensor([run.tokenizer.encode("the")]))[0, -1].softmax(-1).tolist()
    probs = dict(zip(run.tokenizer.tokens, after_the, strict=True))
    for word in (" river", " mill", " turns", " the"):
        for cut in range(1, len(word)):
            expected = probs[word] / sum(p for token, p in probs.items() if token.startswith(word[:cut]))
            assert run.log_probs(word[cut:], "the" + word[:cut]) == [
                (word[cut:], pytest.approx(math.log(expected), abs=1e-3))
            ]


def test_what_a_short_text_cannot_show_is_unknown(text_run, text_file):
    run, text = minigpt.load(text_run), text_file.read_text(encoding="utf-8")[:12]
    assert run.loss(text)["loss_se"] is None
    assert run.share_trained_on(text) is None
