"""A run learns exactly the text that the user meant, and says what it read."""

import gzip
import json
import random
import shlex
import statistics
import tarfile
from pathlib import Path

import pytest

import minigpt
import train as train_command
from minigpt import commands
from minigpt.corpora.text import Text
from tests.conftest import SHORT, SMALL_MODEL, made_up_text, train

WORDS = sorted(
    {a + b + c for a in ("ba", "ke", "mi", "so", "tu", "zi") for b in "dlnrstv" for c in ("a", "en", "or", "um")}
)
TINY = [*SHORT, *SMALL_MODEL, "--trainer.max_epochs", 1]


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content, encoding="utf-8", newline="")
    return name


def jsonl(texts, field="text"):
    return "".join(json.dumps({field: text}) + "\n" for text in texts)


def sides(text):
    return [text.tokenizer.decode(part) for part in (text.train, text.held_out)]


def lines(count, words, seed=0):
    chooser = random.Random(seed)
    return [" ".join(chooser.choices(WORDS, k=words)) for _ in range(count)]


def stanzas(count, words):
    return ["\n".join(lines(3, words, seed)) for seed in range(count)]


def shuffled(items):
    return random.Random(0).sample(items, len(items))


@pytest.mark.parametrize("first_folder", [[], ["--run_dir", "."], ["--run_dir", "deep/er"]], ids=str)
def test_runs_and_exports_inside_the_text_folder_are_not_read(first_folder, minigpt_command):
    write("story.txt", made_up_text(3000))
    alone = Text("story.txt").sha256
    train("--text", ".", *TINY, *(first_folder or ["--run_dir", "runs/first"]))
    first = first_folder[1] if first_folder else "runs/first"
    minigpt_command("export", first, "exported")
    write("exported/README.md", "How to run it. " * 20)
    assert Text(".").sha256 == alone
    train("--resume", first, "--trainer.max_epochs", 2)
    assert minigpt.load(Path(first, "checkpoints/last.ckpt")).step == 20


def test_a_file_of_the_users_may_be_named_as_a_runs_is():
    write("data/samples.jsonl", jsonl(stanzas(30, 4)))
    assert WORDS[0] in sides(Text("data"))[0]


@pytest.mark.parametrize(
    ("text", "validation"),
    [("split", "split/held/val.txt"), ("split", "split/held"), ("split/train.txt", "split"), ("./split/", "copy.txt")],
)
def test_held_out_text_is_never_trained_on(text, validation):
    book, held_out = made_up_text(3000), made_up_text(900, seed=1).upper()
    write("split/train.txt", book)
    write("split/held/val.txt", held_out)
    write("copy.txt", held_out.replace("\n", "\r\n"))
    assert sides(Text(text, validation=validation)) == [book, held_out]


def test_a_held_out_file_that_was_cut_from_the_text_is_taken_out_of_it():
    book = made_up_text(3000)
    text = Text(write("book.txt", book), validation=write("end.txt", book[-500:]))
    assert book[-400:] not in sides(text)[0]
    with pytest.raises(ValueError, match="nothing is left"):
        Text("book.txt", validation="book.txt")


def test_held_out_items_are_taken_out_of_a_list():
    text = Text(write("all.txt", "\n".join(WORDS)), validation=write("some.txt", "\n".join(WORDS[:20])))
    assert [sorted(side.split()) for side in sides(text)] == [WORDS[20:], WORDS[:20]]


@pytest.mark.parametrize(
    ("name", "items", "end"),
    [("thrice.txt", WORDS, "\n"), ("thrice.jsonl", stanzas(60, 3), "\0")],
    ids=["list", "jsonl"],
)
def test_equal_items_stay_on_one_side_and_keep_their_weight(name, items, end):
    content = jsonl(items * 3) if name.endswith("jsonl") else "\n".join(items * 3)
    training, held_out = (side.strip(end).split(end) for side in sides(Text(write(name, content))))
    assert not set(training) & set(held_out)
    assert sorted(training + held_out) == sorted(items * 3)
    assert len(set(held_out)) == len(items) // 10


def test_a_common_item_is_never_the_one_held_out():
    for common in WORDS[:30]:
        assert common in sides(Text(write("votes.txt", "\n".join(WORDS[:60] + [common] * 60))))[0].split()


def test_the_output_says_what_was_read_and_skipped(capsys):
    write("mixed/README.md", made_up_text(3000)[:2500])
    write("mixed/chapter.rst", made_up_text(9000))
    train("--text", "mixed", *TINY)
    output = capsys.readouterr().out
    assert "Read 1 file, 2,500 characters, as prose. --data.lines true" in output
    assert "Skipped 1 file: chapter.rst" in output


