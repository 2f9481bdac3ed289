"""Decides what a sample answered, and whether that is right."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from minigpt.limits import InputError

# These scripts put no space between a word and its neighbours, as in 서울입니다.
JOINED_SCRIPTS = ("CJK", "HANGUL", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
# A capital I is the capital of i in English and of ı in Turkish, so it matches both.
SAME_LETTERS = {"i": "[iI]", "ı": "[ıI]", "I": "[iıI]"}
PLAIN_SIGNS = str.maketrans({"’": "'", "−": "-", "İ": "i"})


class Mark(NamedTuple):
    answered: str | None
    """What counts as the sample's answer in a vote. It is None if `extract` found nothing."""
    is_right: bool


def compile_extract(extract: str | None) -> re.Pattern[str] | None:
    try:
        return None if extract is None else re.compile(extract)
    except (re.error, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"--extract is not a regular expression: {error}.") from None


def mark(text: str, answers: Sequence[str], extract: re.Pattern[str] | None = None) -> Mark:
    """A text is right if it has an answer as a whole word. With `extract`, the last match must equal an answer."""
    if extract is None:
        return Mark(text.strip() or None, any(_has_word(fold(text), _pattern(answer)) for answer in answers))
    answered = _last_match(unicodedata.normalize("NFC", text), extract)
    return Mark(answered, answered is not None and any(_pattern(each).fullmatch(fold(answered)) for each in answers))


def vote_key(answered: str) -> str:
    """Returns a spelling that is the same for answers that differ only in letter case or spaces."""
    return fold(answered).replace("I", "i")


def fold(text: str) -> str:
    """Returns the text in lower case but for I, with composed accents, plain signs and single spaces."""
    text = unicodedata.normalize("NFC", text).translate(PLAIN_SIGNS)
    return " ".join("I".join(part.casefold() for part in text.split("I")).split())


def _pattern(answer: str) -> re.Pattern[str]:
    return re.compile("".join(SAME_LETTERS.get(character) or re.escape(character) for character in fold(answer)))


def _last_match(text: str, extract: re.Pattern[str]) -> str | None:
    """If the pattern has groups, the first one that took part in the match is the answer."""
    matches = [next(filter(None, match.groups()), match[0]).strip() for match in extract.finditer(text)]
    return next(filter(None, reversed(matches)), None)


def _has_word(text: str, word: re.Pattern[str]) -> bool:
    match = word.search(text)
    while match:
        if _stands_alone(text[: match.start()], match[0], text[match.end() :]):
            return True
        match = word.search(text, match.start() + 1)
    return False


def _stands_alone(before: str, word: str, after: str) -> bool:
    """`12` is not in `120`, `12.5`, `.12`, `5/12` or `-12`. `C++` needs no space after it, and neither does `서울`."""
    if word[0].isdigit() and re.search(r"(\d[.,/]|(?<![\w).])[-.])$", before[-2:]):
        return False
    if word[-1].isdigit() and re.match(r"[.,/]\d", after):
        return False
    return not _are_one_word(before[-1:], word[0]) and not _are_one_word(word[-1], after[:1])


def _are_one_word(left: str, right: str) -> bool:
    return _is_in_a_spaced_word(left) and _is_in_a_spaced_word(right)


def _is_in_a_spaced_word(character: str) -> bool:
    """Whether it is a letter, an accent or a digit, in a script that puts spaces between words."""
    if not character or unicodedata.category(character)[0] not in "LMN":
        return False
    return not unicodedata.name(character, "").startswith(JOINED_SCRIPTS)
