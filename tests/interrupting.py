"""`train_until` stops a training run part of the way, as a user's Ctrl-C would."""

import signal

import pytest

from callbacks import Progress
from tests.conftest import train

LAST = "run/checkpoints/last.ckpt"


def train_until(step, *flags):
    """Trains with the flags, and sends this process a Ctrl-C during the given step."""

    def interrupt(self, trainer, *_):
        if trainer.global_step == step:
            signal.raise_signal(signal.SIGINT)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(Progress, "on_train_batch_end", interrupt)
        train(*flags)
    assert stop.value.code == 130
