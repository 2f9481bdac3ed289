"""The lesson for a class: the language `capitals`, and the notebook's loop and exercises."""

import math
import re
from pathlib import Path

import nbformat
import pytest

import minigpt
from datamodules.language import LanguageDataModule
from minigpt import Sampler
from tests.conftest import train

COMMON = {"France": "Paris", "Ireland": "Dublin", "Iran": "Tehran", "Zambia": "Lusaka"}
RARE = {"Iceland": "Reykjavik", "Iraq": "Baghdad", "Gambia": "Banjul"}
NOTEBOOK = nbformat.read(Path(__file__).parent.parent / "examples/decoding.ipynb", as_version=4)


def chance_of(run, country, city):
    return math.exp(sum(log_prob for _, log_prob in run.log_probs(f"{city}.", f".{country}:")))


@pytest.fixture(scope="module")
def few_facts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capitals") / "run"
    train("--language", "capitals", "--preset", "lesson", "--model.decay", 1, "--run_dir", folder)
    return minigpt.load(folder / "checkpoints/last.ckpt")


def test_each_country_has_one_capital():
    language = minigpt.Language.load("capitals")
    for country, city in (COMMON | RARE).items():
        assert language.probability(f"{city}.", prompt=f".{country}:") == pytest.approx(1)


def test_nearly_every_seeds_small_corpus_has_ireland_and_lacks_iceland():
    language = minigpt.Language.load("capitals")
    corpora = [LanguageDataModule(language, seed=seed, corpus_size=240) for seed in range(200)]
    texts = ["".join(language.tokenizer.tokens[token] for token in corpus.text) for corpus in corpora]
    assert sum("Ireland:Dublin." in text and "Iceland" not in text for text in texts) >= 190


def test_a_small_corpus_teaches_the_common_facts(few_facts):
    assert all(chance_of(few_facts, country, city) > 0.8 for country, city in COMMON.items())


def test_a_small_corpus_makes_the_model_sure_of_a_wrong_capital(few_facts):
    assert chance_of(few_facts, "Iceland", "Dublin") > 0.8


@pytest.mark.parametrize("temperature", [0, 0.5, 1, 2, 5, 100])
def test_no_temperature_mends_the_wrong_capital(few_facts, temperature):
    answer, sampler = "Reykjavik", Sampler(temperature=temperature)
    steps = [few_facts.next_token_probs(f".Iceland:{answer[:i]}", sampler)[letter] for i, letter in enumerate(answer)]
    assert math.prod(steps) < 1e-9


def cells(tag):
    return [cell.source for cell in NOTEBOOK.cells if tag in cell.metadata.get("tags", ())]


@pytest.fixture
def printed_by(abc_run, capsys):
    """Runs code after the notebook's checks, and returns what it printed."""

    def run(code):
        names = {"minigpt": minigpt, "Sampler": Sampler, "run": minigpt.load(abc_run)}
        capsys.readouterr()
        exec(f"{cells('checks')[0]}\n{code}", names)
        return capsys.readouterr().out

    return run


def test_the_notebooks_own_loop_writes_what_generate_does(printed_by):
    by_hand, generated = printed_by(cells("own-loop")[0]).splitlines()
    assert by_hand == generated


@pytest.mark.parametrize("number", range(5))
def test_an_exercise_starts_unsolved_and_its_solution_is_correct(printed_by, number):
    exercise = cells("exercise")[number]
    solution = re.search(r"```python\n(.*?)```", cells("solution")[number], re.S)[1]
    assert printed_by(exercise).startswith("Not solved yet.")
    assert printed_by(solution + exercise.splitlines()[-1]) == "Correct!\n"


@pytest.mark.parametrize(
    ("number", "answer", "hint"),
    [
        (0, "0.1", "higher"),
        (0, "0.8", "lower"),
        (0, "3", "under 1"),
        (0, "-1", "temperature"),
        (0, "'cold'", "temperature"),
        (1, "(logits * temperature).softmax(-1)", "Divide the logits"),
        (1, "logits.soft_max()", "AttributeError"),
        (1, "'softmax'", "gave 'softmax'"),
        (2, "probs * (probs.cumsum(-1) <= p)", "crosses p"),
        (3, "probs.argmax()", "under 0.6"),
        (4, "scores.softmax(-1).tril()", "before the softmax"),
    ],
)
def test_a_check_says_what_is_wrong_with_an_answer(printed_by, number, answer, hint):
    message = printed_by(cells("exercise")[number].replace("...", answer))
    assert message.startswith("Not yet.")
    assert hint in message
