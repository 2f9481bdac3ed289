"""The playground's answers. Each is what a command gives, and says which command."""

import math
import re
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import yaml

from minigpt import limits
from minigpt.board.catalog import Catalog
from minigpt.decoding import tables
from minigpt.decoding.declaring import STAGES
from minigpt.decoding.explanation import Explanation, explain
from minigpt.decoding.fast_sampling import pick
from minigpt.decoding.generation import uniforms_of
from minigpt.decoding.sampler import ORDERS, Sampler
from minigpt.decoding.settings import FIELDS
from minigpt.decoding.trail import Trail, retrace
from minigpt.decoding.writing import Sample, write
from minigpt.limits import InputError
from minigpt.runs.loading import checkpoint_in, load, load_trained
from minigpt.runs.run import Run
from minigpt.scores.written import judge
from minigpt.support.display import show_argument, show_text, show_token, show_typed

Asked = dict[str, Any]
DRAWS = 1000


class Playground:
    """A request names a `run`, a `model` or `logits`, with a `prompt`, one or two `settings` and a `seed`."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog

    def controls(self, asked: Asked) -> dict[str, Any]:
        controls = []
        for stage in STAGES.values():
            for option in (stage.option, *stage.also):
                (low, high), whole = option.values.usual, option.values.whole
                about = {"name": option.name, "help": option.help, "default": option.default, "low": low, "high": high}
                step = 1 if whole else 10 ** math.floor(math.log10((high - low) / 100))
                controls.append(about | {"step": step, "common": stage.common and option is stage.option})
        return {"controls": controls, "orders": list(ORDERS)}

    def explain(self, asked: Asked) -> dict[str, Any]:
        """The choice that comes after the `written` ids."""
        samplers, seed, written = _samplers(asked), asked["seed"], asked["written"]
        limits.check("written tokens", len(written), least=0)
        if not all(type(token) is int and token >= 0 for token in written):
            raise InputError("The written tokens must be ids.")
        draws, prompt = DRAWS if asked.get("count") else 0, ""
        if "logits" in asked:
            tokens, logits = _typed(asked["logits"])
            if max(written, default=0) >= len(tokens):
                raise InputError("A written token is no longer among the logits. Clear them.")
            found = explain(logits, samplers, tokens, written, draws, seed)
            pieces = [f"{tokens[token]} " for token in written]
            words = ["--logits", *map(repr, logits), "--tokens", *map(show_typed, tokens)]
            if written:
                words += ["--history", *(show_typed(tokens[token]) for token in written)]
        else:
            run, words, prompt, trail = self._source(asked)
            found = run.explain(trail, samplers, draws, seed, written=written)
            sample = Sample(run.tokenizer, trail.prompt, limits.MOST["length"])
            pieces = [sample.add(token) or ("∎" if token in trail.prompt.ends else "") for token in written]
            words += ["--written", *map(str, written)] if written else []
        uniform = next(islice(uniforms_of(seed, range(1)), len(written), None))  # as `minigpt sample` has it here
        words += ["--draws", str(draws), "--seed", str(seed)] if draws else []
        return _as_rows(found, asked.get("chosen")) | {
            "prompt": prompt,
            "pieces": [show_text(piece) for piece in pieces],
            "drawn": [int(pick(outcome.probs[None], uniform)) for outcome in found.outcomes],
            "command": _command("explain", words, samplers),
        }

    def write(self, asked: Asked) -> dict[str, Any]:
        """A sample under each setting, on the same random numbers."""
        samplers, seed, length = _samplers(asked), asked["seed"], asked["length"]
        limits.check("length in the tab", length)
        limits.check_whole("seed", seed, least=0)
        run, words, _, trail = self._source(asked)
        found = []
        for sampler in samplers:
            sample = Sample(run.tokenizer, trail.prompt, length)
            for _ in write(trail.model, trail.prompt, [sampler], [[sample]], seed):
                pass
            probs = retrace(sampler, trail.prompt.ids, trail.logits(sample.ids[:-1]), sample.ids)[1]
            wrong = judge([[sample.text]], run.language, trail.prompt)[0].marks[0] if sample.text else []
            tokens = [
                {"id": token, "text": "∎" if token in trail.prompt.ends else show_text(piece), "p": p}
                for token, piece, p in zip(sample.ids, sample.pieces, probs, strict=True)
            ]
            command = _command("sample", [*words, "--length", str(length), "--seed", str(seed)], [sampler])
            found.append(
                {
                    "label": sampler.label,
                    "tokens": tokens,
                    "impossible": wrong[0][0] if wrong else None,
                    "command": command,
                }
            )
        return {"samples": found}

    def _source(self, asked: Asked) -> tuple[Run, list[Any], str, Trail]:
        """The run, the words that name it and the prompt to a command, the prompt, and its trail."""
        words: list[Any]
        if "run" in asked:
            file = self.catalog.inside(checkpoint_in(folder := self.catalog.run(asked["run"])))
            run, words = _trained(file, file.stat().st_mtime_ns), [folder]
        elif asked["model"] in self.catalog.models:
            run, words = _named(asked["model"]), [asked["model"]]
        else:
            raise InputError("That model was not named when the board started.")
        prompt = run.prompt if asked["prompt"] is None else asked["prompt"]
        limits.check("characters of a prompt in the tab", len(prompt), least=0)
        return run, [*words, "--prompt", show_typed(prompt)], prompt, _trail(run, prompt)


@lru_cache(4)
def _trained(file: Path, saved_at: int) -> Run:
    return load_trained(file)


@lru_cache(2)
def _named(name: str) -> Run:
    return load(name)


@lru_cache(1)
def _trail(run: Run, prompt: str) -> Trail:
    """So that moving a slider does not run the model."""
    return run.trail(prompt)


def _samplers(asked: Asked) -> list[Sampler]:
    """Built-in stages only: a request never names code."""
    if not 1 <= len(asked["settings"]) <= 2 or any(setting.keys() - set(FIELDS) for setting in asked["settings"]):
        raise InputError(f"Give one or two settings, of {', '.join(FIELDS)}.")
    samplers = {sampler.label: sampler for sampler in (Sampler(**setting) for setting in asked["settings"])}
    limits.check("beams in the tab", max(sampler.num_beams for sampler in samplers.values()))
    return list(samplers.values())


def _typed(text: str) -> tuple[list[str], list[float]]:
    """Lines of `token logit`, or bare logits."""
    tokens: list[str] = []
    logits = []
    for number, line in enumerate(text.replace("−", "-").splitlines(), 1):
        if not (words := line.split()):
            continue
        try:
            logits.append(float(words[-1]))
        except ValueError:
            cure = "Write a decimal point." if re.fullmatch(r"-?\d+,\d+", words[-1]) else "Write it as: the 2.5"
            raise InputError(f"Line {number} does not end in a logit. {cure}") from None
        tokens.append(" ".join(words[:-1]) or str(len(tokens)))
    if not logits:
        raise InputError("Type a token and its logit on each line, as in: the 2.5")
    limits.check("logits in the tab", len(logits))
    return tokens, logits


def _as_rows(found: Explanation, chosen: int | None) -> dict[str, Any]:
    """The rows that `minigpt explain` shows, and the chosen token's. A column's last value is for the rest, if any."""
    shown, rest = tables.shown_tokens(found)
    if chosen is not None and chosen in rest:
        shown, rest = torch.cat((shown, rest[rest == chosen])), rest[rest != chosen]
    column = partial(tables.by_row, shown=shown, rest=rest)
    rows = [
        {"id": i, "name": show_token(found.tokens[i]), "rank": tables.rank(found.logits, i)} for i in shown.tolist()
    ]
    return {
        "title": found.title,
        "notes": found.notes,
        "rows": [*rows, {"id": None, "name": f"{len(rest):,} more"}] if len(rest) else rows,
        "model": column(found.logits.softmax(-1)),
        "truths": {heading: column(truth) for heading, truth in found.truths.items()},
        "outcomes": [
            {
                "label": outcome.label,
                "probs": column(outcome.probs),
                "counts": column(outcome.counts) if outcome.counts.any() else None,
                "stages": [
                    {"label": e.label, "probs": column(e.probs), "kept": column((~e.cut).int()), "why": e.why}
                    for e in outcome.effects
                ],
                "beams": [[show_typed(text), p] for text, p in outcome.beams[-2][: tables.MOST_BEAMS]]
                if outcome.beams
                else [],
            }
            for outcome in found.outcomes
        ],
    }


def _command(name: str, words: list[Any], samplers: list[Sampler]) -> str:
    if len(samplers) == 1:
        flags = [
            word for key, value in (samplers[0].setting or {"temperature": 1}).items() for word in (f"--{key}", value)
        ]
    else:
        listed = yaml.safe_dump([sampler.setting for sampler in samplers], default_flow_style=True, width=10**6)
        flags = ["--samplers", listed.strip()]
    return " ".join(["minigpt", name, *map(show_argument, [*words, *flags])])
