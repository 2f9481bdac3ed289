"""The LightningCLI turns the command line into a module, a data module and a trainer."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from jsonargparse import Namespace
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import Logger

from callbacks import Samples
from datamodules import CorpusDataModule
from lightning_modules import GPTModule
from minigpt import limits
from minigpt.limits import InputError
from minigpt.models.weights import activations
from minigpt.support.own_files import CONFIG_HEADER
from minigpt.support.process import is_users_own
from training import fitting, machine, summary
from training.flags import Parser, add_flags
from training.layers import Plan, make_plan

Build = Callable[[Plan], tuple[GPTModule, CorpusDataModule, list[Callback]]]
_PARSING = threading.Lock()  # jsonargparse patches argparse while it parses, so threads must take turns


class RunCLI(LightningCLI):
    def __init__(self, build: Build, arguments: Sequence[str] | None = None) -> None:
        machine.prepare_process()
        words = list(sys.argv[1:] if arguments is None else arguments)
        self.build = build
        self.job = words.pop(0) if words[:1] in (["fit"], ["validate"]) else "fit"
        parser_kwargs = {
            "prog": "minigpt-train",
            "usage": "%(prog)s [fit|validate] [--language NAME|FILE | --text FILE|DIR | --resume RUN] [options]",
            "description": "Train a small GPT, and watch in TensorBoard what each decoding setting writes. "
            "The defaults shown are those for the corpus and preset on this command line.",
            "dump_header": [f"{CONFIG_HEADER} Start another like it with: minigpt-train --config config.yaml"],
        }
        with _PARSING:
            super().__init__(
                args=words,
                run=False,
                parser_class=Parser,
                parser_kwargs=parser_kwargs,
                save_config_callback=None,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
            )

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        """Adds nothing, because `add_flags` declares the seed as a plain number."""

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        add_flags(parser)

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.plan = make_plan(parser, args)
        self.config = self.plan.config

    def instantiate_classes(self) -> None:
        self.model, self.datamodule, own_callbacks = self.build(self.plan)
        self.samples = next(callback for callback in own_callbacks if isinstance(callback, Samples))
        beams = max(sampler.width for sampler in self.samples.samplers)
        rows = max(self.datamodule.batch_size, self.samples.count * len(self.samples.samplers), beams)
        limits.check("activations in a batch", rows * activations(self.model.model.shape))
        self.samples.watch(self.datamodule)  # before there is a folder to leave behind

        options = self._instantiate_group("trainer", Namespace(**vars(self.config.trainer) | {"logger": None}))
        user_callbacks = limits.as_list(options["callbacks"])
        if self.job == "validate":
            own_callbacks = [callback for callback in own_callbacks if not isinstance(callback, Checkpoint)]
            options["enable_checkpointing"] = False
            user_callbacks = []
        options |= machine.device_options(options, self.model, self.datamodule)
        options |= {
            "callbacks": [*user_callbacks, *own_callbacks],
            "logger": False,  # until the run has its folder
            "default_root_dir": os.devnull,  # under SLURM, Lightning resumes any hpc_ckpt that it finds there
        }
        if self.plan.origin.checkpoint:
            options["num_sanity_val_steps"] = 0
        try:
            self.trainer = self.trainer_class(**options)
        except (MisconfigurationException, RuntimeError, TypeError, ValueError, ImportError) as error:
            if is_users_own(error):
                raise
            raise _bad_trainer_flags(error) from None
        cluster = getattr(self.trainer.strategy, "cluster_environment", None)
        if isinstance(cluster, SLURMEnvironment):
            cluster.auto_requeue = False

    def run(self) -> None:
        try:
            if self.job == "fit":
                fitting.fit(self.plan, self.trainer, self.model, self.datamodule, self.extra_loggers)
            else:
                self._validate()
        except MisconfigurationException as error:
            raise error if is_users_own(error) else _bad_trainer_flags(error) from None
        finally:
            if torch.distributed.is_available() and torch.distributed.is_initialized():
                torch.distributed.destroy_process_group()  # or its threads can abort the process as it exits

    def extra_loggers(self, folder: Path) -> list[Logger]:
        """Returns the loggers of --trainer.logger, set to write inside the run's folder."""
        specs = [
            logger.clone() for logger in limits.as_list(self.config.trainer.logger) if isinstance(logger, Namespace)
        ]
        for logger in specs:
            if "save_dir" in logger.get("init_args", {}):
                logger.init_args.save_dir = str(folder)
        return list(self._instantiate_group("trainer", Namespace(logger=specs))["logger"])

    def _validate(self) -> None:
        origin = self.plan.origin
        if not origin.checkpoint:
            raise InputError("validate needs a trained run. Add --resume RUN or --ckpt_path FILE.")
        self.model.load_state_dict(origin.checkpoint["state_dict"])
        if origin.folder:
            self.trainer.loggers = self.extra_loggers(origin.folder.path)
        self.trainer.validate(self.model, datamodule=self.datamodule, verbose=False)
        if self.trainer.is_global_zero:
            summary.show_results(self.model, self.samples, self.trainer.callback_metrics)

    def _instantiate_group(self, group: str, values: Namespace) -> dict[str, Any]:
        try:
            return dict(self.parser.instantiate(Namespace(**{group: values}))[group])
        except (MisconfigurationException, ValueError) as error:  # a logger or a callback refused its arguments
            if is_users_own(error):
                raise
            raise _bad_trainer_flags(error) from None


def _bad_trainer_flags(error: Exception) -> InputError:
    return InputError(f"{' '.join(str(error).split())[:300]} Check the --trainer flags.")
