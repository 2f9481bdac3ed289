"""minigpt board"""

import logging
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tensorboard import default, program

from minigpt.board.plugin import Loader
from minigpt.limits import InputError

# The Time Series tab reads its smoothing from the query, and the Scalars tabs read theirs from the part after #.
WITHOUT_SMOOTHING = "?smoothing=0#decoding&_smoothingWeight=0"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", default="runs", metavar="DIR", help="The folder of runs. (default: %(default)s)")
    add("models", nargs="*", metavar="MODEL", help="Pretrained models for the playground: hf:NAME, or a folder.")
    add("--port", type=int, metavar="N", help="The port on 127.0.0.1. (default: the first free one from 6006)")


def run(flags: Namespace) -> None:
    folder, models = flags.folder, flags.models
    if folder.startswith("hf:") or Path(folder, "config.json").is_file():
        folder, models = "runs", [folder, *models]
    if missing := [name for name in models if not name.startswith("hf:") and not Path(name).exists()]:
        raise InputError(f"There is no model at {missing[0]}. Give a folder, or hf:OWNER/MODEL.")
    if folder != "runs" and not Path(folder).is_dir():
        raise InputError(f"There is no folder {folder}. Give one that holds runs.")
    if not 0 <= (flags.port or 0) < 2**16:
        raise InputError(f"--port must be from 0 to 65535, not {flags.port}.")
    logging.getLogger("tensorboard").setLevel(logging.ERROR)
    board = program.TensorBoard(plugins=list(dict.fromkeys([*default.get_plugins(), Loader])))
    board.configure(
        ["tensorboard", *(f"--decoding_model={name}" for name in models)],
        logdir=folder,
        host="127.0.0.1",
        port=flags.port,
        samples_per_plugin={"text": 1000, "images": 1000},  # or it shows only ten epochs
    )
    try:
        address = board.launch()
    except program.TensorBoardServerException as error:
        raise OSError(f"{error.msg}. Choose another --port.") from None
    print(f"The Decoding tab is at {address}{WITHOUT_SMOOTHING}\nCtrl-C stops it.", flush=True)
    while True:
        time.sleep(3600)
