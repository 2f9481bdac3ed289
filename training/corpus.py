"""The corpus that a config names: a new one, or the one that a run trained on."""

import os
from pathlib import Path
from typing import Any

from minigpt.corpora.language import BUILT_IN, Language
from minigpt.corpora.listing import RECORDS, kind_of
from minigpt.corpora.text import Text
from minigpt.limits import InputError
from minigpt.runs.checkpoint import text_of
from minigpt.runs.trained import TrainedRun
from training.recipes import Flat

READING = {
    "encoding": "utf-8",
    "vocabulary": "auto",
    "lines": "auto",
    "records": True,
    "field": "text",
    "validation": None,
}


def source_of(given: Flat, stored: Flat) -> Flat:
    """The language or the text, as a name or a whole path, so that the config works from any folder."""
    if given.get("language") is not None and given.get("text") is not None:
        raise InputError("--language and --text both say what to learn. Give one of them.")
    chosen = given if given.get("language") is not None or given.get("text") is not None else stored
    language, text = chosen.get("language"), chosen.get("text")
    if "" in (language, text, given.get("data.validation"), given.get("init_from")):
        raise InputError(
            "--language, --text, --data.validation and --init_from cannot be empty. Give a name or a path."
        )
    if given.get("init_from") and language is None and text is None:
        raise InputError("--init_from needs something new to learn. Add --text or --language.")
    if str(given.get("init_from")).startswith("hf:"):
        raise InputError(
            f"{given['init_from']} is a pretrained model, which cannot be trained here. "
            "Give --init_from a run that minigpt-train wrote, or leave it out."
        )
    if text in BUILT_IN and not os.path.exists(text):
        raise InputError(f"There is no text at {text}. To learn the built-in language, use --language {text}.")
    paths = {key: os.path.abspath(given[key]) for key in ("data.validation", "init_from") if given.get(key)}
    if text is not None:
        return paths | {"language": None, "text": os.path.abspath(str(text))}
    language = str(language or "abc")
    is_file = language not in BUILT_IN and os.path.exists(language)
    return paths | {"language": os.path.abspath(language) if is_file else language, "text": None}


def load_text(wanted: Flat, about: dict[str, Any] | None, base: TrainedRun | None) -> Text:
    """`about` is from the checkpoint of a resume, and `base` is the run to fine-tune."""
    if wanted["data.corpus_size"] is not None:
        raise InputError("--data.corpus_size, and so --preset lesson, is for languages. Leave it out with --text.")
    reading = {name: wanted[f"data.{name}"] for name in READING}
    if about:
        moved = {name: reading[name] for name in ("encoding", "field", "validation")}
        if not about["text"] or (text := text_of(about, wanted["text"], **moved)).sha256 != about["text"]["sha256"]:
            raise InputError(
                f"The text {wanted['text']} is not what this run trained on: it has changed, or is another. "
                "Give the original with --text, or fine-tune with --init_from."
            )
        return text
    if base and reading["vocabulary"] != "auto":
        raise InputError("--init_from keeps the run's tokens. Leave out --data.vocabulary.")
    if base:
        reading["vocabulary"] = base.tokenizer
        is_records = kind_of(Path(wanted["text"])) in RECORDS
        if base.is_list and reading["lines"] == "auto" and not is_records:  # however few its lines
            reading["lines"] = True
    return Text(wanted["text"], **reading)


def load_language(wanted: Flat, named: bool, about: dict[str, Any] | None, base: TrainedRun | None) -> Language:
    for name, default in READING.items():
        if wanted[f"data.{name}"] != default:
            raise InputError(
                f"--data.{name} is for --text. A language file is UTF-8 or UTF-16, and says the rest itself."
            )
    original = Language.from_record(about["language"]) if about and about["language"] else None
    language = original if original and not named else Language.load(wanted["language"])
    if about and (not original or original.rules != language.rules):
        raise InputError(
            f"The language {language.name} is not what this run trained on. Leave out --language, or start a new run."
        )
    if base and base.tokenizer.tokens != language.tokenizer.tokens:
        raise InputError(f"--init_from needs a run with the tokens of {language.name}, and {base.path} has others.")
    return language
