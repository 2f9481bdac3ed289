"""A MiniGPT, loaded from its checkpoint alone."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from minigpt.corpora.language import BUILT_IN, Language
from minigpt.corpora.listing import PLAIN, RECORDS, kind_of, walk
from minigpt.corpora.parts import END_CHARACTERS
from minigpt.corpora.text import Text
from minigpt.decoding import settings
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sample import Length
from minigpt.decoding.sampler import Sampler
from minigpt.interfaces import Framing
from minigpt.limits import InputError
from minigpt.models.adapters import CachedGPT
from minigpt.models.gpt import MiniGPT, Shape
from minigpt.models.weights import model_from
from minigpt.runs.checkpoint import KEY, identity, text_of, tokenizer_of
from minigpt.runs.own_tokens import OwnTokensRun
from minigpt.scores.inspection import inspect_samples
from minigpt.scores.moments import Means
from minigpt.scores.per_token import TokenScorer
from minigpt.searches.writing import Writer, write_each
from minigpt.support.display import show_argument

# `repeated` and `copied` are measured on this many samples, with room for at least this many characters.
INSPECTED_SAMPLES, INSPECTED_ITEMS = 8, 256
INSPECTED_LENGTH = 256


class TrainedRun(OwnTokensRun):
    """A run that `minigpt-train`, or a Trainer of the user's own, saved as a checkpoint."""

    model: MiniGPT

    def __init__(self, path: Path, checkpoint: dict[str, Any]) -> None:
        self.path, self.step, self._about = path, checkpoint["global_step"], checkpoint[KEY]
        self.tokenizer, self.prompt = tokenizer_of(self._about), self._about["prompt"]
        if self._about["text"]:
            self.sample_length = self._about["text"]["sample_length"]
        self.config: dict[str, Any] = self._about["config"] or {}
        self.model = model_from(Shape(**self._about["shape"]), checkpoint["state_dict"])
        # Loading imports no code, so settings with a user's stage are left out.
        built_in = [s for s in self._about.get("samplers", settings.DEFAULT) if not settings.names_code(s)]
        self.samplers = settings.samplers_from(built_in or [{}])

    @cached_property
    def language(self) -> Language | None:  # type: ignore[override]
        """What the run was trained on, or None for text."""
        return Language.from_record(self._about["language"]) if self._about["language"] else None

    def as_model(self) -> CachedGPT:
        return CachedGPT(self.model)

    @cached_property
    def framing(self) -> Framing:  # type: ignore[override]
        if self.language:
            return self.language.framing
        end = END_CHARACTERS[self._about["text"]["layout"]]
        return Framing(tuple(self._about["text"]["lead_in"]), self.tokenizer.ids[end] if end else None)

    def corpus_scores(self, samplers: Sequence[Sampler], windows: int | None) -> tuple[Means, list[Means]]:
        model = self.as_model()
        if self.language:
            scorer = TokenScorer(self.language.validation(model.context, windows), samplers, tokenizer=self.tokenizer)
        else:
            scorer = TokenScorer(self._text.validation(model.context), samplers, vocabulary=len(self.tokenizer))
        return scorer(model)

    def sample_scores(self, samplers: Sequence[Sampler], prompt: Prompt, seed: int) -> list[Means]:
        if self.language:
            return super().sample_scores(samplers, prompt, seed)
        count = INSPECTED_ITEMS if self.is_list else INSPECTED_SAMPLES
        length = Length(max(INSPECTED_LENGTH, self.sample_length))
        model = self.as_model()
        writers = [Writer(model, prompt, sampler, length, seed) for sampler in samplers]
        texts = [[sample.text for sample in samples] for samples in write_each(writers, count)]
        return [dict(each.scores) for each in inspect_samples(texts, self._text, prompt)]

    def about_left_out_settings(self) -> str | None:
        left_out = [setting for setting in self.config.get("samplers", ()) if settings.names_code(setting)]
        if not left_out:
            return None
        flag = f"--samplers {show_argument(json.dumps(left_out, ensure_ascii=False))}"
        return f"This run's settings with a stage of your own are left out. If you trust their code, give {flag}"

    def share_trained_on(self, text: str) -> float | None:
        if self.language:
            return None
        try:
            return self._text.share_in_training_part(text)
        except (InputError, OSError):  # the training text has moved or changed
            return None

    def same_corpus(self, other: "TrainedRun") -> bool:
        return identity(self._about) == identity(other._about)

    def same_run(self, other: "TrainedRun") -> bool:
        """Whether the two are checkpoints of one run, or copies of one checkpoint."""
        share_a_log = bool(self._event_files & other._event_files)
        return share_a_log or all(map(torch.equal, self.model.parameters(), other.model.parameters()))

    @property
    def _event_files(self) -> set[str]:
        """The names of the run's TensorBoard logs, which no other run's logs have."""
        return {name for name in self._about.get("logs", ()) if "tfevents" in name}

    def files(self) -> list[Path]:
        text = self._about["text"] or {}
        language = self.config.get("language")
        names = text.get("path"), text.get("validation"), None if language in BUILT_IN else language
        sources = [Path(name) for name in names if name]
        inside = [file for source in sources if source.is_dir() for file in walk(source)]
        return [self.path, *sources, *(file for file in inside if kind_of(file) in (*PLAIN, *RECORDS))]

    @cached_property
    def _text(self) -> Text:
        record = self._about["text"]
        if not Path(record["path"]).exists():
            raise FileNotFoundError(f"This run's text is no longer at {record['path']}. Put it back there to score it.")
        text = text_of(self._about)
        if text.sha256 != record["sha256"]:
            raise InputError(f"{text.path} has changed since this run trained on it. Restore it to score the run.")
        return text

    def __str__(self) -> str:
        return f"{self.path}, step {self.step}"

    def __repr__(self) -> str:
        corpus = self.language.name if self.language else Path(self._about["text"]["path"]).name
        model = f"block={self.model.shape.block!r}, parameters={self.parameter_count}"
        return f"Run({str(self.path)!r}, corpus={corpus!r}, step={self.step}, {model})"
