"""Every epoch, and once before training: what each decoding setting writes, and how far that is from the truth."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from callbacks.board import Board, as_markdown
from minigpt import limits
from minigpt.baseline import trigram_loss
from minigpt.folder import RunFolder
from minigpt.generation import Window, generate
from minigpt.language import Language
from minigpt.model import MiniGPT
from minigpt.plots.bars import draw_bars, pixels
from minigpt.sampler import Sampler
from minigpt.scores import Means, Scorer, sample_scores
from minigpt.text import Text
from minigpt.windows import Windows

SHOWN = 4  # samples of each setting in TensorBoard. samples.jsonl has them all


@dataclass(frozen=True)
class Report:
    """What the model does after the prompt. The lists have an entry for each sampler."""

    logits: Tensor
    texts: list[list[str]]
    possible: list[list[int]]
    scores: list[Means]


class Samples(Callback):
    def __init__(
        self,
        corpus: Language | Text,
        validation: Windows,
        samplers: Sequence[Sampler],
        prompt: str | None = None,
        count: int = 8,
        length: int = 32,
        seed: int = 0,
        hparams: Mapping[str, Any] | None = None,
    ) -> None:
        """Needs a `Board` as the trainer's first logger, and a module whose `model` is a MiniGPT."""
        limits.check("samples", count)
        limits.check("length", length)
        limits.check("characters in all samples", count * length * len(samplers))
        self.corpus, self.samplers, self.count, self.length, self.seed = corpus, samplers, count, length, seed
        self.prompt = corpus.prompt if prompt is None else prompt
        given = self.prompt or corpus.lead_in
        self.prompt_ids = corpus.tokenizer.encode(given)
        self.scorer: Scorer | None = None
        self.truth: Tensor | None = None  # after the prompt
        if isinstance(corpus, Language):
            corpus.next_token_probs(given)  # refuses one that the language cannot produce
            visible = given[-validation.inputs.shape[1] :]
            self.truth = torch.tensor(list(corpus.next_token_probs(visible).values()))
            self.scorer = Scorer(validation, samplers)
        self.hparams = hparams or {}
        self.report: Report | None = None

    @cached_property
    def baseline(self) -> float | None:
        return trigram_loss(self.corpus) if isinstance(self.corpus, Text) else None

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.is_global_zero:
            return
        scores = ["repeated", "copied"]
        if self.scorer:
            scores = ["tv", "tv_ideal", "impossible", "lost", "valid", "repeated"]
        _board(trainer).lay_out(self.hparams, scores)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero and trainer.global_step == 0:
            self._write(trainer, _model(pl_module), epoch=0)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero and self.baseline is not None:
            nats = {"model": float(trainer.callback_metrics["val/loss"]), "trigram": self.baseline}
            for logger in trainer.loggers:
                logger.log_metrics(
                    {f"bits_per_character/{k}": v / math.log(2) for k, v in nats.items()}, trainer.global_step
                )

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            self._write(trainer, _model(pl_module), trainer.current_epoch + 1)

    @torch.inference_mode()
    def observe(self, model: MiniGPT) -> Report:
        """Generates every setting's samples in one batch, and scores them."""
        steps = generate(model, self.prompt_ids, self.samplers, range(self.count), self.length, self.seed)
        samples = torch.stack(list(steps), dim=-1)  # (samplers, count, length)
        scores, possible = sample_scores(self.corpus, self.prompt_ids, samples)
        if self.scorer:
            scores = [written | exact for written, exact in zip(scores, self.scorer(model)[1], strict=True)]
        texts = [[self.corpus.tokenizer.decode(row) for row in rows] for rows in samples.tolist()]
        return Report(Window(model).feed(torch.tensor([self.prompt_ids]))[0], texts, possible.tolist(), scores)

    def _write(self, trainer: Trainer, model: MiniGPT, epoch: int) -> None:
        self.report = report = self.observe(model.eval())
        model.train()
        board, step = _board(trainer), trainer.global_step
        scalars: Means = {}
        lines = []
        for sampler, texts, possible, scores in zip(
            self.samplers, report.texts, report.possible, report.scores, strict=True
        ):
            scalars |= {f"{name}/{sampler.label}": value for name, value in scores.items() if not name.endswith("_se")}
            board.experiment.add_text(
                f"samples/{sampler.label}", as_markdown(self.prompt, texts[:SHOWN], possible[:SHOWN]), step
            )
            about = {"epoch": epoch, "step": step, "sampler": sampler.label, "prompt": self.prompt}
            lines += [json.dumps(about | {"text": text}) + "\n" for text in texts]
        for logger in trainer.loggers:
            logger.log_metrics(scalars, step)

        probs = {sampler.label: sampler.probs(report.logits) for sampler in self.samplers}
        figure = draw_bars(
            f'Epoch {epoch}: the next token after "{self.prompt[-40:]}"',
            self.corpus.tokenizer.tokens,
            probs,
            self.truth,
        )
        board.experiment.add_image("next_token", pixels(figure), step, dataformats="HWC")
        with open(RunFolder(Path(board.log_dir)).samples, "a", encoding="utf-8", newline="\n") as file:
            file.writelines(lines)


def _model(module: LightningModule) -> MiniGPT:
    return module.in_float32()  # type: ignore[operator]


def _board(trainer: Trainer) -> Board:
    assert isinstance(trainer.logger, Board)
    return trainer.logger
