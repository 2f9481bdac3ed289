"""A model from Hugging Face, or from a folder that transformers saved."""

import operator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from minigpt import limits
from minigpt.corpora.pretrained_tokenizer import PretrainedTokenizer
from minigpt.corpora.tokenizer import Vocabulary
from minigpt.corpora.windows import Validation, consecutive
from minigpt.decoding import settings
from minigpt.decoding.prompt import Prompt, split_inside_a_token
from minigpt.decoding.sampler import Sampler
from minigpt.interfaces import Framing
from minigpt.limits import InputError
from minigpt.models.pretrained import Pretrained
from minigpt.runs.checkpoint import KEY
from minigpt.runs.hub import load_pretrained
from minigpt.runs.own_tokens import OwnTokensRun
from minigpt.runs.run import Run

LONGEST_SCORED_WINDOW = 1024


def open_pretrained(name: str, chat: bool) -> Run:
    model, tokenizer = load_pretrained(name)
    if chat and not tokenizer.chat_template:
        raise InputError(f"{name} has no chat template. Leave out --chat, or use a model made for chat.")
    if about := getattr(model.config, KEY, None):
        return ExportedRun(name, model, about)
    return PretrainedRun(name, model, tokenizer, chat)


class TransformersRun(Run):
    """A run whose model transformers loaded: an export of ours, or a pretrained model."""

    def __init__(self, name: str, model: Any) -> None:
        self.name, self.path, self.prompt = name, Path(name), ""
        self.model, self.samplers = model, settings.samplers_from(settings.DEFAULT)
        self.generation_config = model.generation_config.to_diff_dict()

    def files(self) -> list[Path]:
        return list(self.path.iterdir()) if self.path.is_dir() else []

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Run({self.name!r}, parameters={self.parameter_count})"


class ExportedRun(TransformersRun, OwnTokensRun):
    """An export of ours. It reads prompts and texts exactly as its run does."""

    def __init__(self, name: str, model: Any, about: dict[str, Any]) -> None:
        super().__init__(name, model)
        self.tokenizer = Vocabulary(about["tokens"], about["merges"])
        self.framing = Framing(tuple(about["lead_in"]), about["end"])
        self.prompt, self.sample_length = about["prompt"], about["sample_length"]
        self.samplers = [Sampler(**setting) for setting in about["samplers"]]

    def as_model(self) -> Pretrained:
        return Pretrained(self.model, len(self.tokenizer))


class PretrainedRun(TransformersRun):
    """Someone else's model, with its own tokenizer. The *prefix* is what that tokenizer puts before every text."""

    tokenizer: PretrainedTokenizer
    scored_length = 24

    def __init__(self, name: str, model: Any, tokenizer: Any, chat: bool) -> None:
        super().__init__(name, model)
        self.chat = chat
        self.tokenizer = PretrainedTokenizer(tokenizer, min(len(tokenizer), model.config.get_text_config().vocab_size))
        self.ends = self._known(model.generation_config.eos_token_id, tokenizer.eos_token_id)
        self._empty_prompt_choices = self._known(
            model.generation_config.bos_token_id, tokenizer.bos_token_id, *self.ends
        )

    def _known(self, *stated: int | list[int] | None) -> tuple[int, ...]:
        """Returns the ids that a config states and the model has, each once."""
        ids = [token for each in stated for token in (each if isinstance(each, list) else [each])]
        return tuple(dict.fromkeys(token for token in ids if token is not None and token < len(self.tokenizer)))

    def as_model(self) -> Pretrained:
        return Pretrained(self.model, len(self.tokenizer), self.tokenizer.prefix)

    def encode_prompt(self, text: str) -> Prompt:
        """Splits the prompt as transformers does. If there is no prefix, an empty prompt becomes the start token."""
        if self.chat:
            ids = self.tokenizer.encode(self._in_chat_template(text), start=False)
        else:
            ids = self.tokenizer.encode(text) or list(self._empty_prompt_choices[:1])
        if not ids:
            raise InputError(f"{self.name} has no token to start from. Give a --prompt.")
        prefix = self.tokenizer.prefix if text or self.chat else ids
        return Prompt(ids, self.tokenizer, self.ends, lead_in=len(prefix) if ids[: len(prefix)] == prefix else 0)

    def _in_chat_template(self, text: str) -> str:
        turns = [{"role": "user", "content": text}]
        if self.system is not None:
            limits.check_type("system", self.system, str)
            turns.insert(0, {"role": "system", "content": self.system})
        try:
            whole = self.tokenizer.wrapped.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        except (jinja2.TemplateError, ValueError, TypeError) as error:
            raise InputError(f"The chat template of {self.name} refused the prompt: {str(error)[:200]}") from None
        if self.system and self.system.strip() not in whole:
            raise InputError(f"The chat template of {self.name} drops a system prompt. Put its text in the prompt.")
        return whole

    def continuation(self, prompt: str, text: str) -> tuple[Prompt, list[int]]:
        given = self.prepare(prompt)
        if self.chat:
            return given, self._encode_after(self._in_chat_template(prompt), text)
        whole = self.tokenizer.encode(prompt + text)
        shared = sum(1 for _ in takewhile(bool, map(operator.eq, given.ids, whole)))  # the ids that both start with
        last_typed = "".join(self.tokenizer.tokens[token] for token in given.ids[shared:])
        if shared and (split := split_inside_a_token([self.tokenizer.tokens[i] for i in whole[shared:]], last_typed)):
            place, tail = split
            return replace(given, ids=whole[: shared + place], tail=tail), whole[shared + place :]
        return given, self._encode_after(prompt, text)

    def _encode_after(self, before: str, text: str) -> list[int]:
        """Some tokenizers put a space before a text that stands alone, so the text is encoded after something."""
        for context in (before, "\n\0"):  # if the text joins the last token of `before`, no token joins a NUL
            context_ids, both = (self.tokenizer.encode(each, start=False) for each in (context, context + text))
            if both[: len(context_ids)] == context_ids:
                return both[len(context_ids) :]
        return self.tokenizer.encode(text, start=False)

    def notes_on(self, prompt: Prompt) -> list[str]:
        if self.chat or self.tokenizer.tokens[prompt.ids[-1]].strip(" "):
            return []
        return [
            "The prompt ends in a space. This tokenizer joins a space to the word after it, so the model rarely saw "
            "one alone, and its next token will be odd. Leave the space out."
        ]

    def clean(self, text: str) -> str:
        return text

    def windows(self, text: str) -> Validation:
        prefix, ids = self.tokenizer.prefix, self.tokenizer.encode(text)
        decoder = self.tokenizer.streaming_decoder()
        sizes = [len(decoder(token)) for token in ids[len(prefix) :]]
        context = min(self.as_model().context, LONGEST_SCORED_WINDOW, max(len(prefix) + 1, len(ids) - 1))
        return consecutive(
            np.array(ids[len(prefix) :], dtype=np.int64), np.array(sizes, dtype=np.int32), context, prefix
        )
