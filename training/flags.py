"""The flags of the training command. Their defaults are in training/presets."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NoReturn

import yaml
from jsonargparse import Namespace
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser

from lightning_modules import GPTModule
from minigpt import __version__
from minigpt.corpora.language import BUILT_IN
from minigpt.decoding import settings
from minigpt.limits import InputError
from minigpt.runs.older_formats import upgrade_config
from minigpt.support import arguments
from minigpt.support.own_files import is_run_config
from minigpt.support.yaml_limits import read_yaml, yaml_problem

LINKED = "save_seconds"
_EVERY_EPOCH = "every epoch is validated, sampled and saved. Set its length with --data.steps_per_epoch"
UNSUPPORTED = {
    "enable_checkpointing": "a run always keeps last.ckpt and best.ckpt",
    "barebones": "a run always keeps its logs and checkpoints",
    "model_registry": "checkpoints stay in the run folder",
    "default_root_dir": "use --run_dir",
    "fast_dev_run": "use --trainer.max_steps 1",
    "overfit_batches": "use --data.corpus_size, or a short text",
    "max_time": "the schedule needs a number of steps. Use --trainer.max_steps, or stop the run and resume it",
    "val_check_interval": _EVERY_EPOCH,
    "check_val_every_n_epoch": _EVERY_EPOCH,
}


@dataclass
class Data:
    """How the corpus becomes batches.

    Args:
        batch_size: Windows in each step, for each process.
        steps_per_epoch: Steps between validations, samples and checkpoints. A small text gets fewer by default.
        corpus_size: Train on one fixed text of this many characters of the language, not on fresh windows.
        encoding: The encoding of a text file that has no BOM, such as cp1254 or windows-949.
        vocabulary: A text's tokens: characters, a number of subword tokens, or auto for what suits the text.
        lines: Whether each line is an item of its own, as in a list of names.
        records: Whether each record of a .jsonl file is a whole sample, with a start and an end.
        field: The text's key in .jsonl records.
        validation: A file or folder to hold out, instead of a tenth of the text.
        bpe_dropout: The share of subword tokens that training splits in two.
    """

    batch_size: int = 16
    steps_per_epoch: int = 100
    corpus_size: int | None = None
    encoding: str = "utf-8"
    vocabulary: Literal["auto", "characters"] | int = "auto"
    lines: Literal["auto"] | bool = "auto"
    records: bool = True
    field: str = "text"
    validation: str | None = None
    bpe_dropout: float = 0.0


class Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        """jsonargparse would print all the usage, and a line for each type that it tried."""
        lines = [line.strip(" -") for line in message.splitlines()]
        useful = [
            line
            for line in lines
            if not line.startswith(("Does not validate", "Subtypes", "Errors", "Given value type"))
        ]
        raise InputError(f"{' '.join(useful)[:300].rstrip('.')}. See --help.")


def add_flags(parser: LightningArgumentParser) -> None:
    add = parser.add_argument
    add("--version", action="version", version=f"minigpt-lab {__version__}")
    add("--seed_everything", type=int, default=0, metavar="N", help="Seeds weights, batches and samples. -1 is fresh.")
    add(
        "--language",
        type=str,
        metavar="NAME|FILE",
        help=f"The language to learn: a YAML file, or {', '.join(BUILT_IN)}.",
    )
    add(
        "--text",
        type=str,
        metavar="FILE|DIR",
        help="A text to learn instead: a file, or a folder of .txt, .md and .jsonl files, which may be .gz.",
    )
    add(
        "--preset",
        type=Literal["lesson", "quick", "default", "long", "gpu"],
        default="default",
        help="A shipped config, which other flags override.",
    )
    add(
        "--run_dir",
        type=str,
        metavar="DIR",
        help="The run folder. Without it: runs/<corpus>, then runs/<corpus>-2, and so on.",
    )
    add(
        "--resume",
        type=str,
        metavar="RUN|auto",
        help="Go on with a run, in its folder. auto starts or resumes --run_dir.",
    )
    add(
        "--ckpt_path",
        type=str,
        metavar="FILE",
        help="Go on from a checkpoint: in its folder if it is the newest there, else in a new one.",
    )
    add("--init_from", type=str, metavar="RUN", help="Fine-tune: start a new run from this one's weights and tokens.")
    add(
        "--samplers",
        type=list[dict[str, Any]],
        default=settings.DEFAULT,
        metavar="YAML",
        help="The decoding settings to watch, as in '[{temperature: 0}, {temperature: 0.8, top_p: 0.9}]'.",
    )
    add(
        "--prompt",
        type=str,
        metavar="TEXT",
        help=f"Where samples start. {arguments.PROMPT_HELP} Without it: the language's own, or a held-out line's "
        f"start. Or --prompt_file FILE: {arguments.PROMPT_FILE_HELP}",
    )
    add("--samples", type=int, default=8, metavar="N", help="Samples for each setting, every epoch.")
    add("--length", type=int, default=32, metavar="N", help="Characters in each sample.")
    add("--save_seconds", type=float, default=10.0, metavar="X", help="Inside an epoch, save last.ckpt this often.")
    parser.add_class_arguments(GPTModule, "model", skip={"vocabulary", "seed"}, instantiate=False)
    parser.add_class_arguments(Data, "data", instantiate=False)
    parser.add_lightning_class_args(Trainer, "trainer")
    # A logger's save_dir is only known once the run has its folder. A link, from any flag, makes it optional.
    parser.link_arguments(LINKED, "trainer.logger.init_args.save_dir", str)


def read_config(file: Path) -> dict[str, Any]:
    """By its bytes, since jsonargparse would read it in the system's code page."""
    if not file.is_file():
        raise InputError(f"There is no config file at {file}. Give --config a YAML file, such as a run's config.yaml.")
    try:
        config = yaml.safe_load(read_yaml(file))
    except yaml.YAMLError as error:
        raise InputError(f"{file}: {yaml_problem(error)}") from None
    if not isinstance(config, dict):
        raise InputError(f"{file} is not a config. It needs lines of `key: value`, as --print_config shows.")
    return upgrade_config(config) if is_run_config(file) else config


