"""MiniGPT as Lightning trains it."""

import math
import time
from collections.abc import Callable
from typing import Any, Literal

import torch
import torch.nn.functional as F
from lightning.pytorch import LightningModule
from torch import Tensor

from lightning_modules.metrics import WeightedMean
from lightning_modules.muon import MuonAdamW
from minigpt import limits
from minigpt.model import MiniGPT, Shape
from minigpt.scores import model_scores
from minigpt.streams import Purpose, stream
from minigpt.windows import Windows

# Beside Muon, AdamW trains the embeddings and the head at these multiples of the rate.
EMBEDDING_RATE, HEAD_RATE = 6.0, 0.2


class GPTModule(LightningModule):
    def __init__(
        self,
        vocabulary: int,
        seed: int = 0,
        block: Literal["classic", "modern"] = "classic",
        layers: int = 1,
        heads: int = 1,
        width: int = 16,
        context: int = 8,
        expansion: int = 4,
        dropout: float = 0.0,
        optimizer: Literal["adamw", "muon"] = "adamw",
        lr: float = 0.01,
        betas: tuple[float, float] = (0.9, 0.95),
        weight_decay: float = 0.0,
        warmup: int = 0,
        hold: float = 0.0,
        decay: float = 1.0,
    ) -> None:
        """The model, and how it learns.

        Args:
            vocabulary: How many tokens there are.
            seed: The seed of dropout.
            block: classic is the textbook block. modern learns faster, and can be exported.
            layers: How many blocks.
            heads: Attention heads in each block.
            width: The size of each token's vector.
            context: How many tokens the model sees.
            expansion: The feed-forward layer's size, as a multiple of the width.
            dropout: The share of each block's outputs that is zeroed in training.
            optimizer: muon is Muon for the blocks' matrices, with AdamW for the rest.
            lr: The peak learning rate.
            betas: AdamW's two decay rates. The first is Muon's momentum too.
            weight_decay: Decoupled weight decay. With muon, for the blocks' matrices only.
            warmup: Steps over which the rate rises to its peak.
            hold: The share of the run that passes before the rate starts to fall.
            decay: How the rate falls to 0: 1 is linear, 2 is quadratic, and 0 keeps it constant.
        """
        super().__init__()
        for name, value in (("dropout", dropout), ("hold", hold), ("betas", betas[0]), ("betas", betas[1])):
            if not 0 <= value < 1:
                raise ValueError(f"--model.{name} must be at least 0 and under 1, not {value}.")
        for name, value in (("lr", lr), ("weight_decay", weight_decay), ("decay", decay)):
            if not 0 <= value < math.inf:
                raise ValueError(f"--model.{name} must be a finite number, 0 or more, not {value}.")
        limits.check_whole("--model.warmup", warmup, least=0)
        self.model = MiniGPT(Shape(vocabulary, block, layers, heads, width, context, expansion), dropout)
        self.seed, self.dropout, self.muon = seed, dropout, optimizer == "muon"
        self.lr, self.betas, self.weight_decay = lr, tuple(betas), weight_decay
        self.warmup, self.hold, self.decay = warmup, hold, decay
        self._losses: list[Tensor] = []

    def configure_optimizers(self) -> torch.optim.Optimizer:
        self.total_steps = int(self.trainer.estimated_stepping_batches)
        groups: dict[tuple[float, int], list[Tensor]] = {}
        for name, weight in self.model.named_parameters():
            if not self.muon:
                kind = (1.0, 0)
            elif name.startswith("blocks") and weight.ndim == 2:
                kind = (1.0, 3 if "qkv" in name else 1)
            else:
                kind = (EMBEDDING_RATE if name.startswith(("tokens", "positions")) else HEAD_RATE, 0)
            groups.setdefault(kind, []).append(weight)
        precision = torch.bfloat16 if self.trainer.precision.startswith("bf16") else torch.float32
        return MuonAdamW(
            [{"params": weights, "rate": rate, "muon": muon} for (rate, muon), weights in groups.items()], precision
        )

    def rate(self, step: int) -> float:
        """The schedule has no state, so a run that is made longer takes up the longer run's rate."""
        rising = min(1, (step + 1) / (self.warmup + 1))
        falling = min(1, max(0, 1 - step / self.total_steps) / (1 - self.hold))
        return float(self.lr * rising * falling**self.decay)

    def on_train_batch_start(self, batch: Tensor, batch_idx: int) -> None:
        # Set at every step, because a restored optimizer would bring back its checkpoint's values.
        lr = self.rate(self.global_step)
        for group in self.trainer.optimizers[0].param_groups:
            decayed = group["muon"] or not self.muon
            group.update(lr=lr * group["rate"], betas=self.betas, weight_decay=self.weight_decay * bool(decayed))
        if self.dropout:  # a checkpoint holds no random state
            random = stream(Purpose.DROPOUT, self.seed, self.trainer.fit_loop.total_batch_idx, self.global_rank)
            torch.manual_seed(random.integers(2**63))

    def forward(self, ids: Tensor) -> Tensor:
        return self.model(ids)

    def training_step(self, batch: Tensor) -> Tensor:
        loss = F.cross_entropy(self.model(batch[:, :-1]).flatten(0, 1).float(), batch[:, 1:].flatten())
        self._losses.append(loss.detach())
        self._tokens += batch[:, 1:].numel() * self.trainer.world_size
        return loss

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        """Logs here, and not at the batch's end, which would be after a callback has saved this step."""
        step = self.global_step + 1
        super().optimizer_step(*args, **kwargs)
        losses, self._losses = self._losses, []  # one for each batch that the step has gathered
        if step % self.trainer.log_every_n_steps == 0:  # type: ignore[attr-defined]
            loss = float(self.trainer.strategy.reduce(torch.stack(losses).mean()))
            speed = self._tokens / (time.perf_counter() - self._clock)
            self._record({"train/loss": loss, "train/lr": self.rate(step - 1), "train/tokens_per_second": speed}, step)
            self._start_clock()

    def _start_clock(self) -> None:
        self._clock, self._tokens = time.perf_counter(), 0

    on_train_start = on_train_epoch_start = _start_clock  # a run that resumes inside an epoch never starts it

    def in_float32(self) -> MiniGPT:
        """The model as `minigpt.load` would give it. Scores of 1e-6 drown in the rounding of half precision."""
        if self.dtype == torch.float32:
            return self.model
        return MiniGPT.from_weights(self.model.shape, self.model.state_dict()).to(self.device)

    def on_validation_epoch_start(self) -> None:
        self.metrics = {name: WeightedMean().to(self.device) for name in ("loss", "floor", "kl")}
        self._logits = self.in_float32().forward if self.dtype != torch.float32 else self.model.__call__

    def validation_step(self, fetch: Callable[[], Windows]) -> None:
        batch = Windows(*(part.to(self.device) for part in fetch()))
        self._scored = ["loss", "floor", "kl"] if batch.targets.is_floating_point() else ["loss"]
        if len(batch.inputs):
            with torch.autocast(self.device.type, enabled=False):
                for name, values in model_scores(self._logits(batch.inputs), batch.targets).items():
                    self.metrics[name].update(values, batch.weights.float())

    def on_validation_epoch_end(self) -> None:
        means = {f"val/{name}": float(self.metrics[name].compute()) for name in self._scored}
        self._record(means, self.global_step)
        self.log_dict(means, logger=False)  # for callbacks, such as early stopping

    def _record(self, values: dict[str, float], step: int) -> None:
        """Logs at the optimizer's step. Lightning's own count for loggers shifts on a resume."""
        if not all(map(math.isfinite, values.values())):
            raise FloatingPointError(f"The loss became NaN or infinite by step {step}. Try a lower --model.lr.")
        for logger in self.loggers:
            logger.log_metrics(values, step=step)
