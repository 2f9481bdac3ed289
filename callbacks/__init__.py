"""What happens around training: samples, scores and figures each epoch, checkpoints, and the progress bar."""

from callbacks.board import Board
from callbacks.checkpoints import Checkpoints, Stopped, stop_at_once
from callbacks.progress import Progress
from callbacks.samples import Samples

__all__ = ["Board", "Checkpoints", "Progress", "Samples", "Stopped", "stop_at_once"]
