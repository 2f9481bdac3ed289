"""What happens around training: samples, scores and figures each epoch, checkpoints, and the progress bar."""

from callbacks.board import Board
from callbacks.checkpoints import Checkpoints, Stopped, stop_at_once
from callbacks.progress import Progress
from callbacks.samples import Samples
from callbacks.step_limit import StepLimit

__all__ = ["Board", "Checkpoints", "Progress", "Samples", "StepLimit", "Stopped", "stop_at_once"]