LISTS = {
    "companies": "".join(f"{word.title()} Ltd.\n" for word in WORDS),
    "companies in no order": "".join(f"{word.title()} & Sons, Inc.\n" for word in shuffled(WORDS)),
    "a note above": "# " + "a long note above the list, " * 9 + "\n" + "\n".join(WORDS),
    "a note below, and no order": "\n".join(shuffled(WORDS)) + "\n\n" + "These came from an old book. " * 12,
    "in groups by letter": "\n\n".join("\n".join(WORDS[i : i + 4]) for i in range(0, len(WORDS), 4)),
    "sorted sayings": "\n".join(sorted(f"{line}." for line in lines(200, 7))),
    "sorted backwards": "\n".join(f"{word}!" for word in reversed(WORDS)),
    "full names": "\n".join(line.title() for line in lines(200, 2)),
    "titles": "\n".join(line.title() for line in lines(200, 4)),
    "Korean names": "\n".join(shuffled([a + b + c for a in "김이박최" for b in "민서지하" for c in "준윤우은"])),
}
PROSE = {
    "lyrics": "\n\n".join(stanzas(100, 2)),
    "lyrics with no stanzas": "\n".join(lines(300, 4)),
    "verse in capitals": "\n".join(lines(300, 4)).upper(),
    "a glossary, then a book": "\n".join(WORDS * 200) + "\n\n" + made_up_text(300_000),
    "a book, then an index": made_up_text(100_000) + "\n".join(WORDS * 100),
    "numbered verses": "\n".join(f"{i:04} {line}." for i, line in enumerate(lines(200, 8))),
    "subtitles": "".join(f"{i}\n00:{i},000 --> 00:{i},900\n{line}\n\n" for i, line in enumerate(lines(200, 40))),
    "a play": "".join(f"A\n{line}.\n" for line in lines(200, 9)),
    "short speeches": "\n".join(f"{word} {random.Random(word).choice(WORDS)}?" for word in shuffled(WORDS)),
}


@pytest.mark.parametrize("name", [*LISTS, *PROSE])
def test_a_file_is_judged_by_all_of_it(name):
    assert Text(write("a.txt", (LISTS | PROSE)[name]), vocabulary="characters").is_list == (name in LISTS)


@pytest.mark.parametrize("name", ["haiku.jsonl", "haiku.jsonlines", "haiku.NDJSON"])
def test_records_are_kept_whole(name):
    poems = stanzas(100, 2)
    training, held_out = sides(Text(write(name, jsonl(poems))))
    assert sorted((training + held_out[1:]).strip("\0").split("\0")) == sorted(poems)


def test_a_sample_of_a_records_run_is_one_whole_record(capsys):
    poems = [f"Oh {a}\nthe {b}\nis here" for a in WORDS[::12] for b in WORDS[::11]]
    write("haiku.jsonl", jsonl(poems))
    train("--text", "haiku.jsonl", "--preset", "quick", "--data.steps_per_epoch", 80, "--model.width", 48)
    assert "as 224 records" in capsys.readouterr().out
    samples = minigpt.load("runs/haiku").generate("", samples=100)
    whole = [text.startswith("Oh ") and text.endswith("\nis here") and text.count("\n") == 2 for text in samples]
    assert statistics.fmean(whole) > 0.9


def test_the_end_of_a_record_longer_than_the_context_is_trained_on():
    from datamodules import TextDataModule

    data = TextDataModule(write("long.jsonl", jsonl(f"{line} THE END" for line in lines(50, 30))), context=16)
    assert any("END" in data.tokenizer.decode(row) for step in range(10) for row in data.batch(step))


@pytest.mark.parametrize("line_end", [".\n", "\n\n"])
def test_an_empty_prompt_starts_a_line_when_line_ends_were_merged(line_end):
    write("speeches.txt", "".join(f"Q {line}{line_end}" for line in lines(600, 6)))
    flags = ["--data.vocabulary", 200, "--data.steps_per_epoch", 50, "--model.width", 48, "--length", 4]
    train("--text", "speeches.txt", "--preset", "quick", *flags)
    samples = minigpt.load("runs/speeches").generate("", 4, samples=100)
    assert statistics.fmean(text.startswith("Q ") for text in samples) > 0.9


def test_a_list_that_starts_from_a_subword_run_writes_one_item_per_sample(subword_run):
    write("firms.txt", "".join(f"{word} Ltd.\n" for word in WORDS))
    flags = ["--init_from", subword_run, "--data.lines", "true", "--model.lr", 0, "--trainer.max_steps", 1]
    train("--text", "firms.txt", *flags, "--samples", 1)
    run, base = minigpt.load("runs/firms"), minigpt.load(subword_run)
    assert not any("\n" in text for text in run.generate("the", samples=100))
    ours, theirs = run.logits("the old"), base.logits("\nthe old")
    for token in (" river", "\n", "a"):
        assert ours[run.tokenizer.ids[token]].item() == pytest.approx(
            theirs[base.tokenizer.ids[token]].item(), abs=1e-4
        )


