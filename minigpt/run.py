"""A trained run, loaded from its checkpoint alone."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from minigpt import limits, settings
from minigpt.checkpoint import KEY, identity, read_checkpoint
from minigpt.folder import RunFolder
from minigpt.generation import Window, generate
from minigpt.language import Language
from minigpt.model import MiniGPT, Shape
from minigpt.sampler import Sampler
from minigpt.scores import Scorer, sample_scores
from minigpt.text import Text, lead_in, text_files
from minigpt.tokenizer import Tokenizer, normalise

TOKENS_AT_ONCE = 2**15  # samples are generated in batches that see about this many tokens


def load(path: str | os.PathLike[str], device: str = "cpu") -> "Run":
    """Loads a checkpoint file, or a run folder's best.ckpt."""
    file = Path(path)
    if file.is_dir():
        folder = RunFolder(file)
        if not (best := folder.best_checkpoint()):
            cure = "Let it train for an epoch first." if folder.holds_run() else "Give a run folder, such as runs/abc."
            raise FileNotFoundError(f"{path} holds no checkpoint. {cure}")
        file = best
    checkpoint = read_checkpoint(file)
    try:
        run = Run(file, checkpoint)
    except (KeyError, TypeError, RuntimeError, AttributeError):
        raise ValueError(f"{file} is damaged: its parts do not fit together. Use another checkpoint.") from None
    try:
        run.model.to(device)
    except (RuntimeError, AssertionError):
        raise ValueError(f"The device {device!r} is not available here. Use cpu.") from None
    return run


