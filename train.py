"""Trains MiniGPT. Installed as `minigpt-train`; see `python train.py --help`."""

from collections.abc import Sequence

from minigpt.support.process import command, quick_imports

with quick_imports():
    from lightning.pytorch import Callback

    from callbacks import Checkpoints, Progress, Samples, Signals, StepLimit, TrigramBaseline
    from datamodules import CorpusDataModule, LanguageDataModule, TextDataModule
    from lightning_modules import GPTModule
    from minigpt import Language
    from minigpt.corpora.text import Text
    from minigpt.models.bigrams import start_from_bigrams
    from minigpt.models.weights import copy_weights, draw_weights
    from training import Plan, RunCLI


def build(plan: Plan) -> tuple[GPTModule, CorpusDataModule, list[Callback]]:
    """Returns the parts of a run. `plan.config` holds the flags, over the config files, the preset and the recipe."""
    config = plan.config
    seed = config.seed_everything
    batching = (config.model.context, config.data.batch_size, config.data.steps_per_epoch, seed)
    data: CorpusDataModule
    if isinstance(plan.corpus, Language):
        data = LanguageDataModule(plan.corpus, *batching, config.data.corpus_size)
    else:
        data = TextDataModule(plan.corpus, *batching, config.data.bpe_dropout)

    module = GPTModule(data.vocabulary, seed, **config.model)
    draw_weights(module.model, seed)
    if plan.base:
        copy_weights(module.model, data.tokenizer.tokens, plan.base.model, plan.base.tokenizer.tokens)
    elif isinstance(plan.corpus, Text) and data.tokenizer.merges and module.model.modern:
        start_from_bigrams(module.model, plan.corpus.train, seed)

    callbacks: list[Callback] = [
        Samples(config.samplers, config.prompt, config.samples, config.length, seed),
        TrigramBaseline(),
        StepLimit(),
        Checkpoints(config.save_seconds, plan.settings),
        Signals(),
    ]
    if config.trainer.enable_progress_bar is not False:
        callbacks.append(Progress())
    return module, data, callbacks


def main(arguments: Sequence[str] | None = None) -> None:
    with command("minigpt-train"):
        RunCLI(build, arguments).run()


if __name__ == "__main__":
    main()
