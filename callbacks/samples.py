"""Every epoch, and once before training: what each decoding setting writes, and how far that is from the truth."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from callbacks.reporting import add_json, as_markdown, corpus_of, dashboard, log_scalars, tensorboards
from minigpt import limits
from minigpt.corpora.foreign_tokenizer import ForeignTokenizer
from minigpt.corpora.language import Language
from minigpt.corpora.text import Text
from minigpt.decoding import settings
from minigpt.decoding.sampler import Sampler
from minigpt.interfaces import Model
from minigpt.limits import InputError
from minigpt.models.adapters import AnyModule
from minigpt.plots.bars import pixels
from minigpt.runs.checkpoint import KEY
from minigpt.runs.events import TAB
from minigpt.runs.folder import RunFolder
from minigpt.scores.epoch_report import Report, Reporter
from minigpt.support.display import show_typed

SHOWN = 4  # samples of each setting in TensorBoard. samples.jsonl has them all


class Samples(Callback):
    """Works on any module whose `forward` maps ids (B, T) to logits (B, T, V).

    It leaves the module's weights, its train or eval mode and the random state as it found them.

    Args:
        samplers: The settings to watch, as `Sampler`s or as in `--samplers`.
        prompt: Where samples start. By default, the corpus's own.
        count: Samples for each setting.
        length: Characters in each sample.
        seed: The seed of the samples.
        tokenizer: For data of your own: anything with `encode` and `decode`.
        context: For data of your own: how many tokens the model can see.
    """

    def __init__(
        self,
        samplers: Sequence[Sampler | settings.Setting] = settings.DEFAULT,
        prompt: str | None = None,
        count: int = 8,
        length: int = 32,
        seed: int = 0,
        tokenizer: Any = None,
        context: int | None = None,
    ) -> None:
        self.samplers = settings.samplers_from(samplers)
        limits.check("samples", count)
        limits.check("length", length)
        limits.check("characters in all samples", length * sum(each.texts_needed_for(count) for each in self.samplers))
        limits.check_whole("seed", seed, least=0)
        limits.check("context", 1 if context is None else context)
        self.prompt, self.count, self.length, self.seed = prompt, count, length, seed
        self.tokenizer, self.context = tokenizer, context
        self.report: Report | None = None
        """The latest, on rank 0."""
        self.is_writing = False

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.reported_at: int | None = None
        self.corpus, data = corpus_of(trainer), getattr(trainer, "datamodule", None)
        self.window = self.context or getattr(data if self.corpus else pl_module, "context", None)
        if not self.corpus and not (self.tokenizer is not None and self.window):
            raise InputError(
                "Samples needs a LanguageDataModule or a TextDataModule. "
                "With data of your own, use Samples(tokenizer=..., prompt=..., context=...)."
            )
        self.reporter = self.watch(data) if self.corpus else None

    def watch(self, data: Any) -> Reporter:
        """Returns a reporter on the data module's corpus. Making one refuses a prompt that does not suit it."""
        prompt = data.corpus.prompt if self.prompt is None else self.prompt
        return Reporter(
            data.tokenizer, data.corpus, data.validation, prompt, self.samplers, self.count, self.length, self.seed
        )

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for board in tensorboards(trainer):
            scores = self.reporter.score_names if self.reporter else ["repeated"]
            board.add_custom_scalars(dashboard(scores, isinstance(self.corpus, Text)))

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.global_step == 0:
            self._report(trainer, pl_module, epoch=0)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Before any callback that monitors a score."""
        if not trainer.sanity_checking:
            self._report(trainer, pl_module, trainer.current_epoch + 1)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.reported_at != trainer.global_step:  # there was no validation
            self._report(trainer, pl_module, trainer.current_epoch + 1)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        if self.reporter and self.corpus:
            samplers = [sampler.setting for sampler in self.samplers if not sampler.custom]
            checkpoint.setdefault(KEY, {}).update(prompt=self.reporter.prompt, samplers=samplers)

    def _report(self, trainer: Trainer, module: LightningModule, epoch: int) -> None:
        self.reported_at = trainer.global_step
        scalars: dict[str, float] = {}
        folder = trainer.log_dir if trainer.loggers else None  # every rank must ask
        if trainer.is_global_zero:
            with _undisturbed(module):
                model = self._model(module)
                self.reporter = self.reporter or self._watch_own_data(model)
                self.is_writing = True
                self.report = report = self.reporter(model)
                self.is_writing = False
            if report:
                for sampler, scores in zip(self.samplers, report.scores, strict=True):
                    plain = {k: v for k, v in scores.items() if v is not None and k in self.reporter.score_names}
                    scalars |= {f"{name}/{sampler.label}": value for name, value in plain.items()}
                self._show(trainer, report, self.reporter.prompt, epoch)
                if folder and Path(folder).is_dir():
                    self._keep(RunFolder(folder), report, {"epoch": epoch, "step": trainer.global_step})
        if trainer.state.fn == "fit":
            log_scalars(trainer, trainer.strategy.broadcast(scalars))
        else:  # so that `validate` returns them
            module.log_dict(trainer.strategy.broadcast(scalars))

    def _model(self, module: LightningModule) -> Model:
        if hasattr(module, "as_model"):
            return module.as_model()  # type: ignore[operator]
        assert self.window
        tokenizer = self.corpus.tokenizer if self.corpus else self.tokenizer
        return AnyModule(module, self.window, len(tokenizer) if hasattr(tokenizer, "__len__") else None)

    def _watch_own_data(self, model: Model) -> Reporter:
        tokenizer = ForeignTokenizer(self.tokenizer, model(torch.zeros(1, 1, dtype=torch.long)).shape[-1])
        prompt = tokenizer.decode([0]) if self.prompt is None else self.prompt
        return Reporter(tokenizer, None, None, prompt, self.samplers, self.count, self.length, self.seed)

    def _show(self, trainer: Trainer, report: Report, prompt: str, epoch: int) -> None:
        report.next_token.title = f'Epoch {epoch}: the next token after "{show_typed(prompt[-40:])}"'
        for board in tensorboards(trainer):
            for sampler, written, failed in zip(self.samplers, report.written, report.failed, strict=True):
                wrong = [
                    marks[0][0] if marks and isinstance(self.corpus, Language) else None for marks in written.marks
                ]
                text = as_markdown(prompt, written.texts[:SHOWN], wrong[:SHOWN])
                if numbers := [str(number) for number, has_failed in enumerate(failed[:SHOWN], 1) if has_failed]:
                    text += f"\n\nThese samples failed to satisfy the constraint: {', '.join(numbers)}."
                board.add_text(f"samples/{sampler.label}", text, trainer.global_step)
            board.add_image(
                "next_token", pixels(report.next_token.figure(tail=False)), trainer.global_step, dataformats="HWC"
            )

            about = {
                "epoch": epoch,
                "prompt": prompt,
                "marks": "impossible" if isinstance(self.corpus, Language) else "copied",
            }
            add_json(
                board, TAB, about | report.for_the_tab(3 * SHOWN if self.length <= 100 else SHOWN), trainer.global_step
            )

    def _keep(self, folder: RunFolder, report: Report, when: dict[str, int]) -> None:
        assert self.reporter
        with open(folder.samples, "a", encoding="utf-8", newline="\n") as file:
            for sampler, written, failed in zip(self.samplers, report.written, report.failed, strict=True):
                about = when | {"sampler": sampler.label, "prompt": self.reporter.prompt}
                for text, has_failed in zip(written.texts, failed, strict=True):
                    verdict = {"failed": has_failed} if sampler.is_constrained else {}
                    file.write(json.dumps(about | {"text": text} | verdict) + "\n")


@contextmanager
def _undisturbed(module: LightningModule) -> Iterator[None]:
    """Eval mode for a while. Each submodule gets its own mode back, and the random state is restored."""
    modes = {each: each.training for each in module.modules()}
    devices = [module.device] if module.device.type == "cuda" else []
    # Ours draws no random numbers, and restoring the state could disturb the user's code in another thread.
    with torch.random.fork_rng(devices, enabled=not hasattr(module, "as_model")), torch.no_grad():
        try:
            module.eval()
            yield
        finally:
            for each, training in modes.items():
                each.training = training
