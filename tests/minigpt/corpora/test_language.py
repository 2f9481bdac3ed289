import itertools
import math
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from minigpt import Language
from minigpt.corpora.language import BUILT_IN
from minigpt.corpora.language_file import Definition, Rule
from minigpt.corpora.stationary import stationary


def written(content, encoding="utf-8"):
    Path("mine.yaml").write_bytes(content.encode(encoding))
    return Language.load("mine.yaml")


@st.composite
def small_rules(draw):
    size = draw(st.integers(1, 3))
    states, emit, weight = st.integers(0, size - 1), st.text("ab", min_size=1, max_size=3), st.floats(0.1, 5)
    ring = [(i, draw(emit), (i + 1) % size, draw(weight)) for i in range(size)]
    others = draw(st.lists(st.tuples(states, emit, states, weight), max_size=3))
    return [Rule(str(a), text, str(b), w) for a, text, b, w in ring + others]


def enumerate_windows(rules, length):
    """The probability of every window, by following every path from every offset inside every rule."""
    names = sorted({rule.state for rule in rules})
    p = [rule.weight / sum(r.weight for r in rules if r.state == rule.state) for rule in rules]
    moves = np.eye(len(names))
    for rule, chance in zip(rules, p, strict=True):
        moves[names.index(rule.state), names.index(rule.to)] += chance
    share = np.linalg.matrix_power(moves / 2, 2**16)[0]
    paths = [
        (rule.emit[offset:], rule.to, share[names.index(rule.state)] * chance)
        for rule, chance in zip(rules, p, strict=True)
        for offset in range(len(rule.emit))
    ]
    total, windows = sum(path[2] for path in paths), defaultdict(float)
    while paths:
        text, state, weight = paths.pop()
        if len(text) >= length:
            windows[text[:length]] += weight / total
        else:
            paths += [(text + r.emit, r.to, weight * q) for r, q in zip(rules, p, strict=True) if r.state == state]
    return windows


@given(small_rules(), st.integers(0, 4))
def test_the_truth_agrees_with_enumeration(rules, length):
    language, windows = Language("random", Definition(rules, None, "")), enumerate_windows(rules, length + 1)
    tokens = language.tokenizer.tokens
    for context in map("".join, itertools.product(tokens, repeat=length)):
        joint = {token: windows[context + token] for token in tokens}
        if total := sum(joint.values()):
            assert language.next_token_probs(context) == pytest.approx({t: p / total for t, p in joint.items()})
        else:
            with pytest.raises(ValueError, match="cannot produce"):
                language.next_token_probs(context)


@given(small_rules())
def test_drawn_windows_and_text_follow_the_language(rules):
    language, random = Language("random", Definition(rules, None, "")), np.random.default_rng(0)
    expected, text = enumerate_windows(rules, 3), language.chain.text(20_000, random)
    sliding = np.lib.stride_tricks.sliding_window_view(text, 3)
    for windows, tolerance in ((language.chain.windows(4000, 3, random), 0.005), (sliding, 0.08)):
        counts = Counter(map(language.tokenizer.decode, windows.tolist()))
        assert counts.keys() <= expected.keys()
        assert max(abs(counts[window] / len(windows) - p) for window, p in expected.items()) < tolerance


def test_a_window_drawn_alone_is_an_exact_sample():
    language = Language.load("mess3")
    drawn = [language.chain.windows(2, 2, np.random.default_rng(seed))[0] for seed in range(3000)]
    counts = Counter(map(language.tokenizer.decode, drawn))
    for window, p in enumerate_windows(language.rules, 2).items():
        assert counts[window] / 3000 == pytest.approx(p, abs=4 * (p / 3000) ** 0.5)


@pytest.mark.parametrize(
    ("name", "entropies"),
    [
        ("even", [0.63651, 0.60594, 0.54931, 0.53402, 0.50570, 0.49806, 0.48390, 0.48008, 0.47300]),
        ("mess3", [1.09861, 0.85772, 0.81336, 0.79812, 0.79474, 0.79378]),
    ],
)
def test_known_entropies(name, entropies):
    language, contexts = Language.load(name), {"": 1.0}
    for expected in entropies:
        steps = [(c + t, w, p) for c, w in contexts.items() for t, p in language.next_token_probs(c).items() if p]
        assert -sum(w * p * math.log(p) for _, w, p in steps) == pytest.approx(expected, abs=6e-6)
        contexts = {c: w * p for c, w, p in steps}


def test_the_truth_stays_exact_after_ten_thousand_tokens():
    assert Language.load("even").next_token_probs("0" + "1" * 10_001) == {"0": 0.0, "1": 1.0}
    lurking = """states:
      a: [{emit: x, to: a, p: 99}, {emit: y, to: b, p: 1}]
      b: [{emit: x, to: b, p: 1}, {emit: z, to: a, p: 9}]"""
    assert written(lurking).next_token_probs("x" * 10_000 + "z") == pytest.approx({"x": 0.99, "y": 0.01, "z": 0})


