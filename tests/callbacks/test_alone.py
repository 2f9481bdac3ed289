"""The Lightning parts under a stock Trainer."""

import csv
import json
from pathlib import Path

import pytest
import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint, StochasticWeightAveraging
from lightning.pytorch.loggers import CSVLogger

import minigpt
from callbacks import Checkpoints, Samples, Signals, TrigramBaseline
from datamodules import LanguageDataModule, TextDataModule
from lightning_modules import GPTModule
from tests.runs import events

QUIET = {"accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False}


def small_data():
    return LanguageDataModule("abc", batch_size=32, steps_per_epoch=10)


class Bigrams(LightningModule):
    """With more logits than tokens, dropout, and a part that is kept in eval mode."""

    def __init__(self):
        super().__init__()
        self.table, self.dropout, self.norm = torch.nn.Embedding(6, 6), torch.nn.Dropout(0.5), torch.nn.BatchNorm1d(6)
        self.kept_off = torch.nn.Dropout().eval()

    def forward(self, ids):
        torch.rand(1)
        return self.norm(self.kept_off(self.dropout(self.table(ids))).mT).mT

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self(batch[:, :-1]).mT, batch[:, 1:])

    def validation_step(self, batch):
        self.log("mine", self.training_step(batch))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.1)


def test_the_parts_train_and_their_checkpoint_loads_both_ways():
    trainer = Trainer(max_epochs=4, callbacks=[Samples()], **QUIET)
    trainer.fit(GPTModule(vocabulary=4), LanguageDataModule("abc"))
    path = trainer.checkpoint_callback.best_model_path
    module, run = GPTModule.load_from_checkpoint(path), minigpt.load(path)
    assert run.next_token_probs("AB")["C"] == pytest.approx(0.6, abs=0.02)
    (found,) = Trainer(callbacks=[Samples()], logger=False, **QUIET).validate(module, LanguageDataModule("abc"))
    assert found["val/kl"] == pytest.approx(run.score([])["kl"], abs=1e-6)
    assert found["tv/greedy"] == pytest.approx(0.1333, abs=0.001)
    logged = events(trainer.log_dir)
    assert len(logged["next_token"]) == len(logged["samples/greedy/text_summary"]) == 5


def test_samples_changes_nothing_in_a_users_module():
    def outcome(*callbacks):
        torch.manual_seed(0)
        module = Bigrams()
        Trainer(max_epochs=2, callbacks=list(callbacks), logger=CSVLogger("."), **QUIET).fit(module, small_data())
        return module.state_dict(), torch.get_rng_state(), [each.training for each in module.modules()]

    torch.testing.assert_close(outcome(), outcome(Samples()), rtol=0, atol=0)
    assert "tv/T=1" in Path("lightning_logs/version_1/metrics.csv").read_text()


def test_samples_on_the_users_own_data():
    class Words:
        def encode(self, text):
            return ["abcdef".index(word[0]) for word in text.split()]

        def decode(self, ids):
            return " ".join("abcdef"[i] * 2 for i in ids)

    data = torch.utils.data.DataLoader(torch.arange(6).repeat(64, 2), batch_size=4)
    with pytest.raises(ValueError, match=r"Samples\(tokenizer="):
        Trainer(max_epochs=1, callbacks=[Samples()], **QUIET).fit(Bigrams(), data)
    samples = Samples([minigpt.Sampler(temperature=0)], "aa bb", 1, 10, tokenizer=Words(), context=4)
    trainer = Trainer(max_epochs=3, callbacks=[samples], **QUIET)
    trainer.fit(Bigrams(), data)
    assert json.loads(Path(trainer.log_dir, "samples.jsonl").read_text().splitlines()[-1])["text"] == " cc dd ee "


@pytest.mark.parametrize("score", ["train/loss", "val/kl", "tv/T=1"])
@pytest.mark.parametrize("interval", [1.0, 0.5])
def test_any_logged_score_can_be_monitored(score, interval):
    saver, stopper = ModelCheckpoint(monitor=score), EarlyStopping(score, stopping_threshold=99)
    trainer = Trainer(max_epochs=3, val_check_interval=interval, callbacks=[stopper, saver, Samples()], **QUIET)
    trainer.fit(GPTModule(), small_data())
    assert trainer.global_step == 10 * interval
    assert 0 < saver.best_model_score < 2


def test_a_rate_monitor_sees_the_rate_of_each_step():
    callbacks, module = [LearningRateMonitor("step")], GPTModule(lr=0.5, warmup=3)
    Trainer(max_epochs=1, callbacks=callbacks, logger=CSVLogger("."), log_every_n_steps=1, **QUIET).fit(
        module, small_data()
    )
    rows = csv.DictReader(Path("lightning_logs/version_0/metrics.csv").read_text().splitlines())
    seen = [float(row["lr-MuonAdamW"]) for row in rows if row["lr-MuonAdamW"]]
    assert seen == pytest.approx([module.rate(step) for step in range(10)])


def test_a_loader_outside_fit_gives_epochs_of_new_batches():
    loader = small_data().train_dataloader()
    batches = [*loader, *loader]
    assert len({batch.numpy().tobytes() for batch in batches}) == len(batches) == 20
    assert {batch.shape[1] for batch in [*batches, *small_data().val_dataloader()]} == {17}


def test_checkpoints_alone_writes_what_load_opens(text_file):
    data = TextDataModule(text_file, steps_per_epoch=3)
    with pytest.raises(ValueError, match=r"vocabulary=data\.vocabulary"):
        Trainer(max_epochs=1, **QUIET).fit(GPTModule(), data)
    trainer = Trainer(max_epochs=1, callbacks=[Checkpoints(), Signals(), TrigramBaseline()], **QUIET)
    trainer.fit(GPTModule(data.vocabulary), data)
    run = minigpt.load(trainer.checkpoint_callback.best_model_path)
    assert run.score([])["loss"] == pytest.approx(float(trainer.callback_metrics["val/loss"]), abs=1e-5)


def test_weight_averaging_keeps_its_own_rate():
    averaging = StochasticWeightAveraging(swa_lrs=0.003, swa_epoch_start=2, annealing_epochs=1)
    trainer = Trainer(max_epochs=4, callbacks=[averaging], log_every_n_steps=1, **QUIET)
    trainer.fit(GPTModule(), small_data())
    assert [rate for _, rate in events(trainer.log_dir)["train/lr"][-10:]] == pytest.approx([0.003] * 10)
    assert trainer.optimizers[0].param_groups[0]["lr"] == pytest.approx(0.003)


def test_a_remote_folder_is_refused_and_nothing_is_written():
    trainer = Trainer(
        max_epochs=1, callbacks=[Checkpoints()], default_root_dir="memory://bucket/run", logger=False, **QUIET
    )
    with pytest.raises(ValueError, match="local disk"):
        trainer.fit(GPTModule(), small_data())
    assert not list(Path().iterdir())
