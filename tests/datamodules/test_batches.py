import numpy as np
import pytest

from datamodules import LanguageDataModule, TextDataModule
from datamodules.shuffling import shuffled_batch
from minigpt import Language
from minigpt.corpora.text import Text


@pytest.mark.parametrize("kind", ["fresh", "fixed", "text"])
def test_a_batch_is_a_function_of_seed_step_and_rank(kind, text_file):
    def batch(seed, step, rank):
        if kind == "text":
            return TextDataModule(Text(text_file), 8, 16, 10, seed).batch(step, rank, 2)
        size = 1000 if kind == "fixed" else None
        return LanguageDataModule(Language.load("mess3"), 8, 16, 10, seed, size).batch(step, rank, 2)

    assert np.array_equal(batch(0, 3, 0), batch(0, 3, 0))
    batches = [batch(*keys).tobytes() for keys in [(0, 3, 0), (1, 3, 0), (0, 4, 0), (0, 3, 1)]]
    assert len(set(batches)) == 4


def test_a_fixed_corpus_gives_windows_of_one_text():
    language = Language.load("mess3")
    data = LanguageDataModule(language, 8, 64, 10, corpus_size=40)
    text = language.tokenizer.decode(data.text)
    windows = {language.tokenizer.decode(row) for step in range(20) for row in data.batch(step)}
    assert windows == {text[start : start + 9] for start in range(32)}


@pytest.mark.parametrize("length", [9, 12, 17, 200])
def test_passes_reach_every_window_and_none_beyond(length):
    starts = shuffled_batch(np.arange(length), context=8, size=4000, number=0, seed=0)[:, 0]
    assert set(starts.tolist()) == set(range(length - 8))


def test_a_pass_reads_no_piece_twice():
    assert len(set(shuffled_batch(np.arange(808), 8, 100, 0, 0)[:, 1:].flat)) == 800


def test_splitting_tokens_keeps_the_text(text_file):
    plain, split = (TextDataModule(text_file, 16, bpe_dropout=rate, vocabulary=100) for rate in (0, 0.5))
    for a, b in zip(plain.batch(0), split.batch(0), strict=True):
        assert plain.tokenizer.decode(a).startswith(plain.tokenizer.decode(b))
    assert plain.tokenizer.sizes[split.batch(0)].mean() < 0.8 * plain.tokenizer.sizes[plain.batch(0)].mean()


def test_a_lists_windows_are_whole_items(list_run):
    data = TextDataModule(list_run.parent / "names.txt", 12)
    items = set(data.tokenizer.decode(data.corpus.train).split())
    for row in data.batch(0):
        before, *whole, cut = data.tokenizer.decode(row).split("\n")
        assert before == ""
        assert set(whole) <= items
        assert any(item.startswith(cut) for item in items)


def test_an_epoch_validates_on_a_bounded_share_from_all_through(text_file, monkeypatch):
    monkeypatch.setattr(Text, "most_validated", 300)
    data = TextDataModule(text_file, 16)
    assert 200 < data.validation.inputs.numel() <= 316
    assert data.validation.inputs[-1].tolist() in data.corpus.validation(16).inputs[-5:].tolist()