class Run:
    """A trained model, with its tokenizer and what it was trained on. `minigpt.load` makes one."""

    def __init__(self, path: Path, checkpoint: dict[str, Any]) -> None:
        self.path, self.step, self._about = path, checkpoint["global_step"], checkpoint[KEY]
        self.tokenizer = Tokenizer(self._about["tokens"])
        self.prompt: str = self._about["prompt"]
        self.config: dict[str, Any] = self._about["config"]
        self.model = MiniGPT.from_weights(Shape(**self._about["shape"]), checkpoint["state_dict"])

    @cached_property
    def language(self) -> Language | None:
        """What the run was trained on, or None for text."""
        return Language.from_record(self._about["language"]) if self._about["language"] else None

    @property
    def samplers(self) -> list[Sampler]:
        """The settings that the run sampled with, but for any that would import a user's stage."""
        built_in = [setting for setting in self.config["samplers"] if not settings.names_code(setting)]
        return settings.samplers_from(built_in or [{}])

    @torch.inference_mode()
    def logits(self, prompt: str | None = None) -> Tensor:
        """The next token's logits (V,), given as much of the prompt as the model can see."""
        return Window(self.model).feed(torch.tensor([self.encode(prompt)]))[0]

    def next_token_probs(self, prompt: str | None = None, sampler: Sampler | None = None) -> dict[str, float]:
        probs = (sampler or Sampler()).probs(self.logits(prompt))
        return dict(zip(self.tokenizer.tokens, probs.tolist(), strict=True))

    def generate(
        self,
        prompt: str | None = None,
        length: int = 200,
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
        length: int = 200,
        samples: int = 1,
        sampler: Sampler | None = None,
        seed: int = 0,
        stop: str | Sequence[str] | None = None,
        stride: int | None = None,
    ) -> Iterator[tuple[int, str]]:
        """As `generate`, but yields (sample, new text) while it writes."""
        ids = self.encode(prompt)
        limits.check("length", length, least=0)
        limits.check("samples", samples)
        limits.check("characters in all samples", samples * length, least=0)
        limits.check_whole("seed", seed, least=0)
        stops = [normalise(text) for text in ([stop] if isinstance(stop, str) else stop or ())]
        if not all(map(self.tokenizer.encode, stops)):
            raise ValueError("The stop text is empty. Give at least one character, or leave it out.")
        batch = max(1, TOKENS_AT_ONCE // self.model.context)
        for first in range(0, samples, batch):
            numbers = range(first, min(first + batch, samples))
            steps = generate(self.model, ids, [sampler or Sampler()], numbers, length, seed, stride)
            yield from self._until_stop(steps, numbers, stops)

    def _until_stop(self, steps: Iterator[Tensor], numbers: range, stops: list[str]) -> Iterator[tuple[int, str]]:
        held = dict.fromkeys(numbers, "")  # for each unfinished sample, what may be the start of a stop
        for step in steps:
            for sample, token in zip(numbers, step.tolist()[0], strict=True):
                if not stops:
                    yield sample, self.tokenizer.tokens[token]
                elif sample in held:
                    text = held.pop(sample) + self.tokenizer.tokens[token]
                    if found := [text.index(stop) for stop in stops if stop in text]:
                        yield sample, text[: min(found)]
                    else:
                        safe = next(i for i in range(len(text) + 1) if any(s.startswith(text[i:]) for s in stops))
                        held[sample] = text[safe:]
                        yield sample, text[:safe]
            if not held:
                return
        yield from held.items()

    def score(self, samplers: Sequence[Sampler] | None = None, windows: int | None = None) -> dict[str, Any]:
        """What `minigpt score --json` prints. `windows` is how many of a language's windows to measure on."""
        samplers = self.samplers if samplers is None else samplers
        if self.language:
            overall, each = Scorer(self.language.validation(self.model.context, windows), samplers)(self.model)
        elif windows is not None:
            raise ValueError("--windows is for languages. A text is always scored on all of its held-out part.")
        else:
            text, prompt = self._text(), self.encode(None)
            overall, each = Scorer(text.validation(self.model.context), [])(self.model)
            if samplers:
                samples = torch.stack(list(generate(self.model, prompt, samplers, range(8), length=256)), dim=-1)
                each, _ = sample_scores(text, prompt, samples)
        rows = [{"label": sampler.label, **scores} for sampler, scores in zip(samplers, each, strict=True)]
        return {"loss": None, "floor": None, "kl": None, **overall, "samplers": rows}

    def same_corpus(self, other: "Run") -> bool:
        return identity(self._about) == identity(other._about)

    def same_run(self, other: "Run") -> bool:
        """Whether the two are checkpoints of one run, or copies of one checkpoint."""
        ours, theirs = (set(run._about.get("logs", ())) - {"samples.jsonl"} for run in (self, other))
        weights = [list(run.model.parameters()) for run in (self, other)]
        return bool(ours & theirs) or all(map(torch.equal, *weights))

    def files(self) -> list[Path]:
        """The checkpoint, and the files that the run learned from."""
        source = Path(self._about["text"]["path"] if self._about["text"] else self.config["language"])
        return [self.path, *(text_files(source) if source.is_dir() else [source])]

    def _text(self) -> Text:
        record = self._about["text"]
        if not Path(record["path"]).exists():
            raise FileNotFoundError(f"This run's text is no longer at {record['path']}. Put it back there to score it.")
        text = Text(record["path"], record["encoding"], record.get("links", False))
        if text.sha256 != record["sha256"]:
            raise ValueError(f"{text.path} has changed since this run trained on it. Restore it to score the run.")
        return text

    def encode(self, prompt: str | None = None) -> list[int]:
        """The ids that the model is given for a prompt. An empty one stands for what comes before a beginning."""
        prompt = self.prompt if prompt is None else prompt
        return self.tokenizer.encode(prompt or (self.language.lead_in if self.language else lead_in(self.tokenizer)))

    def __repr__(self) -> str:
        corpus = self.language.name if self.language else Path(self._about["text"]["path"]).name
        parameters = sum(weight.numel() for weight in self.model.parameters())
        model = f"block={self.model.shape.block!r}, parameters={parameters}"
        return f"Run({str(self.path)!r}, corpus={corpus!r}, step={self.step}, {model})"
