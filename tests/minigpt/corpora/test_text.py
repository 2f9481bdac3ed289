import math
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from minigpt import limits
from minigpt.corpora.text import Text
from minigpt.scores.baseline import trigram_loss
from tests.conftest import made_up_text, needs_links

CLEAN = made_up_text(2000)


def written(content, encoding="utf-8", *arguments):
    Path("mine.txt").write_bytes(content.encode(encoding))
    return Text("mine.txt", *arguments)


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
    assert text.tokenizer.decode(text.tokens) == CLEAN
    assert text.sha256 == written(CLEAN).sha256
    assert len(text.train) == int(0.9 * len(CLEAN))


@pytest.mark.parametrize(
    ("words", "codec", "label"), [("ığdır şehri ", "cp1254", "cp1254"), ("똠방 각하 ", "cp949", "windows-949")]
)
def test_a_legacy_encoding_is_never_guessed(words, codec, label):
    with pytest.raises(ValueError, match=r"--data\.encoding"):
        written(words * 20, codec)
    text = written(words * 20, codec, label)
    assert text.tokenizer.decode(text.tokens) == words * 20


def test_a_folder_is_its_text_files_in_order():
    Path("books/.git").mkdir(parents=True)
    for name, content in {"b.md": "second part", "a.TXT": "first part", "c.png": "\0", ".git/d.txt": "hidden"}.items():
        Path("books", name).write_text(content)
    text = Text("books")
    assert text.tokenizer.decode(text.tokens) == "first part\nsecond part"


@needs_links
def test_a_linked_folder_is_read_once():
    for name in ("books", "shelf"):
        Path(name).mkdir()
        Path(name, "a.txt").write_text(f"the text in {name}")
    for link, target in {"books/more": "shelf", "books/twice": "shelf", "shelf/loop": "books"}.items():
        Path(link).symlink_to(Path(target).absolute())
    text = Text("books")
    assert text.tokenizer.decode(text.tokens) == "the text in books\nthe text in shelf"


def test_tokens_take_at_most_two_bytes():
    wide = "".join(map(chr, range(0x20000, 0x20000 + 300)))
    assert (written(CLEAN).tokens.itemsize, written(wide).tokens.itemsize) == (1, 2)
    assert written(wide).tokens.tolist() == list(range(300))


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
