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
from minigpt.explaining.rows import choose_rows
from minigpt.runs.checkpoint import read_checkpoint
from minigpt.runs.folder import RunFolder
from minigpt.scores.epoch_report import Report
from minigpt.scores.names import OF_TEXTS, as_text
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
    """Prints the loss, the first token's probabilities, and each sampler's scores beside a sample."""
    terminal, report, reporter = Terminal(), samples.report, samples.reporter
    assert report and reporter
    loss = float(metrics["val/loss"])
    if report.next_token.truth is None:
        bits, trigram = loss / math.log(2), metrics["bits_per_character/trigram"]
        terminal.say(f"\nval/loss {loss:.4f}, or {bits:.2f} bits per character. Counting trigrams gives {trigram:.2f}.")
    else:
        terminal.say(f"\nval/loss {loss:.4f} = floor {metrics['val/floor']:.4f} + kl {metrics['val/kl']:.1e}")
    terminal.say()
    _show_next_token(terminal, report)
    terminal.say()

    names, scores = ["repeated", "copied"], report.scores
    if reporter.text_scorer:
        scorer = replace(reporter.text_scorer, texts=TEXTS)
        overall, scores = scorer(module.eval().as_model(), samples.samplers)
        names = list(OF_TEXTS)
        terminal.say(f"From {TEXTS} texts of {scorer.length} tokens. The truth's entropy is {overall['entropy']:.3f}.")
    cells = [
        [sampler.label, *(as_text(row, name, with_error=False) for name in names)]
        for sampler, row in zip(samples.samplers, scores, strict=True)
    ]
    is_list = isinstance(reporter.corpus, Corpus) and reporter.corpus.is_list
    texts = [", ".join(written.texts) if is_list else written.texts[0] for written in report.written]
    _show_samplers(terminal, ["sampler", *names], cells, texts)
    for sampler, failed in zip(samples.samplers, report.failed, strict=True):
        if any(failed):
            terminal.say(f"{sum(failed)} of the {len(failed)} samples of {sampler.label} failed their constraint.")
        if sampler.is_constrained and reporter.text_scorer:
            terminal.say(f"{sampler.label} is judged against the truth conditioned on its constraint.")

    if isinstance(reporter.corpus, Language) and (hidden := reporter.corpus.hidden_from(module.context)) >= 5e-4:
        terminal.say(
            f"\nA context of {module.context} hides {hidden:.3f} nats per token of this language, so even a perfect "
            "model errs in whole texts. A larger --model.context hides less."
        )


def _show_next_token(terminal: Terminal, report: Report) -> None:
    """Shows the tokens that the model or the truth finds likeliest. A small vocabulary is shown whole, in its order."""
    explanation, prompt = report.next_token, report.prompt
    columns = {"learned": explanation.logits.softmax(-1)}
    if explanation.truth is not None:
        columns["true"] = explanation.truth
    rows = choose_rows(explanation.logits, list(columns.values()), SHOWN_TOKENS)
    shown = (rows.shown if len(rows.rest) else rows.shown.sort().values).tolist()
    heading = f'after "{show_typed(prompt.tokenizer.decode(prompt.typed_ids)[-20:])}"'
    terminal.table(
        [heading, *(show_token(explanation.tokens[token]) for token in shown)],
        ([name, *(f"{probs[token]:.3f}" for token in shown)] for name, probs in columns.items()),
    )
    if prompt.tail:
        terminal.say(f'The prompt goes on with "{show_typed(prompt.tail)}", so only tokens that start so are counted.')


def _show_samplers(terminal: Terminal, headings: list[str], cells: list[list[str]], samples: list[str]) -> None:
    used = sum(max(map(len, column)) + 2 for column in zip(headings, *cells, strict=True))
    texts = [Text(show_line(sample)) for sample in samples]
    for text in texts:
        text.truncate(max(12, min(SHOWN_CHARACTERS, terminal.width - used - 1)))
    rows: list[list[str | Text]] = [[*row, text] for row, text in zip(cells, texts, strict=True)]
    terminal.table([*headings, "sample"], rows, left=(0, len(headings)))


def show_which_weights(folder: RunFolder, step: int) -> None:
    """The summary is of the last weights, and commands load the best ones. This says so where they differ."""
    best = folder.best_checkpoint()
    best_step = read_checkpoint(best)["global_step"] if best else step
    if best_step != step:
        Terminal().say(
            f"\nThese results are of step {step}, which is {show_line(str(folder.last))}. Commands that are given the "
            f"folder load best.ckpt, from step {best_step}, where val/loss was lowest."
        )


def show_next_steps(folder: Path, resume: str) -> None:
    terminal, run = Terminal(), show_argument(folder)
    terminal.say(f"\nWatch:   {_program('minigpt')} board {run}")
    terminal.say(f"Sample:  {_program('minigpt')} sample {run} --temperature 0.8")
    terminal.say(f"Resume:  {resume}")


def resume_command(folder: Path, flags: str) -> str:
    return f"{_program('minigpt-train')} --resume {show_argument(folder)} {flags}".rstrip()


def _program(name: str) -> str:
    """Returns a command as it must be typed: with its folder, if the environment is not activated."""
    scripts = Path(sys.executable).parent
    if str(scripts) in os.get_exec_path() or not any(scripts.glob(f"{name}*")):
        return name
    path = show_argument((scripts.relative_to(Path.cwd()) if scripts.is_relative_to(Path.cwd()) else scripts) / name)
    in_powershell = os.name == "nt" and "MSYSTEM" not in os.environ
    return f"& {path}" if in_powershell and path[0] in "'\"" else path  # or PowerShell would print it
