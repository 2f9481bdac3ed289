"""The figures that the lesson quotes are those that its commands print.

A model that learned a tiny corpus by heart differs in its details from machine to machine. test_capitals.py and
test_docs.py check what the lesson claims of those.
"""

import re
import shlex
from pathlib import Path

import pytest

from tests.conftest import train

LESSON = (Path(__file__).parent.parent / "docs/decoding.md").read_text(encoding="utf-8")
NUMBER = r"(?<![\w.])-?\d+(?:\.\d+)?(?:e-\d+)?"
LOGIT = r"(?<![\d.])-?\d+\.\d\d(?= +[01](?:\.\d{4})? )"  # only the gaps between a model's logits are fixed


def section(heading):
    return LESSON.partition(f"## {heading}")[2].partition("\n## ")[0]


def commands_in(text):
    return [shlex.split(line)[1:] for line in re.findall(r"^minigpt(?:-train)? .*", text, re.M)]


def table_in(text):
    """Returns the first number in each cell of a Markdown table."""
    rows = [line.split("|")[1:-1] for line in re.findall(r"^\| \d.*", text, re.M)]
    return [[float(re.search(NUMBER, cell)[0]) for cell in row] for row in rows]


def words_and_numbers(line):
    line = re.sub(LOGIT, "", line)
    return re.sub(NUMBER, "#", line).split(), [float(number) for number in re.findall(NUMBER, line)]


def assert_output_is_quoted(text, minigpt_command):
    pairs = re.findall(
        r"^minigpt ([^\n]*)\n```\n(?:[^`\n]*\n|[^\n]*`[^`\n]+`[^\n]*\n)*?```text\n(.*?)```", text, re.M | re.S
    )
    assert len(pairs) == text.count("```text") > 0
    for command, quoted in pairs:
        printed = [words_and_numbers(line) for line in minigpt_command(*shlex.split(command)).splitlines()]
        for line in quoted.splitlines():
            words, numbers = words_and_numbers(line)
            if numbers and not line.startswith("others"):  # that row is there only if a stray text came up
                assert (words, pytest.approx(numbers, abs=0.02, rel=0.02)) in printed, f"{command}: {line}"


def test_the_first_table(minigpt_command):
    assert_output_is_quoted(section("The loop has four steps"), minigpt_command)


def test_the_tables_on_fruit(minigpt_command):
    beams, masks, cooling = map(section, ("The likeliest letter", "A mask changes", "Cooling a token"))
    train(*commands_in(beams)[0])
    assert_output_is_quoted(beams + masks + cooling, minigpt_command)

    result = minigpt_command(*commands_in(masks)[-1], "--json")
    shares = [row["shares"][result["texts"].index("melon")] for row in result["samplers"]]
    assert shares == pytest.approx([row[1] for row in table_in(masks)], abs=0.035)  # three standard errors


def test_the_tables_on_long_tail(minigpt_command):
    text = section("Choosing a temperature")
    training, scoring = commands_in(text)
    train(*training)
    for row, (_, *quoted) in zip(minigpt_command(*scoring, "--json")["samplers"], table_in(text), strict=True):
        assert [row["valid"], row["text_tv"], row["diversity"]] == pytest.approx(quoted, abs=0.06)

    filters = section("Top-k keeps")
    kept = [
        [row["cut"].count(False) for row in minigpt_command(*command, "--json")["samplers"]]
        for command in commands_in(filters)
    ]
    quoted = [list(map(int, re.findall(r"\| (\d+) tokens", line))) for line in re.findall(r"^\| `.*", filters, re.M)]
    assert kept == [pytest.approx(row, abs=1) for row in quoted]
