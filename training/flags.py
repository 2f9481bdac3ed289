"""This module declares and reads the flags of the training command. Their defaults are in training/presets."""

import argparse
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
from training.recipes import Flat, flatten

LINK_SOURCE = "save_seconds"  # any flag would do: see the end of add_flags
LINK_PLACEHOLDER = {LINK_SOURCE: -math.inf}  # a link needs its source, even in a parse without defaults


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
        """Raises a short InputError. jsonargparse would print all the usage, and a line per type that it tried."""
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
        type=list,  # given the items' type, jsonargparse would read their texts as YAML, and ban False for `no`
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
    parser.link_arguments(LINK_SOURCE, "trainer.logger.init_args.save_dir", str)


def read_config(file: Path) -> dict[str, Any]:
    """Returns a config file's settings. It decodes the bytes, since jsonargparse would use the system's code page."""
    if not file.is_file():
        raise InputError(f"There is no config file at {file}. Give --config a YAML file, such as a run's config.yaml.")
    try:
        config = yaml.safe_load(read_yaml(file))
    except yaml.YAMLError as error:
        raise InputError(f"{file}: {yaml_problem(error)}") from None
    if not isinstance(config, dict):
        raise InputError(f"{file} is not a config. It needs lines of `key: value`, as --print_config shows.")
    return upgrade_config(config) if is_run_config(file) else config


@dataclass(frozen=True)
class CommandLine:
    """A command line says only what the user chose. None of these settings is a default."""

    config_files: list[Flat]
    """Each --config file gives one layer of settings, in the order of the command line."""
    flags: Flat
    """The other flags give one more layer."""
    print_requests: list[str]
    """--help and --print_config are held back until the defaults that they show are known."""


def read_command_line(parser: LightningArgumentParser, words: list[str]) -> CommandLine:
    """Parses each config file once, and the flags once."""
    shared, words = _take_shared_flags(words)
    _refuse_repeated_corpus(words)
    sampling = _sampling_settings(shared)
    configs = [read_config(Path(file)) for file in shared.config]
    flag_words = [word for word in words if not _is_print_request(word)]
    return CommandLine(
        config_files=[_parse_config(parser, config) for config in configs],
        flags=_parse_flags(parser, flag_words) | sampling,
        print_requests=[word for word in words if _is_print_request(word)],
    )


def _take_shared_flags(words: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Returns the flags that are read as the `minigpt` command reads them, and the words left for jsonargparse.

    jsonargparse reads values as YAML, so it would take the prompt `null` for no prompt.
    """
    parser = arguments.Parser(prog="minigpt-train", add_help=False, allow_abbrev=False)
    parser.add_argument("-c", "--config", action="append", default=[])
    parser.add_argument("--samplers", action="append", default=[])
    arguments.add_prompt_flags(parser, "")
    return parser.parse_known_args(words)


def _refuse_repeated_corpus(words: list[str]) -> None:
    names = [word.partition("=")[0] for word in words]
    for flag in ("--text", "--language", "--data.validation"):
        if names.count(flag) > 1:
            raise InputError(f"{flag} was given twice, and takes one value. Several texts can go in one folder.")


def _sampling_settings(shared: argparse.Namespace) -> Flat:
    """Returns the samplers and the prompt, each only if it was given."""
    sampling: Flat = {}
    samplers = [sampler for text in shared.samplers for sampler in settings.parse(text)]
    if samplers:
        sampling["samplers"] = samplers
    prompt = arguments.given_prompt(shared)
    if prompt is not None:
        sampling["prompt"] = prompt
    return sampling


def _is_print_request(word: str) -> bool:
    return word in ("-h", "--help") or word.startswith("--print_config")


def _parse_config(parser: LightningArgumentParser, config: dict[str, Any]) -> Flat:
    given = {key: value for key, value in config.items() if value is not None}  # --print_config writes nulls
    return _without_placeholder(parser.parse_object(LINK_PLACEHOLDER | given, defaults=False))


def _parse_flags(parser: LightningArgumentParser, words: list[str]) -> Flat:
    return _without_placeholder(parser.parse_args(words, Namespace(**LINK_PLACEHOLDER), defaults=False))


def _without_placeholder(parsed: Namespace) -> Flat:
    given = flatten(parsed.as_dict())
    return {key: value for key, value in given.items() if (key, value) not in LINK_PLACEHOLDER.items()}
