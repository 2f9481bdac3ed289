"""Asks every question under every setting, and marks the samples. docs/eval.md describes the result."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from minigpt.decoding.sample import Sample
from minigpt.evaluating.comparing import OF_ANSWERS, is_worse, mean_over_questions, of_one_question
from minigpt.evaluating.marking import Mark, mark
from minigpt.evaluating.questions import Question
from minigpt.scores.moments import undefined
from minigpt.searches.writing import Writer, write_all
from minigpt.support.streams import Purpose, stream


def seed_of(question: int, seed: int) -> int:
    """Settings share a question's random numbers. Questions do not, or one unlucky draw would hit them all."""
    return int(stream(Purpose.QUESTIONS, seed, question).integers(2**62))


@dataclass(frozen=True)
class Answered:
    """One question's samples under one setting, with their marks."""

    samples: list[Sample]
    marks: list[Mark]


def evaluate(
    questions: Sequence[Question],
    writers: Sequence[Sequence[Writer]],
    k: int,
    extract: re.Pattern[str] | None,
    progress: Callable[[float], None],
) -> dict[str, Any]:
    """`writers` has a row per question and a column per setting. Ctrl-C keeps the questions that are finished."""
    labels = [writer.sampler.label for writer in writers[0]]
    all_writers = [writer for row in writers for writer in row]
    finished: list[dict[int, Answered]] = [{} for _ in questions]
    try:
        for place, samples in write_all(all_writers, k):
            question, setting = divmod(place, len(labels))
            answers = questions[question].answers
            marks = [Mark(None, False) if each.failed else mark(each.text, answers, extract) for each in samples]
            finished[question][setting] = Answered(samples, marks)
            progress(1 / len(all_writers))
    except KeyboardInterrupt:
        # Long answers finish last. So only the questions before the first unfinished one are a fair sample.
        finished = finished[: next((i for i, each in enumerate(finished) if len(each) < len(labels)), None)]
        if not finished:
            raise
    has_answers = bool(questions[0].answers)
    return {
        "questions": len(finished),
        "unfinished": len(questions) - len(finished),
        "k": k,
        "samplers": _compared(labels, [[each[i] for each in finished] for i in range(len(labels))], has_answers),
        "samples": [
            row
            for number, (question, by_setting) in enumerate(zip(questions, finished, strict=False), 1)
            for setting, label in enumerate(labels)
            for row in _rows(number, question, label, by_setting[setting])
        ],
    }


def _compared(labels: list[str], by_setting: list[list[Answered]], has_answers: bool) -> list[dict[str, Any]]:
    scores = [[of_one_question(each.marks) for each in answered] for answered in by_setting]
    accuracies = [[each["accuracy"] for each in own] for own in scores]
    best = max(accuracies, key=sum)
    rows = []
    for label, answered, own, accuracy in zip(labels, by_setting, scores, accuracies, strict=True):
        row: dict[str, Any] = {"label": label, **undefined(OF_ANSWERS), "versus_best": None}
        if has_answers:
            for name in OF_ANSWERS:
                row |= mean_over_questions(name, [each[name] for each in own])
            verdict = "worse" if is_worse(accuracy, best, len(labels)) else "cannot tell"
            row["versus_best"] = "best" if accuracy is best else verdict
        row |= mean_over_questions("tokens", [sum(sample.cost for sample in each.samples) for each in answered])
        row["no_two_agree"] = sum(each["no_two_agree"] for each in own) / len(own)
        samples = [sample for each in answered for sample in each.samples]
        row["cut_short"] = sum(sample.ending == "length" for sample in samples) / len(samples)
        row["failed"] = sum(sample.failed for sample in samples) / len(samples)
        rows.append(row)
    return rows


def _rows(number: int, question: Question, label: str, answered: Answered) -> list[dict[str, Any]]:
    return [
        {
            "question": number,
            "prompt": question.prompt,
            "answer": list(question.answers),
            "sampler": label,
            "sample": sample.number + 1,
            "text": sample.text,
            "answered": its_mark.answered,
            "right": its_mark.is_right if question.answers else None,
            "ending": sample.ending,
            "failed": sample.failed,
            "tokens": sample.cost,
        }
        for sample, its_mark in zip(answered.samples, answered.marks, strict=True)
    ]
