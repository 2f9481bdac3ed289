"""A model from Hugging Face, or from a folder that transformers saved. Only this file imports transformers."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from minigpt.corpora.foreign import ForeignTokenizer
from minigpt.corpora.windows import Validation, consecutive
from minigpt.decoding import settings
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.sampler import Sampler
from minigpt.limits import InputError
from minigpt.models.pretrained import Pretrained
from minigpt.runs.run import Run
from minigpt.scores.moments import Means

try:
    import transformers
    from huggingface_hub import errors as hub_errors
    from huggingface_hub.utils.tqdm import are_progress_bars_disabled, enable_progress_bars
    from transformers.convert_slow_tokenizer import bytes_to_unicode
except ImportError:
    raise InputError(
        'Pretrained models need transformers. In MiniGPT Lab\'s folder, run: pip install ".[pretrained]"'
    ) from None


class PretrainedRun(Run):
    tokenizer: "PretrainedTokenizer"
    usual_length = 24

    def __init__(self, name: str, chat: bool = False) -> None:
        self.name, self.path, self.prompt, self.chat = name, Path(name), "", chat
        with _quietly(), _short_errors(name):
            model, tokenizer = _load(name.removeprefix("hf:"), local=not name.startswith("hf:"))
        if chat and not tokenizer.chat_template:
            raise InputError(f"{name} has no chat template. Leave out --chat, or use a model made for chat.")
        self.model, self.samplers = model.eval(), settings.samplers_from(settings.DEFAULT)
        self.tokenizer = PretrainedTokenizer(tokenizer, min(len(tokenizer), model.config.get_text_config().vocab_size))
        stated = [model.generation_config.eos_token_id, tokenizer.eos_token_id]
        ends = [end for each in stated for end in (each if isinstance(each, list) else [each])]
        self.ends = tuple(dict.fromkeys(end for end in ends if end is not None and end < len(self.tokenizer)))

    def as_model(self) -> Pretrained:
        return Pretrained(self.model, len(self.tokenizer))

    def encode_prompt(self, text: str) -> Prompt:
        """As transformers would split it. An empty one is the token that comes before a document."""
        wrapped = self.tokenizer.wrapped
        if self.chat:
            turn = [{"role": "user", "content": text}]
            text = wrapped.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
        ids = self.tokenizer.encode(text, start=not self.chat)
        beginning = [token for token in (wrapped.bos_token_id, *self.ends) if token is not None][:1]
        if not ids and not beginning:
            raise InputError(f"{self.name} has no token to start from. Give a --prompt.")
        return Prompt(ids or beginning, self.ends)

    def clean(self, text: str) -> str:
        return text

    def windows(self, text: str) -> Validation:
        ids = np.array(self.tokenizer.encode(text), dtype=np.int64)
        spell = self.tokenizer.speller(ids[:1].tolist())
        sizes = np.array([len(spell(token)) for token in ids[1:].tolist()], dtype=np.int32)
        return consecutive(ids, sizes, min(self.as_model().context, 1024, max(1, len(sizes))))

    def own_scores(self, samplers: Sequence[Sampler], prompt: Prompt, windows: int | None) -> tuple[Means, list[Means]]:
        return {}, [{} for _ in samplers]

    def files(self) -> list[Path]:
        return list(self.path.iterdir()) if self.path.is_dir() else []

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Run({self.name!r}, parameters={sum(weight.numel() for weight in self.model.parameters())})"


class PretrainedTokenizer(ForeignTokenizer):
    def encode(self, text: str, start: bool = True) -> list[int]:
        """With the start token exactly once, if this tokenizer adds one."""
        if re.search("[\ud800-\udfff]", text):  # a shell makes these of bytes that are not UTF-8
            raise InputError("The text holds half a character. Give it in UTF-8.")
        ids, first = self.wrapped(text, add_special_tokens=False, verbose=False).input_ids, self.wrapped.bos_token_id
        adds_start = start and self.wrapped("a").input_ids[0] == first
        return [first, *ids] if adds_start and ids[:1] != [first] else ids

    def decode(self, ids: Sequence[int]) -> str:
        return self.wrapped.decode(list(ids), clean_up_tokenization_spaces=False)

    @cached_property
    def tokens(self) -> list[str]:
        """Each is decoded after another token, to keep its space. Part of a character is named by its bytes."""
        before = self.encode("a", start=False)[-1:]
        pairs, skip = [[*before, token] for token in range(self.size)], len(self.decode(before))
        backend = getattr(self.wrapped, "backend_tokenizer", None)
        texts = backend.decode_batch(pairs, skip_special_tokens=False) if backend else map(self.decode, pairs)
        names, byte_of = [text[skip:] for text in texts], {name: byte for byte, name in bytes_to_unicode().items()}
        for token in (token for token, name in enumerate(names) if "\ufffd" in name or not name):
            names[token] = stored = self.wrapped.convert_ids_to_tokens(token) or f"<{token}>"
            if byte_of.keys() >= set(stored):
                text = bytes(map(byte_of.__getitem__, stored)).decode(errors="surrogateescape")
                names[token] = "".join(f"<0x{ord(c) - 0xDC00:02X}>" if "\udc80" <= c <= "\udcff" else c for c in text)
        return names


def _load(source: str, local: bool) -> tuple[Any, Any]:
    how: dict[str, Any] = {"trust_remote_code": False, "local_files_only": local}
    config = transformers.AutoConfig.from_pretrained(source, **how)
    if config.is_encoder_decoder or type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        raise _NotCausal
    if any(name.endswith("ForMaskedLM") for name in config.architectures or ()):  # before its weights are fetched
        raise _NotCausal
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, **how)
    if not tokenizer("a").input_ids or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise FileNotFoundError("its tokenizer is missing")
    loader: Any = transformers.AutoModelForCausalLM
    model, report = loader.from_pretrained(source, dtype=torch.float32, output_loading_info=True, **how)
    with torch.inference_mode():  # a causal model's first logits do not depend on its second token
        first = model(input_ids=torch.tensor([[1, 2], [1, 3]])).logits[:, 0]
    if report["missing_keys"] or not torch.allclose(first[0], first[1], atol=1e-3, rtol=1e-4):
        raise _NotCausal
    return model, tokenizer


class _NotCausal(Exception):
    pass


@contextmanager
def _short_errors(name: str) -> Iterator[None]:
    try:
        yield
    except _NotCausal:
        raise InputError(
            f"{name} is not a causal language model, so it has no next token. Try hf:distilbert/distilgpt2."
        ) from None
    except MemoryError:
        raise
    except Exception as error:  # transformers raises whatever its readers trip over
        causes: list[BaseException] = []
        cause: BaseException | None = error
        while cause and len(causes) < 20:
            causes.append(cause)
            cause = cause.__cause__ or cause.__context__
        for kind, problem in (
            (hub_errors.GatedRepoError, "is gated. Accept its terms on Hugging Face, and run: hf auth login"),
            (
                (hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError),
                "is not on Hugging Face. Check its name, as in hf:OWNER/MODEL.",
            ),
            (
                hub_errors.LocalEntryNotFoundError,
                "could not be fetched, and is not in the cache. Check its name and the network.",
            ),
        ):
            if any(isinstance(cause, kind) for cause in causes):
                raise OSError(f"{name} {problem}") from None
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{name} needs code of its own, which is never run here. Use a model that transformers has."
            ) from None
        raise InputError(f"{name} could not be loaded: {str(error).strip().partition(chr(10))[0][:200]}") from None


@contextmanager
def _quietly() -> Iterator[None]:
    """Only a download shows its progress."""
    logging = transformers.logging
    level, bars, downloads = (
        logging.get_verbosity(),
        logging.is_progress_bar_enabled(),
        not are_progress_bars_disabled(),
    )
    logging.set_verbosity_error()
    if bars and downloads:
        logging.disable_progress_bar()
        enable_progress_bars()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars and downloads:
            logging.enable_progress_bar()
