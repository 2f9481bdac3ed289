"""Masks, searches and their scores, against an enumeration of every text of a small language."""

import json
import math
import re
import statistics
from collections import Counter
from pathlib import Path

import pytest

from minigpt import Language, Sampler
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sample import Length
from minigpt.scores.steered import steered_scores
from minigpt.searches.writing import Writer

WORDS = {"aab": 0.05, "aba": 0.2, "abb": 0.08, "b": 0.11, "baaaab": 0.14, "bab": 0.03, "cab": 0.27, "cbb": 0.12}
PATTERN = "aab|abb|b|bab|cbb"
MATCHES = PATTERN.split("|")
STAGES = [{}, {"temperature": 0.5}, {"frequency_penalty": 1}, {"mirostat_tau": 1.1, "mirostat_eta": 0.9}]


@pytest.fixture
def language():
    Path("words.yaml").write_text(json.dumps({"prompt": ".", "phrases": {f"{w}.": p for w, p in WORDS.items()}}))
    return Language.load("words.yaml")


def writer(language, seed=0, length=None, **setting):
    prompt = Prompt(language.tokenizer.encode("."), language.tokenizer)
    return Writer(language, prompt, Sampler(**setting), length or Length(12, stops=["."]), seed)


def normalised(weights):
    return {key: weight / sum(weights.values()) for key, weight in weights.items() if weight}


def enumerated(allowed=WORDS, temperature=1, frequency_penalty=0, mirostat_tau=0, mirostat_eta=0):
    """Returns each word's probability, when a mask keeps the letters that lead to an allowed word."""

    def words_after(text, mu):
        if text.endswith("."):
            return {text[:-1]: 1.0}
        weights = {}
        for letter in "abc.":
            if any(f"{word}.".startswith(text + letter) for word in allowed):
                mass = sum(p for word, p in WORDS.items() if f"{word}.".startswith(text + letter))
                weights[letter] = (mass * math.exp(-frequency_penalty * f".{text}".count(letter))) ** (1 / temperature)
        probs = normalised(weights)
        if mirostat_tau:
            probs = normalised({c: p for c, p in probs.items() if -math.log2(p) <= mu or p == max(probs.values())})
        return {
            word: p * rest
            for letter, p in probs.items()
            for word, rest in words_after(text + letter, mu + mirostat_eta * (math.log2(p) + mirostat_tau)).items()
        }

    return words_after("", 2 * mirostat_tau)


def assert_shares(writer, expected, count, bias=0.0):
    counts = Counter(sample.text for sample in writer.write(count))
    assert counts.keys() <= expected.keys()
    for word, p in expected.items():
        noise = 3.5 * math.sqrt(p * (1 - p) / count) + 1 / count  # a rare word's count is not normal
        assert counts[word] / count == pytest.approx(p, abs=noise + bias), word


def rank(word, length_penalty):
    return math.log(WORDS[word]) / len(f"{word}.") ** length_penalty


@pytest.mark.parametrize("stages", STAGES, ids=str)
def test_a_mask_shares_out_each_steps_probability_among_the_allowed_tokens(language, stages):
    assert_shares(writer(language, regex=PATTERN, **stages), enumerated(MATCHES, **stages), 1500)


@pytest.mark.parametrize("stages", STAGES, ids=str)
def test_particles_approach_the_setting_conditioned_on_the_pattern(language, stages):
    expected = normalised({word: q for word, q in enumerated(**stages).items() if word in MATCHES})
    assert_shares(writer(language, regex=PATTERN, particles=32, **stages), expected, 400, bias=0.01)


def test_particles_approach_the_truth_conditioned_on_a_ban(language):
    expected = normalised({word: p for word, p in WORDS.items() if "ab" not in word})
    assert_shares(writer(language, ban=["ab"], particles=32), expected, 400, bias=0.01)


@pytest.mark.parametrize(("power", "stages"), [(0.5, {}), (4, {}), *((2, stages) for stages in STAGES)], ids=str)
def test_power_raises_each_whole_texts_probability(language, power, stages):
    expected = normalised({word: q**power for word, q in enumerated(**stages).items()})
    assert_shares(writer(language, power=power, particles=32, **stages), expected, 400, bias=0.01)


