"""The LightningCLI: it plans a run, claims its folder, trains, and says how to go on."""

import errno
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
import yaml
from jsonargparse import Namespace
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.plugins.environments import SLURMEnvironment

from callbacks import Board, Checkpoints, Progress, Samples, StepLimit, Stopped, stop_at_once
from datamodules import CorpusDataModule
from lightning_modules import GPTModule
from minigpt import limits
from minigpt.checkpoint import KEY, describe
from minigpt.files import write_whole
from minigpt.folder import HEADER, RunFolder
from minigpt.process import is_users_own
from minigpt.terminal import Terminal
from minigpt.text import Text
from training import machine, summary
from training.flags import Parser, add_flags
from training.plan import Plan, make_plan
from training.recipes import flatten
from training.resuming import as_flags, claim, naming_code


class Parts(NamedTuple):
    module: GPTModule
    data: CorpusDataModule
    samples: Samples
    progress: Progress
    checkpoints: Checkpoints


class RunCLI(LightningCLI):
    def __init__(self, build: Callable[[Plan], Parts], arguments: Sequence[str] | None = None) -> None:
        machine.prepare_process()
        self.build = build
        super().__init__(
            args=list(sys.argv[1:] if arguments is None else arguments),
            run=False,
            parser_class=Parser,
            parser_kwargs={
                "prog": "minigpt-train",
                "usage": "%(prog)s [fit] [--language NAME|FILE | --text FILE|DIR | --resume RUN] [options]",
                "description": "Train a small GPT, and watch in TensorBoard what each decoding setting writes. "
                "The defaults shown are those for the corpus and preset on this command line.",
                "dump_header": [f"{HEADER} Start another like it with: minigpt-train --config config.yaml"],
            },
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--seed_everything",
            type=int,
            default=0,
            metavar="N",
            help="Seeds weights, batches and samples. -1 is fresh.",
        )

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        add_flags(parser)

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.plan = make_plan(parser, args[1:] if args[:1] == ["fit"] else args)
        self.config = self.plan.config
        lasting = self.config.clone()
        lasting.update(Namespace(run_dir=None, resume=None, ckpt_path=None))
        self.config_text = parser.dump(lasting, skip_unset=False)
        self.settings = yaml.safe_load(self.config_text)

    def instantiate_classes(self) -> None:
        self.parts = parts = self.build(self.plan)
        self.model, self.datamodule, shape = parts.module, parts.data, parts.module.model.shape
        rows = max(parts.data.batch_size, parts.samples.count * len(parts.samples.samplers))
        limits.check("activations in a batch", rows * shape.activations)
        parts.checkpoints.about = describe(shape, self.plan.corpus, parts.samples.prompt, self.settings)

        options = dict(self.parser.instantiate(Namespace(trainer=self.config.trainer)).trainer)
        if options["accelerator"] == "auto":
            work = sum(weight.numel() for weight in self.model.parameters()) * parts.data.batch_size * shape.context
            options["accelerator"] = machine.default_accelerator(work, options["devices"])
        options["default_root_dir"] = os.devnull  # under SLURM, Lightning resumes any hpc_ckpt that it finds there
        if (
            options["precision"] is None
            and isinstance(self.plan.corpus, Text)
            and machine.has_fast_bfloat16(options["accelerator"])
        ):
            options["precision"] = "bf16-mixed"
        if self.plan.origin.checkpoint:
            options["num_sanity_val_steps"] = 0
        own = [
            StepLimit(),
            parts.samples,
            *[parts.progress] * (options["enable_progress_bar"] is not False),
            parts.checkpoints,
        ]
        try:
            self.trainer = self._instantiate_trainer(options | {"logger": False}, own)
        except (MisconfigurationException, RuntimeError, TypeError, ImportError) as error:
            raise _bad_trainer_flags(error) from None
        if isinstance(cluster := getattr(self.trainer.strategy, "cluster_environment", None), SLURMEnvironment):
            cluster.auto_requeue = False

    def train(self) -> None:
        origin, trainer = self.plan.origin, self.trainer
        if self._finished():
            return
        if not trainer.is_global_zero:  # other ranks only read the checkpoint, and leave the talking to rank 0
            trainer.logger = Board(Path())
            with suppress(Stopped, FloatingPointError, ConnectionError), stop_at_once():
                self._fit()
            return

        folder = origin.folder or RunFolder.create_next(self.plan.corpus.name)
        resume = summary.resume_command(folder.path, as_flags(naming_code(flatten(self.settings))))
        with folder.locked():
            claim(folder, origin, self.config_text)
            trainer.logger = Board(folder.path, origin.step)
            try:
                with stop_at_once():
                    summary.show_start(folder.path, self.plan, self.parts.module, trainer)
                    self._fit()
            except Stopped as stop:
                Terminal().say(f"Stopped at step {max(trainer.global_step, origin.step)}. To go on:\n{resume}")
                raise SystemExit(stop.exit_code) from None
            except (FloatingPointError, ValueError):
                if origin.config_text and not self.parts.checkpoints.saves:  # forget flags that never worked
                    write_whole(folder.config, origin.config_text)
                raise
            except ConnectionError:
                raise OSError(f"Another process of this run has ended. To go on:\n{resume}") from None
            except OSError as error:
                if is_users_own(error):
                    raise
                if self.parts.checkpoints.moved():
                    raise OSError(
                        f"{folder.path} was moved or deleted while it trained. Go on with --resume and its new name."
                    ) from None
                place, full = error.filename or folder.path, error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
                cure = "Make room" if full else "Check its permissions, and close any program that has it open"
                raise OSError(f"Could not write {place}: {error.strerror or error}. {cure}, then:\n{resume}") from None
        for spare in self.parts.checkpoints.waiting:
            Terminal().say(f"Another program has a checkpoint open, so its newest state is in {spare}.")
        summary.show_results(self.parts.samples, trainer.callback_metrics)
        summary.show_next_steps(folder.path, f"{resume} {self._doubled(trainer.current_epoch, trainer.global_step)}")

    def _fit(self) -> None:
        start = self.plan.origin.file and self.plan.origin.file.absolute()
        try:
            self.trainer.fit(self.model, datamodule=self.datamodule, ckpt_path=start, weights_only=True)
        except MisconfigurationException as error:
            raise _bad_trainer_flags(error) from None
        except RuntimeError as error:
            if self.trainer.world_size > 1 and "gloo" in str(error):  # it has no class for a lost rank
                raise ConnectionError from None
            raise
        finally:
            if torch.distributed.is_available() and torch.distributed.is_initialized():
                torch.distributed.destroy_process_group()  # or its threads can abort the process as it exits

    def _finished(self) -> bool:
        origin, length = self.plan.origin, self.config.trainer
        if not origin.checkpoint:
            return False
        epochs = origin.checkpoint["loops"]["fit_loop"]["epoch_progress"]["total"]["processed"]
        finished = 0 <= length.max_steps <= origin.step or 0 <= length.max_epochs <= epochs
        changed = [key for key, value in flatten(self.settings).items() if value != origin.stored.get(key)]
        reasons = [state.get("stopping_reason") for state in origin.checkpoint["callbacks"].values()]
        early = origin.checkpoint[KEY].get("stopped_early", any(reasons)) and not finished and origin.in_place
        if early and epochs >= (length.min_epochs or 0) and origin.step >= (length.min_steps or 0):
            finished = not {"trainer.max_epochs", "trainer.max_steps", "trainer.callbacks"} & set(changed)
            epochs_or_limit, steps_or_limit = max(epochs, length.max_epochs), max(origin.step, length.max_steps)
        else:
            epochs_or_limit, steps_or_limit = epochs, origin.step
        if finished and self.trainer.is_global_zero:
            unused = f" So --{', --'.join(changed)} changed nothing." if changed else ""
            more = self._doubled(epochs_or_limit, steps_or_limit)
            Terminal().say(
                f"This run is finished: {epochs} epochs, {origin.step} steps.{unused} To train it further, add {more}"
            )
        return bool(finished)

    def _doubled(self, epochs: int, steps: int) -> str:
        by_epochs = self.config.trainer.max_steps == -1
        return f"--trainer.max_epochs {2 * epochs}" if by_epochs else f"--trainer.max_steps {2 * steps}"


def _bad_trainer_flags(error: Exception) -> ValueError:
    return ValueError(f"{' '.join(str(error).split())[:300]} Check the --trainer flags.")