def test_long_tail_has_narrow_and_wide_contexts():
    language = Language.load("long-tail")
    allowed = {sum(p > 0 for p in language.next_token_probs(token).values()) for token in language.tokenizer.tokens}
    assert (len(language.tokenizer), min(allowed), max(allowed)) == (50, 2, 48)
    assert set(BUILT_IN) == {"abc", "even", "mess3", "golden-mean", "rrxor", "long-tail", "fruit", "capitals"}


@pytest.mark.parametrize("jumps", [(1,), (1, -1), (1, 17, 230, 1001)])
def test_the_stationary_distribution_of_a_large_chain_is_a_fixed_point(jumps):
    size, random = 3000, np.random.default_rng(0)
    edges = [
        (state, (state + jump) % size, p)
        for state in range(size)
        for jump, p in zip((0, *jumps), random.dirichlet([5] * (len(jumps) + 1)), strict=True)
    ]
    share, (source, target, p) = stationary(size, edges), np.array(edges).T
    np.testing.assert_allclose(np.bincount(target.astype(int), share[source.astype(int)] * p), share, rtol=1e-7)


def test_keys_are_text_as_typed():
    language = written("phrases:\n  01: 1\n  no: 1/2\n  on: 5e-1\n")
    assert [(rule.emit, rule.weight) for rule in language.rules] == [("01", 1), ("no", 0.5), ("on", 0.5)]


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (str, "utf-8-sig"),
        (str, "utf-16"),
        (lambda text: "\ufeff" + text, "utf-16-be"),
        (lambda text: text.replace("\n", "\r\n"), "utf-8"),
        (lambda text: "\n" + text.replace("\n", "  \n\n"), "utf-8"),
        (lambda text: unicodedata.normalize("NFD", text), "utf-8"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_language(change, encoding):
    clean = "prompt: çi\nphrases:\n  çiğ: 2\n  한글: 1\n"
    assert written(change(clean), encoding).record() == written(clean).record()


EDGE = "states:\n  a:\n    - {emit: x, to: a, p: 1}\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("phrases:\n  A: 1\n  B: -1", "line 3: .*negative"),
        ("phrases:\n  A: often", "line 2: .*not a number"),
        ("phrases:\n  A: nan", "line 2: .*not a number"),
        ("phrases:\n  A: 0,6", "line 2: .*comma"),
        (EDGE.replace("p: 1", "p: 0,5"), "line 3: .*decimal comma"),
        ("phrases: {A: 0,6, B: 0,4}", "line 1: .*decimal comma"),
        ("phrases:\n  A: 60%", "line 2: .*percent"),
        ("phrases:\n  A: 1\n  A: 2", "line 3: duplicate key 'A'"),
        ("phrase:\n  A: 1", "line 1: unknown key 'phrase'"),
        (EDGE.replace("p:", "prob:"), "line 3: unknown key 'prob'"),
        (EDGE.replace(", p: 1", ""), "line 3: .*lacks `p`"),
        (EDGE.replace("to: a", "to: b"), "line 3: unknown state 'b'"),
        (EDGE + "  b: []", "line 4: .*dead end"),
        (EDGE + "  b: [{emit: y, to: a, p: 1}]", "line 4: state 'b' is unreachable"),
        (EDGE.replace("to: a", "to: b") + "  b: [{emit: y, to: b, p: 1}]", "line 4: state 'a' is unreachable"),
        (EDGE.replace("x", '""'), "line 3: an empty emission"),
        (EDGE + "phrases: {A: 1}", "not both"),
        ("prompt: BB\nphrases: {AB: 1}", "prompt: .*impossible after 'B'"),
        ("phrases:\n\tA: 1", "line 2: not valid YAML"),
        ("", "empty"),
        ("phrases: " + "[" * 100_000, "nesting"),
        ("a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12)), "aliases.*limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_names_the_file_and_the_place(content, message):
    with pytest.raises(ValueError, match=rf"^mine\.yaml: .*{message}"):
        written(content)


def test_a_file_in_a_legacy_encoding_is_refused():
    with pytest.raises(ValueError, match="Save it as UTF-8"):
        written("phrases: {çiğ: 1}", "cp1254")


def test_a_phrase_may_be_longer_than_a_yaml_key():
    assert written(f'phrases:\n  "{"ab" * 600}": 1\n  c: 2').rules[0].emit == "ab" * 600


@given(small_rules(), st.integers(0, 3))
def test_a_texts_probability_agrees_with_enumeration(rules, length):
    language, windows = Language("random", Definition(rules, None, "")), enumerate_windows(rules, length + 1)
    for text in map("".join, itertools.product("ab", repeat=length + 1)):
        assert language.probability(text) == pytest.approx(windows[text])


def test_a_drawn_text_follows_the_prompt():
    language = Language.load("abc")
    counts = Counter(language.sample(4, "AB", seed) for seed in range(1000))
    assert counts.keys() == {"CABC", "CABD", "DABC", "DABD"}
    for text, count in counts.items():
        assert count / 1000 == pytest.approx(language.probability(text, "AB"), abs=0.05)
    assert language.log_probability("CAB" * 5000, "AB") == pytest.approx(5000 * math.log(0.6))


def test_a_language_may_write_windows_line_ends():
    language = written(r'phrases: {"a\r\n": 1}')
    assert language.probability("\r\na\r\n", prompt="a") == 1
