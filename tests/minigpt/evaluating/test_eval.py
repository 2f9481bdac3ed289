"""`minigpt eval`: its marks, its scores against closed forms, and its input and output."""

import csv
import json
import statistics
from pathlib import Path

import pytest
import transformers

import minigpt
from minigpt import commands
from minigpt.evaluating import evaluation
from minigpt.evaluating.comparing import is_worse
from minigpt.evaluating.marking import compile_extract, mark
from minigpt.evaluating.questions import read_questions
from minigpt.limits import InputError
from tests.conftest import train
from tests.tiny_models import save_llama


def write(*records, name="quiz.jsonl"):
    Path(name).write_text("\n".join(json.dumps(each, ensure_ascii=False) for each in records), encoding="utf-8")
    return name


@pytest.mark.parametrize(
    ("text", "answer", "is_right"),
    [
        ("It is LIMA.", "Lima", True),
        ("climate, Limasol", "Lima", False),
        ("Limasol or Lima", "Lima", True),
        (".12, 120, 312, 12.5, 3.12, -12, 5/12, 12/5, .12 or 12,000", "12", False),
        ("It is...12", "12", True),
        ("It is 12.", "12", True),
        ("Use C++.", "c++", True),
        ("수도는서울입니다", "서울", True),
        ("Lima입니다", "Lima", True),
        ("有12个", "12", True),
        ("istanbul", "İstanbul", True),
        ("IRMAK", "ırmak", True),
        ("PARIS", "Paris", True),
        ("sir", "sır", False),
        ("STRASSE", "Straße", True),
        ("Bogota\u0301", "Bogotá", True),
        ("Bogota\u0301", "Bogota", False),
        ("New\nYork", "New York", True),
        ("भारतीय", "भारत", False),
    ],
)
def test_an_answer_counts_as_a_whole_word_in_any_case(text, answer, is_right):
    assert mark(text, [answer]).is_right == is_right


def test_with_extract_only_the_last_match_counts():
    assert mark("3 and 4 make 7", ["7"], compile_extract(r"\d+")) == ("7", True)
    assert mark("7, no, 17", ["7"], compile_extract(r"\d+")) == ("17", False)
    assert mark("Answer: LIMA", ["Lima"], compile_extract(r"Answer: (\w+)")) == ("LIMA", True)
    assert mark("seven", ["7"], compile_extract(r"\d+")) == (None, False)


@pytest.fixture(scope="module")
def coin(tmp_path_factory):
    """A run that answers `?` with h or t, and its chance of h."""
    folder = tmp_path_factory.mktemp("coin")
    (folder / "coin.yaml").write_text('prompt: "?"\nphrases: {"?h": 6, "?t": 4}', encoding="utf-8")
    train("--language", folder / "coin.yaml", "--run_dir", folder / "run", "--trainer.max_epochs", 1)
    run = minigpt.load(folder / "run")
    return run, run.next_token_probs("?")["h"]


HEADS = {"prompt": "?", "answer": "h"}


def test_the_scores_equal_their_closed_forms(coin):
    run, p = coin
    plain, greedy, best = run.eval([HEADS] * 600, [{}, {"temperature": 0}, {"best_of": 2}], 3, length=1)["samplers"]
    expected = {"accuracy": p, "pass_at_k": 1 - (1 - p) ** 3, "majority": p**3 + 3 * p**2 * (1 - p)}
    for name, value in expected.items():
        assert abs(plain[name] - value) < 3 * plain[f"{name}_se"] < 0.07
    assert abs(best["accuracy"] - (1 - (1 - p) ** 2)) < 3 * best["accuracy_se"]
    assert (plain["tokens"], best["tokens"]) == (3, 6)
    assert (greedy["accuracy"], greedy["versus_best"], plain["versus_best"]) == (1, "best", "worse")


def test_the_errors_are_honest_over_fifty_seeds(coin):
    run, _ = coin
    rows = [run.eval([HEADS] * 20, [{}], 3, length=1, seed=seed)["samplers"][0] for seed in range(50)]
    for name in ("accuracy", "majority"):
        spread = statistics.stdev(row[name] for row in rows)
        assert 0.75 < statistics.fmean(row[f"{name}_se"] for row in rows) / spread < 1.3


def test_settings_share_their_random_numbers_and_questions_do_not(coin):
    rows = coin[0].eval([HEADS] * 4, [{}, {"top_k": 2}], 8, length=1)["samples"]
    texts = ["".join(row["text"] for row in rows[start : start + 8]) for start in range(0, 64, 8)]
    assert texts[::2] == texts[1::2]
    assert len(set(texts)) > 2


def test_few_questions_cannot_tell_settings_apart(coin, minigpt_command):
    assert not is_worse([0] * 5, [1] * 5, settings=2)
    assert is_worse([0] * 10, [1] * 10, settings=2)
    output = minigpt_command("eval", coin[0].path, write(*[HEADS] * 4), "--length", 1, "--temperature", 0, 1)
    assert "cannot be told apart from greedy" in output


def test_a_failed_sample_is_never_right(coin):
    (row,) = coin[0].eval([HEADS], [{"regex": r"h\?h"}], 2, length=1)["samplers"]
    assert (row["accuracy"], row["failed"], row["accuracy_se"]) == (0, 1, None)


