"""What every kind of run has, and what each kind must fill in. run.py builds the public methods on this.

BaseRun
└── Run                   run.py: the public methods
    ├── OwnTokensRun      own_tokens.py: a run with our own tokenizer
    │   └── TrainedRun    trained.py: a checkpoint
    └── TransformersRun   pretrained.py: a run whose model transformers loaded
        ├── PretrainedRun     a model with a tokenizer of transformers'
        └── ExportedRun       an export of ours, which is an OwnTokensRun too
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from torch import nn

from minigpt import limits
from minigpt.corpora.language import Language
from minigpt.corpora.parts import as_one_text, units_of
from minigpt.corpora.reading import Contents
from minigpt.corpora.windows import Validation
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sample import Length
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.settings import Setting, samplers_from
from minigpt.explaining.trail import Trail
from minigpt.interfaces import Model, Tokenizer
from minigpt.limits import InputError, as_list
from minigpt.scores.moments import Means
from minigpt.searches.writing import Writer

Samplers = Sampler | Sequence[Sampler | Setting]


class BaseRun(ABC):
    """A model with its tokenizer. Each kind of run fills in the abstract methods, which come last."""

    path: Path
    model: nn.Module
    tokenizer: Tokenizer
    prompt: str
    """Where samples start, unless another prompt is given."""
    samplers: list[Sampler]
    """The settings that it is explained and scored under, unless others are given."""
    language: Language | None = None
    sample_length = 200
    """The most characters in a sample, unless another length is given."""
    scored_length = 32
    """The most tokens in a text that is scored, unless another length is given."""
    generation_config: dict[str, Any] | None = None
    """A pretrained model's own defaults. Only a setting with `engine: transformers` uses them."""
    chat = False
    system: str | None = None
    """In a chat, the system prompt."""

    def writer(
        self,
        prompt: str | None,
        length: int | None,
        samples: int,
        sampler: Sampler | None,
        seed: int,
        stop: str | Sequence[str] | None = None,
        stride: int | None = None,
    ) -> Writer:
        """Checks the arguments of `generate`, and returns what writes its samples."""
        length = self.sample_length if length is None else length
        limits.check("length", length, least=0)
        limits.check("samples", samples)
        limit = Length(characters=length, stops=self.stops(stop))
        sampler = Sampler() if sampler is None else sampler
        writer = Writer(self.as_model(), self.prepare(prompt), sampler, limit, seed, stride)
        limits.check("characters in all samples", sampler.texts_needed_for(samples) * length, least=0)
        return writer

    def samplers_from(self, settings: Samplers | None) -> list[Sampler]:
        """Turns settings into `Sampler`s. Given None, it returns `self.samplers`."""
        return self.samplers if settings is None else samplers_from(settings, self.generation_config)

    def stops(self, stop: str | Sequence[str] | None) -> list[str]:
        """Returns the stop texts as a list, spelled as the model would write them."""
        stops = as_list(stop)
        for text in stops:
            limits.check_type("stop", text, str)
            if not text:
                raise InputError("The stop text is empty. Give at least one character, or leave it out.")
        return [self.clean(text) for text in stops]

    def with_system(self, system: str | None) -> Self:
        """Returns the same model with another system prompt. None keeps this run's own."""
        if system is None:
            return self
        check_system(system, self.chat)
        twin = copy.copy(self)
        twin.system = system
        return twin

    def prepare(self, prompt: str | None = None) -> Prompt:
        """Checks a prompt and encodes it for the model. Given None, it uses `self.prompt`."""
        text = self.prompt if prompt is None else prompt
        limits.check_type("prompt", text, str)
        return self.encode_prompt(text)

    def trail(self, prompt: str | None = None, stop: str | Sequence[str] | None = None) -> Trail:
        """Returns a `Trail`, which gives the logits after the prompt and after any tokens that follow it."""
        return Trail(self.as_model(), self.prepare(prompt), self.stops(stop))

    @property
    def parameter_count(self) -> int:
        return sum(weight.numel() for weight in self.model.parameters())

    @property
    def is_list(self) -> bool:
        return False

    def notes_on(self, prompt: Prompt) -> list[str]:
        """Returns what a command should warn of in this prompt."""
        return []

    def join(self, files: list[Contents]) -> str:
        """Returns the contents of files as one text, for `loss`."""
        return as_one_text(units_of(files, "prose"), "prose")

    def share_trained_on(self, text: str) -> float | None:
        """Returns about how much of a text is in the run's training text, or None if that is not known."""
        return None

    def corpus_scores(self, samplers: Sequence[Sampler], windows: int | None) -> tuple[Means, list[Means]]:
        """Returns the model's per-token scores, and each sampler's, on the corpus that it trained on."""
        return {}, [{} for _ in samplers]

    def sample_scores(self, samplers: Sequence[Sampler], prompt: Prompt, seed: int) -> list[Means]:
        """Returns how much each sampler's samples repeat themselves, and copy the training text."""
        return [{} for _ in samplers]

    def about_left_out_settings(self) -> str | None:
        """Returns a sentence that names the run's settings which `samplers` lacks, or None if it lacks none."""
        return None

    @abstractmethod
    def as_model(self) -> Model:
        """Returns `model` as it is now, with any hooks, behind the `Model` interface."""

    @abstractmethod
    def encode_prompt(self, text: str) -> Prompt:
        """Returns a prompt's ids, with any start tokens that this kind of model needs."""

    @abstractmethod
    def continuation(self, prompt: str, text: str) -> tuple[Prompt, list[int]]:
        """Returns the prompt as the model is given it, and the tokens with which the model would write the text.

        If one token spans both, as ` your` does for `of you` and `r`, the prompt's part of it is the prompt's tail.
        """

    @abstractmethod
    def clean(self, text: str) -> str:
        """Returns a text as the model would spell it, or raises an InputError if it cannot."""

    @abstractmethod
    def windows(self, text: str) -> Validation:
        """Returns a text as windows that predict its tokens. The first is left out if nothing comes before it."""

    @abstractmethod
    def files(self) -> list[Path]:
        """Returns what the run was loaded from and learned from. No command may write over these."""


def check_system(system: str | None, chat: bool) -> None:
    if system is not None and not chat:
        raise InputError("A system prompt belongs to a chat. Add --chat, or chat=True.")
