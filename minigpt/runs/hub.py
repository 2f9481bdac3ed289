"""Loads a model and its tokenizer with transformers, quietly, and explains each way in which that can fail."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from minigpt.limits import InputError

try:
    import transformers
    from huggingface_hub import errors as hub_errors
    from huggingface_hub.utils.tqdm import are_progress_bars_disabled, enable_progress_bars
except ImportError:
    raise InputError(
        'Pretrained models need transformers. In MiniGPT Lab\'s folder, run: pip install ".[pretrained]"'
    ) from None

HUB_PROBLEMS = {
    hub_errors.GatedRepoError: "is gated. Accept its terms on Hugging Face, and run: hf auth login",
    hub_errors.RepositoryNotFoundError: "is not on Hugging Face. Check its name, as in hf:OWNER/MODEL.",
    hub_errors.HFValidationError: "is not on Hugging Face. Check its name, as in hf:OWNER/MODEL.",
    hub_errors.LocalEntryNotFoundError: "could not be fetched, and is not cached. Check its name and the network.",
}


def load_pretrained(name: str) -> tuple[Any, Any]:
    """Returns the model, in float32 and in eval mode, and the tokenizer. `name` is `hf:OWNER/MODEL` or a folder."""
    with _quietly(), _short_errors(name):
        return _load(name)


def _load(name: str) -> tuple[Any, Any]:
    source = name.removeprefix("hf:")
    how: dict[str, Any] = {"trust_remote_code": False, "local_files_only": source == name}
    not_causal = InputError(
        f"{name} is not a causal language model, so it has no next token. Try hf:distilbert/distilgpt2."
    )

    config = transformers.AutoConfig.from_pretrained(source, **how)
    is_masked = any(each.endswith("ForMaskedLM") for each in config.architectures or ())
    if config.is_encoder_decoder or is_masked or type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        raise not_causal  # before its weights are fetched
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, **how)
    if not tokenizer("a").input_ids or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise FileNotFoundError("its tokenizer is missing")

    loader: Any = transformers.AutoModelForCausalLM
    model, report = loader.from_pretrained(source, dtype=torch.float32, output_loading_info=True, **how)
    was_saved_as_another_kind = config.architectures and type(model).__name__ not in config.architectures
    if not _is_causal(model) or (report["missing_keys"] and was_saved_as_another_kind):
        raise not_causal
    if report["missing_keys"]:
        raise InputError(f"{name} lacks the weight {min(report['missing_keys'])}. Download or save the model again.")
    return model.eval(), tokenizer


@torch.inference_mode()
def _is_causal(model: Any) -> bool:
    """A causal model's first logits do not depend on its second token, and it appends no mask token."""
    ids = torch.tensor([[1, 2], [1, 3]])
    first = model(input_ids=ids).logits[:, 0]
    prepared = model.prepare_inputs_for_generation(ids, is_first_iteration=True)["input_ids"]
    return prepared.shape == ids.shape and torch.allclose(first[0], first[1], atol=1e-3, rtol=1e-4, equal_nan=True)


@contextmanager
def _short_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # transformers raises whatever its readers trip over
        for kind, problem in HUB_PROBLEMS.items():
            if any(isinstance(cause, kind) for cause in _causes(error)):
                raise OSError(f"{name} {problem}") from None
        if "trust_remote_code" in str(error):
            advice = "Use a model that transformers has."
            raise InputError(f"{name} needs code of its own, which is never run here. {advice}") from None
        first_line = str(error).strip().partition("\n")[0]
        raise InputError(f"{name} could not be loaded: {first_line[:200]}") from None


def _causes(error: BaseException) -> list[BaseException]:
    """Returns the error, and those that led to it."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    return causes


@contextmanager
def _quietly() -> Iterator[None]:
    """Hides transformers' warnings and progress bars. Only a download still shows its progress."""
    logging = transformers.logging
    level = logging.get_verbosity()
    shows_bars = logging.is_progress_bar_enabled() and not are_progress_bars_disabled()
    logging.set_verbosity_error()
    if shows_bars:
        logging.disable_progress_bar()  # this switches off the hub's bars too
        enable_progress_bars()  # so those come on again
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if shows_bars:
            logging.enable_progress_bar()
