"""Runs on subwords and on lists, fine-tuning, and the loss of any text."""

import statistics
from pathlib import Path

import pytest
import torch

import minigpt
import train as train_command
from tests.conftest import SHORT, SMALL_MODEL, files_in, made_up_text, train
from tests.interrupting import train_until
from tests.runs import differences, events

GREEDY = minigpt.Sampler(temperature=0)


@pytest.mark.parametrize(
    ("prompt", "rest"), [("the old riv", "er"), ("the ri", "ver"), ("by a slo", "wly"), ("the 바", "다")]
)
def test_a_prompt_that_ends_inside_a_word_goes_on_with_it(subword_run, prompt, rest):
    assert minigpt.load(subword_run).generate(prompt, len(rest), sampler=GREEDY) == [rest]


def test_a_prompt_that_ends_in_a_space_goes_on_with_a_word(subword_run, minigpt_command):
    words = set(made_up_text(2000).replace(".", "").split())
    firsts = [text.replace(".", " ").split(" ")[0] for text in minigpt.load(subword_run).generate("the old ", 12, 50)]
    assert statistics.fmean(word in words for word in firsts) > 0.8
    shown = minigpt_command("explain", subword_run, "--prompt", "the old ")
    assert "The prompt's tokens: the | ␣old" in shown
    assert 'must start with " "' in shown


def test_length_and_stops_count_characters_inside_tokens(subword_run):
    run = minigpt.load(subword_run)
    whole = run.generate("the", 41, 20)
    assert {len(text) for text in whole} == {41}
    assert run.generate("the", 17, 20) == [text[:17] for text in whole]
    assert run.generate("the", 41, 20, stop=["ive", "l "]) == [
        min(text.split("ive")[0], text.split("l ")[0]) for text in whole
    ]


def test_every_loss_is_in_nats_a_character(subword_run, text_file, minigpt_command):
    run, content = minigpt.load(subword_run), text_file.read_text(encoding="utf-8")
    held_out = content[len(content) * 9 // 10 :]
    Path("held-out.txt").write_text(held_out, encoding="utf-8")
    tokens, log_probs = zip(*run.log_probs(held_out), strict=True)
    expected = -sum(log_probs) / len("".join(tokens))
    assert held_out.endswith("".join(tokens))
    assert minigpt_command("score", subword_run, "--text", "held-out.txt", "--json")["loss"] == pytest.approx(expected)
    assert run.score([])["loss"] == pytest.approx(expected)
    assert dict(events(subword_run)["val/loss"])[run.step] == pytest.approx(expected)
    assert events(subword_run)["train/loss"][-1][1] == pytest.approx(expected, rel=0.2)
    ids = run.tokenizer.encode("the old mill")
    plain = run.model(torch.tensor([ids]))[0].log_softmax(-1)
    assert [x for _, x in run.log_probs("the old mill")] == pytest.approx(
        [plain[t, i].item() for t, i in enumerate(ids[1:])]
    )


def test_a_lists_samples_are_items_that_start_as_the_files_do(list_run):
    run, names = minigpt.load(list_run), (list_run.parent / "names.txt").read_text(encoding="utf-8").split()
    samples = run.generate(samples=500)
    assert not any("\n" in sample for sample in samples)
    assert statistics.fmean(sample.startswith("z") for sample in samples) == pytest.approx(0.25, abs=0.07)
    listed = statistics.fmean(sample in names for sample in samples)
    assert run.score([minigpt.Sampler()])["samplers"][0]["copied"] == pytest.approx(0.9 * listed, abs=0.1)
    assert listed > 0.5
    assert "z" + run.generate("z", sampler=minigpt.Sampler(num_beams=3))[0] in names


@pytest.mark.parametrize(
    "flags", [["--data.vocabulary", 90, "--data.bpe_dropout", 0.3], ["--data.lines", "true"], ["--init_from", "BASE"]]
)
def test_a_resume_is_exact_for_every_kind_of_text(flags, text_file, subword_run):
    shape = [] if "BASE" in flags else SMALL_MODEL
    flags = ["--text", text_file, *SHORT, *shape, *(subword_run if flag == "BASE" else flag for flag in flags)]
    train(*flags, "--run_dir", "unbroken")
    train_until(15, *flags, "--run_dir", "run")
    train("--resume", "run")
    assert differences("unbroken", "run") == []


def test_fine_tuning_keeps_the_weights_and_adds_new_characters(subword_run, refusal):
    Path("new.txt").write_text(made_up_text(3000, seed=5).replace("mill", "Qi"), encoding="utf-8")
    before, base = files_in(subword_run), minigpt.load(subword_run)
    train("--text", "new.txt", "--init_from", subword_run, "--model.lr", 0, "--length", 5, "--run_dir", "still")
    still = minigpt.load("still")
    assert still.tokenizer.tokens == [*base.tokenizer.tokens, "Q"]
    torch.testing.assert_close(still.logits("the old")[:-1], base.logits("the old"))
    train("--text", "new.txt", "--init_from", subword_run, "--length", 5)
    assert minigpt.load("runs/new").score([])["loss"] < still.score([])["loss"]
    assert files_in(subword_run) == before
    flags = ["--text", "new.txt", "--init_from", subword_run, "--model.width", 64]
    assert "cannot change it" in refusal(train_command.main, *flags)


def test_a_list_is_fine_tuned_on_a_few_lines_of_another(list_run):
    Path("few.txt").write_text("\n".join(a + b for a in ("şa", "çe", "şö", "ça") for b in "bcdfgk"), encoding="utf-8")
    train("--text", "few.txt", "--init_from", list_run, "--samples", 1)
    run = minigpt.load("runs/few")
    assert run.is_list
    assert statistics.fmean(text.startswith(("ş", "ç")) for text in run.generate(samples=200)) > 0.2  # new letters


def test_a_lists_diversity_does_not_depend_on_the_room_that_is_left(list_run):
    run = minigpt.load(list_run)
    short, long = (run.score([minigpt.Sampler()], length=length, texts=2000)["samplers"][0] for length in (32, 256))
    assert short["diversity"] == pytest.approx(long["diversity"], abs=0.03)