@pytest.mark.parametrize(("length_penalty", "stages"), [(1, {}), (-1, {}), *((0, each) for each in STAGES)], ids=str)
def test_best_of_keeps_the_sample_that_the_model_ranks_highest(language, length_penalty, stages):
    probs, expected, below = enumerated(**stages), {}, 0
    for word in sorted(probs, key=lambda word: rank(word, length_penalty)):
        expected[word] = (below + probs[word]) ** 3 - below**3
        below += probs[word]
    assert_shares(writer(language, best_of=3, length_penalty=length_penalty, **stages), expected, 800)


@pytest.mark.parametrize("length_penalty", [-1, 0, 1, 2])
def test_enough_beams_find_the_text_that_ranks_highest(language, length_penalty):
    (sample,) = writer(language, num_beams=8, length_penalty=length_penalty).write(1)
    assert sample.text == max(WORDS, key=lambda word: rank(word, length_penalty))


@pytest.mark.parametrize("search", [{"best_of": 3}, {"power": 2, "particles": 8}], ids=str)
def test_a_searched_sample_does_not_depend_on_how_many_are_written(language, search):
    few, many = (writer(language, **search).write(count) for count in (5, 20))
    assert [(each.text, each.cost) for each in few] == [(each.text, each.cost) for each in many[:5]]


def test_conditioned_scores_miss_their_closed_forms_by_about_their_errors(language):
    # Each match has three letters, and the language goes on after it, so a text's probability is that of its start.
    matches = ["aab", "abb", "bab", "cbb"]
    truth, masked = normalised({word: WORDS[word] for word in matches}), enumerated(matches, temperature=0.5)
    exact = {
        "text_tv": sum(abs(truth[word] - masked[word]) for word in matches) / 2,
        "surprise": -sum(masked[word] * math.log(truth[word]) for word in matches) / 3,
        "diversity": -sum(q * math.log(q) for q in masked.values()) / 3,
    }
    setting = {"regex": "|".join(matches), "temperature": 0.5, "length": Length(tokens=3)}
    runs = [steered_scores(writer(language, seed, **setting), language, 150) for seed in range(48)]
    assert {(run["valid"], run["covered"]) for run in runs} == {(1, 1)}
    for name, value in exact.items():
        estimates, error = [run[name] for run in runs], statistics.fmean(run[f"{name}_se"] for run in runs)
        assert statistics.fmean(estimates) == pytest.approx(value, abs=3 * error / math.sqrt(len(runs))), name
        assert statistics.stdev(estimates) == pytest.approx(error, rel=0.3), name


def test_greedy_covers_one_match_of_the_conditioned_truth(language):
    setting = {"regex": "aab|abb|cbb", "temperature": 0, "length": Length(tokens=3)}
    scores = steered_scores(writer(language, **setting), language, 1000)
    share = WORDS["cbb"] / (WORDS["aab"] + WORDS["abb"] + WORDS["cbb"])
    assert scores["covered"] == pytest.approx(share, abs=3 * scores["covered_se"])
    assert scores["text_tv"] == pytest.approx(1 - share, abs=3 * scores["text_tv_se"])


def test_a_search_is_scored_by_its_samples_and_its_cost(language):
    scores = steered_scores(writer(language, best_of=2, length=Length(tokens=1)), language, 1000)
    firsts = {"b": 0.28, "a": 0.33, "c": 0.39}
    best = {"b": 0.28**2, "a": 0.61**2 - 0.28**2, "c": 1 - 0.61**2}
    surprise = -sum(best[letter] * math.log(p) for letter, p in firsts.items())
    assert scores["surprise"] == pytest.approx(surprise, abs=3 * scores["surprise_se"])
    assert (scores["valid"], scores["tokens"], scores["diversity"], scores["text_tv"]) == (1, 2, None, None)


def test_a_match_that_the_model_cannot_finish_is_a_failed_dead_end(language):
    samples = writer(language, regex="acc|cab").write(40)
    assert {(each.text, each.ending, each.failed) for each in samples} == {
        ("a", "dead end", True),
        ("cab", "match", False),
    }


@pytest.mark.parametrize("search", [{"best_of": 16}, {"particles": 16}, {"num_beams": 2}], ids=str)
def test_a_search_prefers_any_match_to_a_failure(language, search):
    for sample in writer(language, regex="acc|bab", **search).write(10):
        assert re.fullmatch("bab", sample.text)
        assert not sample.failed
