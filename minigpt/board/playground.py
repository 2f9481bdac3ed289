"""The playground's answers. Each is what a command gives, and says which command."""

import math
import re
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from minigpt import limits
from minigpt.board.catalog import Catalog
from minigpt.decoding.drawing import pick, uniforms
from minigpt.decoding.options import COMMON, ORDERS, RANGES
from minigpt.decoding.sample import Length, Sample
from minigpt.decoding.sampler import Sampler
from minigpt.decoding.settings import FIELDS, help_for
from minigpt.explaining.explanation import explain
from minigpt.explaining.trail import Trail
from minigpt.limits import InputError
from minigpt.runs.loading import checkpoint_in, load, load_trained
from minigpt.runs.run import Run
from minigpt.scores.inspection import inspect_samples
from minigpt.searches.writing import Writer
from minigpt.support.display import show_argument, show_text, show_typed

Asked = dict[str, Any]
DRAWS = 1000


class Playground:
    """A request names a `run`, a `model` or `logits`, with a `prompt`, one or two `settings` and a `seed`."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog

    def controls(self, asked: Asked) -> dict[str, Any]:
        controls = []
        for name, allowed in RANGES.items():
            low, high = allowed.slider
            step = 1 if allowed.whole else 10 ** math.floor(math.log10((high - low) / 100))
            about = {"name": name, "help": help_for(name), "default": FIELDS[name], "common": name in COMMON}
            controls.append(about | {"low": low, "high": high, "step": step})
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
            explanation = explain(logits, samplers, tokens, written, draws, seed)
            pieces = [f"{tokens[token]} " for token in written]
            words = ["--logits", *map(repr, logits), "--tokens", *map(show_typed, tokens)]
            if written:
                words += ["--history", *(show_typed(tokens[token]) for token in written)]
        else:
            run, words, prompt, trail = self._source(asked)
            explanation = run.explain(trail, samplers, draws, seed, written=written)
            sample = Sample(trail.prompt, Length())
            for token in written:
                sample.add(token)
            pieces = [
                "∎" if token in trail.prompt.ends else piece
                for token, piece in zip(written, sample.pieces, strict=True)
            ]
            words += ["--written", *map(str, written)] if written else []
        uniform = next(islice(uniforms(seed), len(written), None))  # as `minigpt sample` has it here
        words += ["--draws", str(draws), "--seed", str(seed)] if draws else []
        return explanation.as_json(explanation.choose_rows(also=asked.get("chosen"))) | {
            "prompt": prompt,
            "pieces": [show_text(piece) for piece in pieces],
            "drawn": [pick(outcome.probs, uniform) for outcome in explanation.outcomes],
            "command": _command("explain", words, samplers),
        }

    def write(self, asked: Asked) -> dict[str, Any]:
        """A sample under each setting, on the same random numbers."""
        samplers, seed, length = _samplers(asked), asked["seed"], asked["length"]
        limits.check("length in the tab", length)
        limits.check_whole("seed", seed, least=0)
        run, words, _, trail = self._source(asked)
        samples = []
        for sampler in samplers:
            (sample,) = Writer(trail.model, trail.prompt, sampler, Length(length), seed).write(1)
            _, probs = trail.retrace(sampler, sample.ids)
            wrong = inspect_samples([[sample.text]], run.language, trail.prompt)[0].marks[0]
            tokens = [
                {"id": token, "text": "∎" if token in trail.prompt.ends else show_text(piece), "p": p}
                for token, piece, p in zip(sample.ids, sample.pieces, probs, strict=True)
            ]
            command = _command("sample", [*words, "--length", str(length), "--seed", str(seed)], [sampler])
            samples.append(
                {
                    "label": sampler.label,
                    "tokens": tokens,
                    "impossible": wrong[0][0] if wrong else None,
                    "command": command,
                }
            )
        return {"samples": samples}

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


def _command(name: str, words: list[Any], samplers: list[Sampler]) -> str:
    if len(samplers) == 1:
        flags = [
            word for key, value in (samplers[0].setting or {"temperature": 1}).items() for word in (f"--{key}", value)
        ]
    else:
        listed = yaml.safe_dump([sampler.setting for sampler in samplers], default_flow_style=True, width=10**6)
        flags = ["--samplers", listed.strip()]
    return " ".join(["minigpt", name, *map(show_argument, [*words, *flags])])
