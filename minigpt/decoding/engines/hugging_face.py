"""The arguments of `generate` in transformers 5.27.1. This file does not import transformers."""

from minigpt.decoding import processor
from minigpt.decoding.engines.engine import Engine, Values
from minigpt.limits import InputError

DEFAULTS: Values = {
    "do_sample": False,
    "temperature": 1.0,
    "top_h": None,
    "top_k": processor.UNASKED_TOP_K,
    "top_p": 1.0,
    "min_p": None,
    "typical_p": 1.0,
    "epsilon_cutoff": 0.0,
    "eta_cutoff": 0.0,
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "num_beams": 1,
    "length_penalty": 1.0,
}
UNSUPPORTED: Values = {name: off for name, off in processor.ALWAYS.items() if name not in DEFAULTS} | {
    "min_new_tokens": 0,
    "guidance_scale": 1,
    "penalty_alpha": 0,
    "num_beam_groups": 1,
    "diversity_penalty": 0,
    "force_words_ids": None,
    **dict.fromkeys(("early_stopping", "token_healing", "renormalize_logits", "remove_invalid_values"), False),
}


def translate(values: Values) -> Values:
    values = {name: value for name, value in values.items() if value is not None}  # None switches a stage off
    has_beams = values.get("num_beams", 1) != 1
    if values.pop("do_sample", False):
        if has_beams:
            raise InputError("transformers' num_beams with do_sample cannot be honoured. Give do_sample false.")
        return values
    # Without do_sample, transformers skips the temperature and every filter.
    values = {name: value for name, value in values.items() if name not in processor.WHEN_DRAWING}
    return values if has_beams else values | {"temperature": 0}


ENGINE = Engine(
    "transformers",
    DEFAULTS,
    translate,
    UNSUPPORTED,
    switches={"do_sample": (False, "temperature")},
    reads_generation_config=True,
)
