"""A model with its tokenizer, and all that can be asked of the two."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from minigpt import limits
from minigpt.corpora.language import Language
from minigpt.corpora.parts import as_one_text, units_of
from minigpt.corpora.reading import Contents
from minigpt.corpora.windows import Validation
from minigpt.decoding.beam_search import beams_as_text
from minigpt.decoding.explanation import Explanation, explain
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.settings import Setting
from minigpt.decoding.trail import Trail, retrace
from minigpt.decoding.writing import Sample, write
from minigpt.interfaces import Model, Tokenizer
from minigpt.limits import InputError
from minigpt.scores.moments import Means
from minigpt.scores.per_token import TokenScorer
from minigpt.scores.whole_text import TextScorer, usual_texts
from minigpt.support.display import show_token, show_typed

TOKENS_AT_ONCE, LOGITS_AT_ONCE = 2**15, 2**22  # the most in a batch of samples


class Run(ABC):
    """`minigpt.load` makes one."""

    path: Path
    model: nn.Module
    tokenizer: Tokenizer
    prompt: str
    """Where samples start unless another prompt is given."""
    language: Language | None = None
    usual_length = 32
    sample_length = 200
    """The most characters in a sample, unless another length is given."""
    chat = False
    samplers: list[Sampler]
    """The settings that it is explained and scored under unless others are given."""

    @property
    def is_list(self) -> bool:
        return False

    @abstractmethod
    def as_model(self) -> Model:
        """`model` as it is now, with any hooks, behind the interface."""

    def prepare(self, prompt: str | None = None) -> Prompt:
        """Returns the prompt as the model is given it. None stands for the run's own."""
        text = self.prompt if prompt is None else prompt
        limits.check_type("prompt", text, str)
        return self.encode_prompt(text)

    @abstractmethod
    def encode_prompt(self, text: str) -> Prompt: ...

    def notes_on(self, prompt: Prompt) -> list[str]:
        """Returns what an explanation should warn of in this prompt."""
        return []

    def join(self, files: list[Contents]) -> str:
        """Returns the contents of files as one text, for `loss`."""
        return as_one_text(units_of(files, "prose"), "prose")

    @abstractmethod
    def clean(self, text: str) -> str:
        """A text as the model would spell it. Raises a ValueError if it cannot."""

    @abstractmethod
    def windows(self, text: str) -> Validation:
        """A text as windows that predict each of its tokens but the first."""

    @torch.inference_mode()
    def log_probs(self, text: str) -> list[tuple[str, float]]:
        """Each token from the second on, with its log-probability. A long text is read in consecutive windows."""
        limits.check_type("text", text, str)
        model, found = self.as_model(), []
        for batch in self.windows(text).batches(vocabulary=len(self.tokenizer)):
            counted, targets = batch.weights > 0, batch.targets.long()
            values = model(batch.inputs).log_softmax(-1).gather(-1, targets[..., None])[..., 0]
            found += [
                (self.tokenizer.tokens[i], x)
                for i, x in zip(targets[counted].tolist(), values[counted].tolist(), strict=True)
            ]
        return found

    def loss(self, text: str) -> Means:
        """The mean of those in nats a character, and its standard error."""
        windows = self.windows(text)
        if not windows.weights.any():
            raise InputError("The text has fewer than two tokens, so there is nothing to predict.")
        return TokenScorer(windows, vocabulary=len(self.tokenizer))(self.as_model())[0]

    def logits(self, prompt: str | None = None) -> Tensor:
        """The next token's logits (V,), given as much of the prompt as the model can see."""
        return self.trail(prompt).logits()[0]

    def next_token_probs(self, prompt: str | None = None, sampler: Sampler | None = None) -> dict[str, float]:
        limits.check_type("sampler", Sampler() if sampler is None else sampler, Sampler)
        trail = self.trail(prompt)
        probs = (sampler or Sampler()).probs(trail.logits()[0], trail.prompt.ids)
        found = dict.fromkeys(self.tokenizer.tokens, 0.0)
        for token, p in zip(self.tokenizer.tokens, probs.tolist(), strict=True):
            found[token] += p  # a pretrained model can have two tokens for one text
        return found

    def explain(
        self,
        prompt: str | Trail | None = None,
        samplers: Sampler | Sequence[Sampler | Setting] | None = None,
        draws: int = 0,
        seed: int = 0,
        rows: int = 12,
        length: int = 8,
        written: Sequence[int] = (),
    ) -> Explanation:
        """What `minigpt explain` shows: each stage's work on the next token, and `length` steps of beams.

        `written` is the ids of tokens that generation has added to the prompt so far.
        """
        limits.check("steps of beams shown", length)
        limits.check("written tokens", len(written), least=0)
        trail = prompt if isinstance(prompt, Trail) else self.trail(prompt)
        given, context, along = trail.prompt, trail.model.context, trail.logits(written)
        now = Prompt([*given.ids, *written], given.ends) if written else given

        def cut_off(sampler: Sampler) -> Tensor:
            mirostat = retrace(sampler, given.ids, along, written)[0].mirostat
            assert mirostat
            return mirostat.cut_off.squeeze()

        samplers = self.samplers if samplers is None else samplers
        search = partial(beams_as_text, trail.model, self.tokenizer, now, length)
        found = explain(along[-1], samplers, self.tokenizer.tokens, now.ids, draws, seed, rows, search, cut_off)
        self._annotate(found, now, context)
        return found

    def trail(self, prompt: str | None = None) -> Trail:
        return Trail(self.as_model(), self.prepare(prompt))

    def _annotate(self, found: Explanation, given: Prompt, context: int) -> None:
        """Adds the title, how the prompt was split, and the truth."""
        visible = self.tokenizer.decode(given.ids[-context:])
        found.title = f'The next token after "{"…" if len(visible) > 40 else ""}{show_typed(visible[-40:])}"'
        if len(visible) != len(given.ids[-context:]) or given.tail:
            split = " | ".join(show_token(self.tokenizer.tokens[i]) for i in given.ids[-12:])
            found.notes.append(f"The prompt's tokens: {'… ' if len(given.ids) > 12 else ''}{split}")
        if given.tail:
            found.notes.append(f'It ends inside a token, so the next one must start with "{show_typed(given.tail)}".')
        found.notes += self.notes_on(given)
        if self.language:
            try:
                found.truths["truth"] = seen = self.language.truth_after(given.ids, context)
                whole = self.language.truth_after(given.ids)
            except InputError as error:
                found.notes.append(
                    f"{error} So there is no truth {'for all of it' if found.truths else 'to compare with'}."
                )
            else:
                if not torch.allclose(seen, whole, atol=5e-5):
                    found.truths["whole truth"] = whole
                    found.notes.append(f"The model sees the last {context} tokens. The whole truth is given them all.")

    def generate(
        self,
        prompt: str | None = None,
        length: int | None = None,
        samples: int = 1,
        sampler: Sampler | None = None,
        seed: int = 0,
        stop: str | Sequence[str] | None = None,
        stride: int | None = None,
    ) -> list[str]:
        """Continuations of the prompt, without it. Each ends after `length` characters, or just before a `stop`."""
        pieces: dict[int, list[str]] = {}
        for sample, piece in self.stream(prompt, length, samples, sampler, seed, stop, stride):
            pieces.setdefault(sample, []).append(piece)
        return ["".join(pieces.get(sample, ())) for sample in range(samples)]

    def stream(
        self,
        prompt: str | None = None,
        length: int | None = None,
        samples: int = 1,
        sampler: Sampler | None = None,
        seed: int = 0,
        stop: str | Sequence[str] | None = None,
        stride: int | None = None,
    ) -> Iterator[tuple[int, str]]:
        """As `generate`, but yields (sample, new text) while it writes."""
        given, model = self.prepare(prompt), self.as_model()
        length = self.sample_length if length is None else length
        limits.check_type("sampler", Sampler() if sampler is None else sampler, Sampler)
        limits.check("length", length, least=0)
        limits.check("samples", samples)
        limits.check("characters in all samples", max(samples, (sampler or Sampler()).num_beams) * length, least=0)
        limits.check_whole("seed", seed, least=0)
        stops: list[Any] = list(stop) if isinstance(stop, list | tuple | set) else [] if stop is None else [stop]
        for text in stops:
            limits.check_type("stop", text, str)
        stops = [self.clean(text) for text in stops]
        if not all(stops):
            raise InputError("The stop text is empty. Give at least one character, or leave it out.")
        visible = min(model.context, len(given.ids) + length)
        batch = max(1, min(TOKENS_AT_ONCE // visible, LOGITS_AT_ONCE // len(self.tokenizer)))
        for first in range(0, samples, batch):
            texts = [Sample(self.tokenizer, given, length, stops) for _ in range(min(batch, samples - first))]
            yield from write(model, given, [sampler or Sampler()], [texts], seed, first, stride)

    def score(
        self,
        samplers: Sequence[Sampler] | None = None,
        windows: int | None = None,
        prompt: str | None = None,
        length: int | None = None,
        texts: int | None = None,
        seed: int = 0,
        truth: "Run | None" = None,
        progress: Callable[[float], None] = lambda share: None,
    ) -> dict[str, Any]:
        """What `minigpt score --json` prints.

        Whole texts are `length` tokens after the prompt, and `texts` are drawn for each setting and from the truth.
        A language's per-token scores are over `windows` of its windows. `truth` is another model to stand as the truth.
        """
        samplers, given = self.samplers if samplers is None else samplers, self.prepare(prompt)
        length, V = self.usual_length if length is None else length, len(self.tokenizer)
        limits.check("length of a scored text", length)
        if truth and list(truth.tokenizer.tokens) != list(self.tokenizer.tokens):
            raise InputError(f"{self.path} and {truth.path} have different tokens, so one cannot be the other's truth.")
        if windows is not None and (truth or not self.language):
            raise InputError("--windows is for a language's own truth. Here, every score is over the same texts.")
        if self.language and not truth:
            self.language.truth_after(given.ids)  # refuses a prompt that it cannot produce
        if texts is None:
            texts = usual_texts(sum(weight.numel() for weight in self.model.parameters()), V, length, len(samplers))
        scorer = TextScorer(
            truth.as_model() if truth else self.language, given, V, length, texts, seed, per_token=bool(truth)
        )
        overall, own = ({}, [{} for _ in samplers]) if truth else self.own_scores(samplers, given, windows)
        entropy, whole = scorer(self.as_model(), samplers, progress)
        rows = [{"label": sampler.label, **a, **b} for sampler, a, b in zip(samplers, whole, own, strict=True)]
        asked: dict[str, Any] = {"prompt": self.prompt if prompt is None else prompt, "length": length, "texts": texts}
        asked["truth"] = truth and str(truth.path)
        return (
            asked | {"entropy": None, "loss": None, "floor": None, "kl": None} | entropy | overall | {"samplers": rows}
        )

    def own_scores(self, samplers: Sequence[Sampler], prompt: Prompt, windows: int | None) -> tuple[Means, list[Means]]:
        """The model's and each sampler's scores on what it was trained on."""
        return {}, [{} for _ in samplers]

    @abstractmethod
    def files(self) -> list[Path]:
        """What it was loaded from and learned from, which no command may write over."""
