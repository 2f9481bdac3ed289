"""What happens around training. Each callback does one job, with no arguments, in any Trainer."""

from callbacks.baseline import TrigramBaseline
from callbacks.checkpoints import Checkpoints
from callbacks.progress import Progress
from callbacks.samples import Samples
from callbacks.signals import Signals, Stopped
from callbacks.step_limit import StepLimit

__all__ = ["Checkpoints", "Progress", "Samples", "Signals", "StepLimit", "Stopped", "TrigramBaseline"]
