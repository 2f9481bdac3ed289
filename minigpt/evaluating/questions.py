"""Reads questions from a .jsonl file or a list, and refuses a bad one by its place. This file needs no model."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from minigpt import limits
from minigpt.corpora.reading import Reader, parse_lines
from minigpt.limits import InputError

EXAMPLE = '{"prompt": "What is the capital of Peru?", "answer": "Lima"}'


class Question(NamedTuple):
    prompt: str
    answers: tuple[str, ...]
    """The answers that count as right. There are none if the samples are only to be read."""
    system: str | None
    place: str
    """Where it came from, such as `quiz.jsonl, line 3`."""


Questions = str | os.PathLike[str] | Sequence[Mapping[str, Any] | Question]


def read_questions(source: Questions, encoding: str = "utf-8") -> list[Question]:
    records: list[tuple[str, Any]]
    if isinstance(source, str | os.PathLike):
        file = Path(source)
        limits.check("bytes of questions", file.stat().st_size, least=0)
        (text,) = Reader(encoding, flag_prefix="--").texts([file])
        lines = parse_lines(text, file, parse_float=str)  # so that an answer of 2.50 stays as it was typed
        records = [(f"{file}, line {number}", record) for number, record in lines]
    else:
        records = [(f"Question {number}", record) for number, record in enumerate(source, 1)]
    if not records:
        raise InputError(f"There are no questions. Give one per line, as in {EXAMPLE}")
    limits.check("questions", len(records))
    questions = [each if isinstance(each, Question) else _question(each, place) for place, each in records]
    if any(question.answers for question in questions):
        for question in questions:
            if not question.answers:
                raise InputError(f"{question.place}: this has no answer, and others do. Give one to all, or to none.")
    return questions


def _question(record: Any, place: str) -> Question:
    if not isinstance(record, Mapping) or not isinstance(record.get("prompt"), str):
        raise InputError(f'{place}: this has no text under "prompt". Write it as {EXAMPLE}')
    for key in record:
        meant = str(key).strip().lower().removesuffix("s").removesuffix("_prompt")
        if meant in ("answer", "system") and meant not in record:
            raise InputError(f'{place}: the key {key!r} is not read. Name it "{meant}".')
    system = record.get("system")
    if system is not None and not isinstance(system, str):
        raise InputError(f'{place}: "system" must be a text.')

    answers = limits.as_list(record.get("answer"))
    if not all(type(answer) in (str, int, float) and str(answer).strip() for answer in answers):
        raise InputError(f'{place}: "answer" must be a text that is not empty, a number, or a list of those.')
    if re.search("[\ud800-\udfff]", f"{record['prompt']}{system}{''.join(map(str, answers))}"):
        raise InputError(f"{place}: the text holds half a character. Mend or drop the line.")
    return Question(record["prompt"], tuple(str(answer).strip() for answer in answers), system, place)
