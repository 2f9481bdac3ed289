"""What the training command says when it starts and ends."""

import math
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer
from rich.text import Text

from callbacks import Samples
from lightning_modules import GPTModule
from minigpt import Language
from minigpt.corpora.text import Text as Corpus
from minigpt.scores.meanings import OF_TEXTS, as_text
from minigpt.support.display import show_argument, show_line, show_token, show_typed
from minigpt.support.terminal import Terminal
from training.layers import Plan

SHOWN_TOKENS, SHOWN_CHARACTERS = 8, 56
TEXTS = 320  # so that a share which every text counts towards is known to be over 0.99


def show_start(folder: Path, plan: Plan, module: GPTModule, trainer: Trainer) -> None:
    parameters = sum(weight.numel() for weight in module.model.parameters())
    verb = f"Resuming at step {plan.origin.step}:" if plan.origin.step else "Training"
    device = trainer.strategy.root_device.type
    if trainer.world_size > 1:
        device = f"{trainer.world_size} × {device}"
    what = f"a {module.model.shape.block} MiniGPT of {parameters:,} parameters on {_corpus(plan.corpus)}"
    Terminal().say(show_line(f"{verb} {what} ({device}, {trainer.precision}), in {folder}"))
    if isinstance(plan.corpus, Corpus):
        Terminal().say("\n".join(plan.corpus.describe()))


def _corpus(corpus: Language | Corpus) -> str:
    if isinstance(corpus, Language):
        return corpus.name
    return (
        f"{corpus.name}, in {len(corpus.tokenizer):,} {'subword tokens' if corpus.tokenizer.merges else 'characters'}"
    )


def show_results(module: GPTModule, samples: Samples, metrics: Mapping[str, Any]) -> None:
    terminal, report = Terminal(), samples.report
    assert report and samples.observer
    loss, logits, truth = float(metrics["val/loss"]), report.next_token.logits, report.next_token.truth
    if truth is None:
        bits, trigram = loss / math.log(2), metrics["bits_per_character/trigram"]
        terminal.say(f"\nval/loss {loss:.4f}, or {bits:.2f} bits per character. Counting trigrams gives {trigram:.2f}.")
    else:
        terminal.say(f"\nval/loss {loss:.4f} = floor {metrics['val/floor']:.4f} + kl {metrics['val/kl']:.1e}")

    rows = {"learned": logits.softmax(-1)} | ({} if truth is None else {"true": truth})
    shown = logits.argsort(descending=True)[:SHOWN_TOKENS].tolist()
    shown = sorted(shown) if len(logits) <= SHOWN_TOKENS else shown
    terminal.say()
    terminal.table(
        [
            f'after "{show_typed(samples.observer.prompt[-20:])}"',
            *(show_token(report.next_token.tokens[i]) for i in shown),
        ],
        ([name, *(f"{probs[i]:.3f}" for i in shown)] for name, probs in rows.items()),
    )

    names = ["repeated", "copied"] if truth is None else list(OF_TEXTS)
    scores, language = report.scores, samples.observer.corpus
    terminal.say()
    if isinstance(language, Language):
        scorer = replace(samples.observer.texts, texts=TEXTS)
        overall, scores = scorer(module.eval().as_model(), samples.samplers)
        terminal.say(f"From {TEXTS} texts of {scorer.length} tokens. The truth's entropy is {overall['entropy']:.3f}.")
    cells = [
        [sampler.label, *(as_text(row, name, with_error=False) for name in names)]
        for sampler, row in zip(samples.samplers, scores, strict=True)
    ]
    used = sum(max(map(len, column)) + 2 for column in zip(["sampler", *names], *cells, strict=True))
    is_list = isinstance(language, Corpus) and language.is_list
    texts = [Text(show_line(", ".join(written.texts) if is_list else written.texts[0])) for written in report.written]
    for text in texts:
        text.truncate(max(12, min(SHOWN_CHARACTERS, terminal.width - used - 1)))
    rows_shown: list[list[str | Text]] = [[*row, text] for row, text in zip(cells, texts, strict=True)]
    terminal.table(["sampler", *names, "sample"], rows_shown, left=(0, len(names) + 1))
    if isinstance(language, Language) and samples.window and (hidden := language.hidden_from(samples.window)) >= 5e-4:
        terminal.say(
            f"\nA context of {samples.window} hides {hidden:.3f} nats a token of this language, so even a perfect "
            "model errs in whole texts. A larger --model.context hides less."
        )


def show_next_steps(folder: Path, resume: str) -> None:
    terminal, run = Terminal(), show_argument(folder)
    terminal.say(f"\nWatch:   {_program('minigpt')} board {run}")
    terminal.say(f"Sample:  {_program('minigpt')} sample {run} --temperature 0.8")
    terminal.say(f"Resume:  {resume}")


def resume_command(folder: Path, flags: str) -> str:
    return f"{_program('minigpt-train')} --resume {show_argument(folder)} {flags}".rstrip()


def _program(name: str) -> str:
    """A command as it must be typed: with its folder, if the environment is not activated."""
    scripts = Path(sys.executable).parent
    if str(scripts) in os.get_exec_path() or not any(scripts.glob(f"{name}*")):
        return name
    path = show_argument((scripts.relative_to(Path.cwd()) if scripts.is_relative_to(Path.cwd()) else scripts) / name)
    in_powershell = os.name == "nt" and "MSYSTEM" not in os.environ
    return f"& {path}" if in_powershell and path[0] in "'\"" else path  # or PowerShell would print it
