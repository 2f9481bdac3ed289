"""Ollama 0.33.0-rc2, with a GGUF model. It hands these options to llama.cpp's server, with defaults of its own."""

from minigpt.decoding.engines import llama_cpp
from minigpt.decoding.engines.engine import Engine, Values

DEFAULTS: Values = {
    "temperature": 0.8,
    "top_k": 40,
    "top_p": 0.9,
    "min_p": 0.0,
    "typical_p": 1.0,
    "repeat_penalty": 1.0,
    "repeat_last_n": 64,
    "frequency_penalty": 0.0,
    "presence_penalty": 0.0,
}
OUR_NAMES = {"repeat_penalty": "repetition_penalty", "repeat_last_n": "penalty_last_n"}
UNSUPPORTED: Values = {
    "mirostat": 0,
    "mirostat_tau": 5,
    "mirostat_eta": 0.1,
    "tfs_z": 1,
}  # only older versions had them


def translate(values: Values) -> Values:
    values["typical_p"] = values["typical_p"] or 1.0  # Ollama does not pass on a 0
    server_defaults = {llama_cpp.ENGINE.field_of(name): value for name, value in llama_cpp.DEFAULTS.items()}
    return llama_cpp.translate(server_defaults | values)


ENGINE = Engine("ollama", DEFAULTS, translate, UNSUPPORTED, OUR_NAMES)
