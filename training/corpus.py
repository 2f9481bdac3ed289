"""This module loads the corpus that a config names: a new one, or the one that a run trained on."""

import os
from pathlib import Path
from typing import Any

from minigpt.corpora.language import BUILT_IN, Language
from minigpt.corpora.listing import RECORDS, kind_of
from minigpt.corpora.text import Text
from minigpt.limits import InputError
from minigpt.runs.checkpoint import KEY, text_of
from minigpt.runs.trained import TrainedRun
from training.recipes import Flat

READING_DEFAULTS = {
    "encoding": "utf-8",
    "vocabulary": "auto",
    "lines": "auto",
    "records": True,
    "field": "text",
    "validation": None,
}


def corpus_paths(given: Flat, stored: Flat) -> Flat:
    """Returns the language, text, validation text and run to fine-tune, with paths that work from any folder."""
    if given.get("language") is not None and given.get("text") is not None:
        raise InputError("--language and --text both say what to learn. Give one of them.")
    names_a_corpus = given.get("language") is not None or given.get("text") is not None
    layer = given if names_a_corpus else stored
    language = layer.get("language")
    text = layer.get("text")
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


def load_corpus(
    config: Flat, given: Flat, checkpoint: dict[str, Any] | None, base: TrainedRun | None
) -> Language | Text:
    """Returns the corpus that `config` names. It must suit the `checkpoint` to resume, or the `base` to fine-tune."""
    run_record = checkpoint[KEY] if checkpoint else None
    if config["text"]:
        return _load_text(config, run_record, base)
    is_named = given.get("language") is not None
    return _load_language(config, is_named, run_record, base)


def _load_text(config: Flat, run_record: dict[str, Any] | None, base: TrainedRun | None) -> Text:
    """Returns the text, read as the resumed run read it, or with the tokens of the run to fine-tune."""
    if config["data.corpus_size"] is not None:
        raise InputError("--data.corpus_size, and so --preset lesson, is for languages. Leave it out with --text.")
    reading = {name: config[f"data.{name}"] for name in READING_DEFAULTS}
    if run_record:
        changeable = {name: reading[name] for name in ("encoding", "field", "validation")}
        text = text_of(run_record, config["text"], **changeable) if run_record["text"] else None
        if text is None or text.sha256 != run_record["text"]["sha256"]:
            raise InputError(
                f"The text {config['text']} is not what this run trained on: it has changed, or is another. "
                "Give the original with --text, or fine-tune with --init_from."
            )
        return text
    if base and reading["vocabulary"] != "auto":
        raise InputError("--init_from keeps the run's tokens. Leave out --data.vocabulary.")
    if base:
        reading["vocabulary"] = base.tokenizer
        is_records = kind_of(Path(config["text"])) in RECORDS
        if base.is_list and reading["lines"] == "auto" and not is_records:  # however few its lines
            reading["lines"] = True
    return Text(config["text"], **reading)


def _load_language(
    config: Flat, is_named: bool, run_record: dict[str, Any] | None, base: TrainedRun | None
) -> Language:
    """Returns the language. A resume takes it from the checkpoint, unless the user names it again."""
    for name, default in READING_DEFAULTS.items():
        if config[f"data.{name}"] != default:
            raise InputError(
                f"--data.{name} is for --text. A language file is UTF-8 or UTF-16, and says the rest itself."
            )
    original = Language.from_record(run_record["language"]) if run_record and run_record["language"] else None
    language = original if original and not is_named else Language.load(config["language"])
    if run_record and (not original or original.rules != language.rules):
        raise InputError(
            f"The language {language.name} is not what this run trained on. Leave out --language, or start a new run."
        )
    if base and base.tokenizer.tokens != language.tokenizer.tokens:
        raise InputError(f"--init_from needs a run with the tokens of {language.name}, and {base.path} has others.")
    return language
