"""MiniGPT as Lightning trains it."""

import math
import os
import time
from typing import Any, Literal, Self

import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from lightning_modules.metrics import WeightedMean
from lightning_modules.muon import MuonAdamW
from minigpt import limits
from minigpt.corpora.windows import Validation
from minigpt.interfaces import Model
from minigpt.limits import InputError
from minigpt.models.adapters import AnyModule, CachedGPT, cross_entropy, for_whole_windows
from minigpt.models.gpt import MiniGPT, Shape
from minigpt.models.weights import model_from
from minigpt.runs.checkpoint import KEY, about_model, read_checkpoint
from minigpt.runs.older_formats import upgrade_checkpoint
from minigpt.scores.per_token import losses
from minigpt.support.streams import Purpose, stream

# Beside Muon, AdamW trains the embeddings and the head at these multiples of the rate.
EMBEDDING_RATE, HEAD_RATE = 6.0, 0.2
RARE_TOKEN_EPS = 1e-5  # or Adam pushes a token that is seldom seen down at full speed, however unlikely it is already


class GPTModule(LightningModule):
    wants_truth = True  # in the validation batches of our data modules

    def __init__(
        self,
        vocabulary: int = 4,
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
            vocabulary: How many tokens there are: a data module's `vocabulary`.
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
                raise InputError(f"--model.{name} must be at least 0 and under 1, not {value}.")
        for name, value in (("lr", lr), ("weight_decay", weight_decay), ("decay", decay)):
            if not 0 <= value < math.inf:
                raise InputError(f"--model.{name} must be a finite number, 0 or more, not {value}.")
        limits.check_whole("--model.warmup", warmup, least=0)
        self.save_hyperparameters()
        shape = Shape(vocabulary, block, layers, heads, width, context, expansion)
        self.model = for_whole_windows(MiniGPT(shape, dropout))
        self.context = context
        self.seed = seed
        self.muon = optimizer == "muon"
        self.lr = lr
        self.betas = tuple(betas)
        self.weight_decay = weight_decay
        self.warmup = warmup
        self.hold = hold
        self.decay = decay
        self._losses: list[Tensor] = []  # one for each batch that the next step has gathered

    def forward(self, ids: Tensor) -> Tensor:
        return self.model(ids)

    def as_model(self) -> Model:
        """Returns the model in float32, as `minigpt.load` gives it. Scores of 1e-6 would drown in half precision."""
        if type(self).forward is not GPTModule.forward:
            return AnyModule(self, self.context)
        if self.dtype == torch.float32:
            return CachedGPT(self.model)
        return CachedGPT(model_from(self.model.shape, self.model.state_dict()).to(self.device))

    def setup(self, stage: str) -> None:
        data, size = getattr(self.trainer, "datamodule", None), self.model.shape.vocabulary
        self.corpus = getattr(data, "corpus", None) if hasattr(data, "held_out") else None
        if self.corpus and len(self.corpus.tokenizer) != size:
            raise InputError(
                f"{self.corpus.name} has {len(self.corpus.tokenizer)} tokens, and the module has {size}. "
                "Build it as GPTModule(vocabulary=data.vocabulary)."
            )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[KEY] = about_model(self.model.shape, self.corpus) | checkpoint.get(KEY, {})

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if "format" in checkpoint.get(KEY, {}):
            checkpoint.update(upgrade_checkpoint(checkpoint, KEY))

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **overrides: Any) -> Self:
        """Checks the file as `minigpt.load` does, and takes the hyperparameters of an older format from its config."""
        if isinstance(checkpoint_path, str | os.PathLike) and os.path.isfile(checkpoint_path):
            overrides = read_checkpoint(checkpoint_path)["hyper_parameters"] | overrides
        return super().load_from_checkpoint(checkpoint_path, *args, **overrides)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        steps = self.trainer.estimated_stepping_batches
        self.total_steps = steps if steps > 0 else math.inf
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
        settings = [{"params": weights, "rate": rate, "muon": muon} for (rate, muon), weights in groups.items()]
        optimizer = MuonAdamW(settings, precision, RARE_TOKEN_EPS if self.model.shape.vocabulary > 256 else 1e-10)
        self._set_rates(optimizer, self.global_step)
        return optimizer

    def rate(self, step: int) -> float:
        """Returns a step's learning rate. It has no state, so a run that is made longer gets a long run's rate."""
        rising = min(1, (step + 1) / (self.warmup + 1))
        falling = min(1, max(0, 1 - step / self.total_steps) / (1 - self.hold))
        return float(self.lr * rising * falling**self.decay)

    def _set_rates(self, optimizer: torch.optim.Optimizer, step: int) -> None:
        """Sets the rates for the step to come, so that a callback which looks before that step sees its rate."""
        lr = self.rate(step)
        for group in optimizer.param_groups:
            decayed = group["muon"] or not self.muon
            group.update(betas=self.betas, weight_decay=self.weight_decay if decayed else 0.0)
            if "initial_lr" not in group:  # a scheduler leaves this key when it takes over, as that of SWA does
                group["lr"] = lr * group["rate"]

    def on_train_start(self) -> None:
        self._set_rates(self.trainer.optimizers[0], self.global_step)  # a restored one has its checkpoint's values
        self._start_clock()

    def on_train_end(self) -> None:
        self.model.dropout.generator = None

    def on_train_epoch_start(self) -> None:
        self._start_clock()

    def on_train_batch_start(self, batch: Tensor, batch_idx: int) -> None:
        if self.model.dropout.rate:  # a checkpoint holds no random state
            random = stream(Purpose.DROPOUT, self.seed, self.trainer.fit_loop.total_batch_idx, self.global_rank)
            self.model.dropout.generator = torch.Generator(self.device).manual_seed(int(random.integers(2**63)))

    def training_step(self, batch: Tensor) -> Tensor:
        loss = cross_entropy(self(batch[:, :-1]).flatten(0, 1).float(), batch[:, 1:].flatten())
        self._losses.append(loss.detach() * getattr(self.corpus, "tokens_per_character", 1))
        self._tokens += batch[:, 1:].numel() * self.trainer.world_size
        return loss

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        """Logs here, and not at the batch's end, which would be after a callback has saved this step."""
        step = self.global_step + 1
        lr = next(group["lr"] for group in self.trainer.optimizers[0].param_groups if group["rate"] == 1)
        super().optimizer_step(*args, **kwargs)
        self._set_rates(self.trainer.optimizers[0], step)
        loss, self._losses = torch.stack(self._losses).mean(), []
        self.trainer.callback_metrics["train/loss"] = loss  # for monitors. `self.log` would cost a tenth of a step
        if step % (self.trainer.log_every_n_steps or math.inf) == 0:  # type: ignore[attr-defined]
            mean = float(self.trainer.strategy.reduce(loss.clone()))
            speed = self._tokens / (time.perf_counter() - self._clock)
            self._record({"train/loss": mean, "train/lr": lr, "train/tokens_per_second": speed}, step)
            self._start_clock()

    def _start_clock(self) -> None:
        self._clock, self._tokens = time.perf_counter(), 0

    def on_validation_epoch_start(self) -> None:
        self._measured = self.as_model()
        self._means = {name: WeightedMean().to(self.device) for name in ("loss", "floor", "kl")}

    def validation_step(self, batch: Validation | Tensor) -> None:
        if isinstance(batch, Tensor):
            batch = Validation(batch[:, :-1], batch[:, 1:], torch.ones_like(batch[:, 1:]))
        self._scored = ["loss", "floor", "kl"] if batch.has_truth else ["loss"]
        if len(batch.inputs):
            with torch.autocast(self.device.type, enabled=False):
                for name, values in losses(self._measured(batch.inputs).to(self.device), batch).items():
                    self._means[name].update(values, batch.weights.float())

    def on_validation_epoch_end(self) -> None:
        means = {f"val/{name}": float(self._means[name].compute()) for name in self._scored}
        del self._measured
        fitting = self.trainer.state.fn == "fit"
        if fitting:
            self._record(means, self.global_step)
        self.log_dict(means, logger=not fitting, prog_bar=True)  # `validate` returns what goes to loggers this way

    def _record(self, values: dict[str, float], step: int) -> None:
        """Logs at the optimizer's step. Lightning's own count for loggers shifts on a resume."""
        if not all(map(math.isfinite, values.values())):
            raise FloatingPointError(f"The loss became NaN or infinite by step {step}. Try a lower --model.lr.")
        self.trainer.callback_metrics.update({name: torch.tensor(value) for name, value in values.items()})
        for logger in self.loggers:
            logger.log_metrics(values, step=step)
