"""vLLM's `SamplingParams`, as its V1 sampler applies them."""

from minigpt.decoding.engines.engine import Engine, Values
from minigpt.limits import InputError

DEFAULTS: Values = {
    "temperature": 1.0,
    "top_k": 0,
    "top_p": 1.0,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "frequency_penalty": 0.0,
    "presence_penalty": 0.0,
}
UNSUPPORTED: Values = {"min_tokens": 0, "ignore_eos": False, "bad_words": None, "allowed_token_ids": None}
COLDEST = 0.01  # vLLM raises any temperature between 0 and this to this


def translate(values: Values) -> Values:
    for name in ("frequency_penalty", "presence_penalty"):
        if abs(values[name]) > 2:
            raise InputError(f"vllm takes a {name} from -2 to 2, not {values[name]}.")
    if 0 < values["temperature"] < COLDEST:
        values["temperature"] = COLDEST
    return values | {"penalties_skip_prompt": True, "order": "vllm"}


ENGINE = Engine("vllm", DEFAULTS, translate, UNSUPPORTED)