def advised_flag(message, flag):
    """The flag and the value that follows it in a message."""
    return [word.rstrip(".,") for word in shlex.split(message[message.index(flag) :])[:2]]


def test_the_field_that_is_advised_holds_the_text(refusal):
    rows = [{"id": f"row-{i}", "url": f"https://example.org/{i}", "body": line} for i, line in enumerate(lines(99, 9))]
    write("posts.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    assert advised_flag(refusal(train_command.main, "--text", "posts.jsonl"), "--data.field") == [
        "--data.field",
        "body",
    ]


@pytest.mark.parametrize(
    "rows",
    [
        [{"id": str(i), "messages": [{"role": "user", "content": word}]} for i, word in enumerate(WORDS)],
        [{"text": "the first"}, {"body": "the second"}],
    ],
    ids=["chat", "two keys"],
)
def test_no_field_is_advised_where_none_would_work(rows, refusal):
    write("chat.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    assert "--data.field" not in refusal(train_command.main, "--text", "chat.jsonl")


@pytest.mark.parametrize("flag", ["--encoding", "--field"])
def test_score_advises_flags_that_it_takes(flag, text_run, refusal, minigpt_command):
    Path("a.txt").write_bytes("ağaç çiçek".encode("cp1254"))
    file = "a.txt" if flag == "--encoding" else write("a.jsonl", jsonl(["ağaç çiçek"], "body"))
    advice = advised_flag(refusal(commands.main, "score", text_run, "--text", file), flag)
    assert minigpt_command("score", text_run, "--text", file, *advice, "--json")["loss"] > 0


@pytest.mark.parametrize(
    ("flags", "wanted", "unwanted"),
    [
        (["--text", "book.txt", "--init_from", "hf:distilbert/distilgpt2"], "is a pretrained model", "OWNER"),
        (["--text", "book.txt", "--init_from", "nowhere"], "no checkpoint", "hf:"),
        (["--language", "book.txt"], "--text", "tabs"),
        (["--language", "."], "--text", "tabs"),
        (["--text", "fruit"], "--language fruit", "tabs"),
        (["--text", "book.tar.gz"], "Unpack it", "UTF-16"),
        (["--text", "book.tgz"], "Unpack it", "UTF-16"),
        (["--text", "photo.png"], "not text", "encoding"),
        (["--text", "book.txt", "--data.validation", "nowhere.txt"], "nowhere.txt", "--text"),
        (["--text", "book.txt", "--text", "other.txt"], "twice", "tabs"),
        (["--prompt", "A", "--prompt", "B"], "twice", "tabs"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_advice_fits_the_mistake(flags, wanted, unwanted, refusal):
    write("book.txt", "ACT I: a room\n\nKING: Well: no.\n" * 99)
    for name in ("book.tar.gz", "book.tgz"):
        with tarfile.open(name, "w:gz") as archive:
            archive.add("book.txt")
    Path("photo.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0" + gzip.compress(b"pixels"))
    message = refusal(train_command.main, *flags)
    assert wanted in message
    assert unwanted not in message


def test_a_folder_named_as_the_language_is_not_taken_for_its_text(abc_run, minigpt_command):
    Path("abc").mkdir()
    minigpt_command("score", abc_run, "--texts", 4, "--csv", "abc/t.csv")
    assert Path("abc/t.csv").read_text().startswith("label,")


def test_passages_of_a_held_out_file_are_taken_out_of_the_text():
    book = lines(300, 6)
    write("parts.txt", "\n".join(["Chapter 2", "", *book[40:60], "Chapter 9", *book[200:220]]))
    text = Text(write("book.txt", "\n".join(book)), validation="parts.txt")
    assert sides(text)[0].split("\n") == book[:40] + book[60:200] + book[220:]


def test_a_book_beside_its_chapters_does_not_teach_their_held_out_ends():
    chapters = ["\n".join(lines(100, 6, seed)) + "\n" for seed in range(4)]
    for name, content in {"all": "".join(chapters), **dict(enumerate(chapters))}.items():
        write(f"book/{name}.txt", content)
    training, held_out = (set(side.split("\n")) for side in sides(Text("book")))
    assert training & held_out <= {""}


def test_a_text_that_only_repeats_itself_is_kept_and_said_to():
    text = Text(write("toy.txt", "the cat sat on the mat.\n" * 200))
    assert len(text.train) == 4320
    assert "repeats itself" in text.describe()[1]
