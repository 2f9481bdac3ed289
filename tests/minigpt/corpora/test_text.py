import gzip
import json
import math
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minigpt import limits
from minigpt.corpora import tokenizer
from minigpt.corpora.text import Text
from minigpt.runs.older_formats import OlderText
from minigpt.scores.baseline import trigram_loss
from tests.conftest import made_up_text, needs_links

CLEAN = made_up_text(2000)


NAMES = sorted(
    {a + b + c for a in ("A", "Me", "Şu", "Zey", "Ta") for b in ("", "le", "ri", "na", "ğı") for c in "lmnrstz"}
)


def written(content, encoding="utf-8", *arguments, name="mine.txt", **options):
    Path(name).write_bytes(content.encode(encoding) if isinstance(content, str) else content)
    return Text(name, *arguments, **options)


def whole(text):
    return text.tokenizer.decode([*text.train, *text.held_out])


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN, "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN.replace("\n", "\r\n"), "utf-8"),
        (unicodedata.normalize("NFD", CLEAN), "utf-8"),
    ],
    ids=["clean", "BOM", "UTF-16", "CRLF", "NFD"],
)
def test_a_file_as_people_save_it_gives_the_same_tokens(content, encoding):
    text = written(content, encoding)
    assert whole(text) == CLEAN
    assert text.sha256 == written(CLEAN).sha256
    assert len(text.train) == int(0.9 * len(CLEAN))


@pytest.mark.parametrize(
    ("words", "codec", "label"), [("ığdır şehri ", "cp1254", "cp1254"), ("똠방 각하 ", "cp949", "windows-949")]
)
def test_a_legacy_encoding_is_never_guessed(words, codec, label):
    with pytest.raises(ValueError, match=r"--data\.encoding"):
        written(words * 20, codec)
    text = written(words * 20, codec, label)
    assert whole(text) == words * 20


def test_a_folder_is_its_text_files_in_order_and_each_has_its_end_held_out():
    Path("books/.git").mkdir(parents=True)
    for name, content in {"b.md": "second part", "a.TXT": "first part", "c.png": "\0", ".git/d.txt": "hidden"}.items():
        Path("books", name).write_text(content)
    text = Text("books")
    assert [text.tokenizer.decode(part) for part in (text.train, text.held_out)] == ["first par\nsecond pa", "t\nrt"]
    old = OlderText(1, [], "books", lines=False)
    assert [old.tokenizer.decode(part) for part in (old.train, old.held_out)] == ["first part\nsecond p", "art"]


@needs_links
def test_a_linked_folder_is_read_once():
    for name in ("books", "shelf"):
        Path(name).mkdir()
        Path(name, "a.txt").write_text(f"the text in {name}")
    for link, target in {"books/more": "shelf", "books/twice": "shelf", "shelf/loop": "books"}.items():
        Path(link).symlink_to(Path(target).absolute())
    text = Text("books")
    assert text.tokenizer.decode(text.train) == "the text in boo\nthe text in she"


def test_tokens_take_at_most_two_bytes():
    wide = "".join(map(chr, range(0x20000, 0x20000 + 300)))
    assert (written(CLEAN).train.itemsize, written(wide).train.itemsize) == (1, 2)
    assert written(wide).train.tolist() == list(range(270))


def test_a_text_past_the_limit_is_refused_before_it_is_read():
    with open("huge.txt", "wb") as file:
        file.truncate(limits.MOST["bytes of text"] + 1)
    with pytest.raises(ValueError, match="past the limit"):
        Text("huge.txt")


def test_the_trigram_baseline_agrees_with_plain_counting():
    text = written(CLEAN + "zq")
    whole, split, counts = CLEAN + "zq", len(text.train), defaultdict(Counter)
    for i in range(2, split):
        for n in range(3):
            counts[whole[i - n : i]][whole[i]] += 1
    total = 0
    for i in range(split, len(whole)):
        p = 1 / len(text.tokenizer)
        for n in range(3):
            if seen := counts[whole[i - n : i]]:
                p = (seen[whole[i]] + len(seen) * p) / (seen.total() + len(seen))
        total -= math.log(p)
    assert trigram_loss(text) == pytest.approx(total / (len(whole) - split))