def only_given(parser: LightningArgumentParser, source: dict[str, Any] | list[str]) -> dict[str, Any]:
    """What a config file or the flags say, with no defaults."""
    stand_in = {LINKED: -math.inf}  # a link needs its source
    if isinstance(source, dict):
        given = {key: value for key, value in source.items() if value is not None}  # --print_config writes nulls
        found = parser.parse_object(stand_in | given, defaults=False)
    else:
        found = parser.parse_args(source, Namespace(**stand_in), defaults=False)
    return {key: value for key, value in found.as_dict().items() if (key, value) not in stand_in.items()}


def split(words: list[str]) -> tuple[list[dict[str, Any]], dict[str, Any], list[str]]:
    """The config files' contents, the flags that are read as `minigpt` reads them, and the words for jsonargparse."""
    first = arguments.Parser(prog="minigpt-train", add_help=False, allow_abbrev=False)
    first.add_argument("-c", "--config", action="append", default=[])
    first.add_argument("--samplers", action="append", default=[])
    arguments.add_prompt_flags(first, "")
    found, others = first.parse_known_args(words)
    for flag in ("--text", "--language", "--data.validation"):
        if sum(word.partition("=")[0] == flag for word in others) > 1:
            raise InputError(f"{flag} was given twice, and takes one value. Several texts can go in one folder.")
    samplers = [setting for text in found.samplers for setting in settings.parse(text)]
    read = {"prompt": arguments.given_prompt(found), "samplers": samplers or None}
    return [read_config(Path(file)) for file in found.config], {k: v for k, v in read.items() if v is not None}, others
