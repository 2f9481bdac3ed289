"""Trains MiniGPT. Installed as `minigpt-train`; see `python train.py --help`."""

from collections.abc import Sequence

from minigpt.process import command, quick_imports


def main(arguments: Sequence[str] | None = None) -> None:
    with command("minigpt-train"):
        with quick_imports():
            from callbacks import Checkpoints, Progress, Samples
            from datamodules import CorpusDataModule, LanguageDataModule, TextDataModule
            from lightning_modules import GPTModule
            from minigpt.language import Language
            from minigpt.settings import samplers_from
            from training import Parts, Plan, RunCLI

        def build(plan: Plan) -> Parts:
            corpus, config = plan.corpus, plan.config
            seed, data = config.seed_everything, config.data
            module = GPTModule(len(corpus.tokenizer), seed, **config.model)
            batches = (module.model.context, data.batch_size, data.steps_per_epoch, seed)
            datamodule: CorpusDataModule
            if isinstance(corpus, Language):
                datamodule = LanguageDataModule(corpus, *batches, data.corpus_size)
            else:
                datamodule = TextDataModule(corpus, *batches)
            samplers = samplers_from(config.samplers)
            samples = Samples(
                corpus,
                datamodule.validation,
                samplers,
                config.prompt,
                config.samples,
                config.length,
                seed,
                plan.hparams,
            )
            return Parts(module, datamodule, samples, Progress(), Checkpoints(config.save_seconds))

        RunCLI(build, arguments).train()


if __name__ == "__main__":
    main()