def test_a_longer_text_gets_subwords_that_its_held_out_part_did_not_teach():
    content = made_up_text(40_000) + "xq" * 2000
    text = written(content)
    assert whole(text) == content
    assert " river" in text.tokenizer.tokens
    assert [token for token in text.tokenizer.tokens if "x" in token] == ["x"]
    assert written(content).tokenizer.merges == text.tokenizer.merges
    assert len(written(content, vocabulary=50).tokenizer) == 50
    assert not written(content, vocabulary="characters").tokenizer.merges
    with pytest.raises(ValueError, match="at least this text's"):
        written(content, vocabulary=5)


@given(st.text(st.sampled_from("ab é1,.\n\t中。가\u0301\u00a0😀'"), min_size=1, max_size=300))
def test_subwords_give_any_text_back_however_it_is_cut_into_pieces(text):
    text = tokenizer.normalise(text)
    vocabulary = tokenizer.Vocabulary.learned(sorted(set(text)), text, 60)
    ids = vocabulary.encode(text)
    assert vocabulary.decode(ids) == text
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tokenizer, "PIECE", 100)
        assert vocabulary.encode(text) == ids


def test_a_list_is_the_same_however_it_is_ordered_and_spaced():
    text = written("\n".join(NAMES))
    assert text.is_list
    assert written("\r\n\r\n".join(f" {name}\t" for name in reversed(NAMES))).sha256 == text.sha256
    train, held_out = (text.tokenizer.decode(part).split() for part in (text.train, text.held_out))
    assert sorted(train + held_out) == NAMES
    assert len({name[0] for name in held_out}) > 3
    assert text.copied("", [train[0], held_out[0]]) == [[(0, len(train[0]))], []]
    windows = text.validation(16)
    assert windows.weights.sum() == len(text.held_out) - 1
    assert set(windows.inputs[:, 0].tolist()) == {text.tokenizer.ids["\n"]}


@pytest.mark.parametrize("content", [CLEAN * 5, "床前明月光，\n疑是地上霜。\n" * 99], ids=["prose", "verse"])
def test_running_text_is_no_list(content):
    assert not written(content).is_list
    assert written(content, lines=True).is_list


def test_records_and_gzip_are_read():
    records = "".join(json.dumps({"id": i, "body": f'the "{i}" one\nçiğ.'}) + "\r\n" for i in range(30))
    text = written(records, name="a.jsonl", field="body")
    assert not set(text.tokenizer.tokens) & set("{}\\:")
    assert text.tokenizer.decode(text.held_out).count("çiğ.") == 3
    assert written(gzip.compress(records.encode()), name="a.jsonl.gz", field="body").sha256 == text.sha256
    assert written(gzip.compress(CLEAN.encode()), name="a.txt.GZ").sha256 == written(CLEAN).sha256


def test_the_user_can_choose_the_held_out_text():
    Path("other.txt").write_text("a quiz, of other letters")
    text = written(CLEAN, validation="other.txt")
    assert [text.tokenizer.decode(part) for part in (text.train, text.held_out)] == [CLEAN, "a quiz, of other letters"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "a"}\n\n{"text": ', "line 3: not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n{"body": "b"}', "line 2: .*no text under 'text'"),
        ("a.jsonl", '{"text": null}', "line 1: .*no text"),
        ("a.jsonl", r'{"text": "\ud83d"}', "line 1: .*half a character"),
        ("a.txt.gz", "plain", "not a gzip file"),
        ("a.csv", "name,age", "column"),
        ("a.parquet", "", "column"),
        ("a.docx", "", "plain text"),
        ("a.pdf", "", "pdftotext"),
    ],
)
def test_a_file_that_cannot_be_read_says_what_to_do(name, content, message):
    with pytest.raises(ValueError, match=message):
        written(content, name=name)


def test_a_gzip_file_is_held_to_the_limit_unpacked(monkeypatch):
    monkeypatch.setitem(limits.MOST, "bytes of text", 10_000)
    with pytest.raises(ValueError, match="past the limit"):
        written(gzip.compress(b"a" * 20_000), name="a.txt.gz")