@pytest.mark.parametrize(
    "line",
    ["{", "[]", '{"answer": "a"}', '{"prompt": "a"}', '{"prompt": "a", "answers": ["b"]}']
    + [f'{{"prompt": "a", "answer": {answer}}}' for answer in ('""', "true", '[["a"]]', '"a", "system": "b"')],
)
def test_a_bad_line_is_named_before_the_model_is_loaded(line, refusal):
    Path("quiz.jsonl").write_text(f"{json.dumps(HEADS)}\n\n{line}\n", encoding="utf-8")
    assert "quiz.jsonl, line 3" in refusal(commands.main, "eval", "no-such-run", "quiz.jsonl")


def test_a_number_is_an_answer_as_it_was_typed():
    Path("quiz.jsonl").write_bytes('{"prompt": "a", "answer": [12, 2.50]}\r\n'.encode("utf-16"))
    assert read_questions("quiz.jsonl")[0].answers == ("12", "2.50")


def test_the_csv_has_every_sample_and_no_formula(coin, minigpt_command, refusal):
    quiz = write(HEADS, {"prompt": "?", "answer": "=1+1"})
    flags = ["eval", coin[0].path, quiz, "--length", 1, "--samples", 3, "--temperature", 0, 1]
    minigpt_command(*flags, "--csv", "marks.csv", "--plot", "cost.png")
    with open("marks.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["right"] for row in rows[:3]] == ["True"] * 3
    assert [row["answer"] for row in rows] == ["h"] * 6 + ["'=1+1"] * 6
    assert Path("cost.png").read_bytes().startswith(b"\x89PNG")
    assert "not overwritten" in refusal(commands.main, *flags, "--csv", quiz)


def test_prompts_with_no_answers_give_their_samples(coin, minigpt_command):
    output = minigpt_command("eval", coin[0].path, write({"prompt": "?"}), "--length", 3, "--temperature", 0)
    assert "greedy  h?h" in output
    assert "accuracy" not in output


def test_ctrl_c_keeps_the_finished_questions(coin, monkeypatch, capsys):
    def interrupted(writers, count):
        yield from enumerate(writer.write(count) for writer in writers[:5])
        raise KeyboardInterrupt

    monkeypatch.setattr(evaluation, "write_all", interrupted)
    flags = ["--temperature", "0", "1", "--samples", "1", "--length", "1", "--csv", "marks.csv"]
    with pytest.raises(SystemExit, match="130"):
        commands.main(["eval", str(coin[0].path), write(*[HEADS] * 9), *flags])
    assert "last 7 questions were not finished" in capsys.readouterr().out
    assert len(Path("marks.csv").read_text(encoding="utf-8").splitlines()) == 1 + 4


def save_chat_model(template="{% for m in messages %}{{ m.role[0] }}:{{ m.content }} {% endfor %}"):
    folder = save_llama("model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    return folder


def test_a_system_prompt_comes_from_the_line_or_the_flag(minigpt_command):
    folder = save_chat_model()
    quiz = write({"prompt": "a"}, {"prompt": "a", "system": "own"})
    flags = ["--chat", "--temperature", 0, "--length", 9, "--samples", 1, "--json", "--system"]
    rows = minigpt_command("eval", folder, quiz, *flags, "all")["samples"]
    alone = [minigpt_command("sample", folder, "--prompt", "a", *flags, each)["samples"][0] for each in ("all", "own")]
    assert [row["text"] for row in rows] == alone
    run = minigpt.load(folder, chat=True, system="all")
    assert run.tokenizer.decode(run.prepare("a").ids).endswith("s:all u:a ")


def test_a_system_prompt_is_never_dropped_in_silence():
    folder = save_chat_model("{{ messages[-1].content }}")
    with pytest.raises(InputError, match="drops a system prompt"):
        minigpt.load(folder, chat=True, system="Be brief.").generate("a")
    with pytest.raises(InputError, match="--chat"):
        minigpt.load(folder, system="Be brief.")


def test_the_table_says_when_votes_are_ties_and_samples_are_cut_short(coin, minigpt_command):
    output = minigpt_command("eval", coin[0].path, write(HEADS), "--length", 99, "--temperature", 1, "--samples", 3)
    assert "majority says little" in output
    assert "100% of a setting's samples reached --length" in output


def test_a_pasted_short_flag_is_named(coin, refusal):
    flags = ["--engine", "llama.cpp", "--temp", 0.7, "-n", 20]
    assert "-n is not a flag here" in refusal(commands.main, "eval", coin[0].path, write(HEADS), *flags)


@pytest.mark.parametrize("kind", ["abc_run", "subword_run", "list_run"])
def test_questions_that_share_a_batch_get_the_samples_that_they_would_alone(request, kind, monkeypatch):
    run = minigpt.load(request.getfixturevalue(kind))
    prompts = {"abc_run": ["AB", "CA", "ABC" * 5], "subword_run": ["a riv", "the", "by"], "list_run": ["z", "m", "ma"]}
    arguments = ([{"prompt": prompt} for prompt in prompts[kind]], [{}, {"top_k": 3, "presence_penalty": 1}], 3, 80)
    together = run.eval(*arguments)
    monkeypatch.setenv("MINIGPT_PLAIN", "1")
    assert together == run.eval(*arguments)
