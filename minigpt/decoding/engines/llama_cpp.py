"""llama.cpp, build 9222: the flags of its programs, and the names that its server takes."""

import re
from typing import Any

from minigpt.decoding.engines.engine import Engine, Values
from minigpt.limits import InputError

DEFAULTS: Values = {
    "temp": 0.8,
    "top_k": 40,
    "top_p": 0.95,
    "min_p": 0.05,
    "typical_p": 1.0,
    "top_n_sigma": -1.0,
    "xtc_probability": 0.0,
    "xtc_threshold": 0.1,
    "dynatemp_range": 0.0,
    "dynatemp_exp": 1.0,
    "repeat_penalty": 1.0,
    "repeat_last_n": 64,
    "frequency_penalty": 0.0,
    "presence_penalty": 0.0,
    "dry_multiplier": 0.0,
    "dry_base": 1.75,
    "dry_allowed_length": 2,
    "dry_penalty_last_n": -1,
    "dry_sequence_breakers": ["\n", ":", '"', "*"],
    "mirostat": 0,
    "mirostat_ent": 5.0,
    "mirostat_lr": 0.1,
    "logit_bias": None,
    "samplers": "penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature",
    "sampler_seq": None,
}
OUR_NAMES = {
    "temp": "temperature",
    "dynatemp_exp": "dynatemp_exponent",
    "repeat_penalty": "repetition_penalty",
    "repeat_last_n": "penalty_last_n",
    "dry_penalty_last_n": "dry_last_n",
    "dry_sequence_breakers": "dry_breakers",
    "mirostat_ent": "mirostat_tau",
    "mirostat_lr": "mirostat_eta",
}
ALIASES = {
    "temperature": "temp",
    "typical": "typical_p",
    "top_nsigma": "top_n_sigma",
    "dynatemp_exponent": "dynatemp_exp",
    "dry_sequence_breaker": "dry_sequence_breakers",
    "mirostat_tau": "mirostat_ent",
    "mirostat_eta": "mirostat_lr",
    "sampling_seq": "sampler_seq",
}
UNSUPPORTED: Values = {
    "min_keep": 0,
    "adaptive_target": -1,
    "adaptive_decay": 0.9,
    "grammar": "",
    "grammar_file": None,
    "ignore_eos": False,
}

# Each name in llama.cpp's --samplers, in its default order, with our stages for it.
CHAIN = {
    "penalties": ("repetition_penalty", "frequency_penalty", "presence_penalty"),
    "dry": ("dry_multiplier",),
    "top_n_sigma": ("top_n_sigma",),
    "top_k": ("top_k",),
    "typ_p": ("typical_p",),
    "top_p": ("top_p",),
    "min_p": ("min_p",),
    "xtc": ("xtc_probability",),
    "temperature": ("temperature",),
}
LETTERS = dict(zip("edskypmxt", CHAIN, strict=True))
SYNONYMS = {"temp": "temperature", "nucleus": "top_p", "typ": "typ_p", "typical": "typ_p", "typical_p": "typ_p"}


def translate(values: Values) -> Values:
    chain = _chain(values.pop("samplers"), values.pop("sampler_seq"))
    mirostat = values.pop("mirostat")
    values["logit_bias"] = _bias(values["logit_bias"])
    values["dry_breakers"] = _breakers(values["dry_breakers"])

    # A value past the end of its range switches a stage off. For temperature, it means greedy.
    for name in ("temperature", "top_k", "min_p", "top_n_sigma", "xtc_probability", "dynatemp_range"):
        values[name] = max(values[name], 0)
    for name in ("top_p", "typical_p", "xtc_probability"):
        values[name] = min(values[name], 1)
    if values["xtc_threshold"] > 0.5:
        values["xtc_probability"] = 0

    if mirostat:
        return _with_mirostat(mirostat, values)
    _check_penalty_comes_first(chain, values)
    if [values[name] for name in CHAIN["penalties"]] == [1, 0, 0]:  # DRY has its own window, so nothing reads this one
        del values["penalty_last_n"]
    order = [stage for name in chain for stage in CHAIN[name]]
    skipped = [stage for name in CHAIN if name not in chain for stage in CHAIN[name]]
    skipped += ["mirostat_tau"] if "temperature" in chain else ["mirostat_tau", "dynatemp_range"]
    is_usual_order = chain == [name for name in CHAIN if name in chain]
    values["order"] = "llama.cpp" if is_usual_order else order
    return {name: value for name, value in values.items() if name not in skipped}


def _with_mirostat(version: int, values: Values) -> Values:
    """Only the bias and a fixed temperature run before Mirostat. No penalty does, and no filter."""
    if version != 2:
        raise InputError(f"llama.cpp's mirostat={version} cannot be honoured. Use 2 for Mirostat 2, or 0 for none.")
    if values["mirostat_tau"] <= 0:
        raise InputError(f"mirostat_ent must be over 0, not {values['mirostat_tau']}.")
    return {name: values[name] for name in ("logit_bias", "temperature", "mirostat_tau", "mirostat_eta")}


def _check_penalty_comes_first(chain: list[str], values: Values) -> None:
    """The repeat penalty reads each logit's sign. Our temperature also moves the top logit to 0, unlike theirs."""
    is_late = "temperature" in chain and "penalties" in chain[chain.index("temperature") :]
    is_scaled = values["temperature"] not in (0, 1) or values["dynatemp_range"]
    if is_late and is_scaled and values["repetition_penalty"] != 1:
        raise InputError("llama.cpp's repeat_penalty after temperature cannot be honoured. Put penalties before it.")


def _chain(samplers: Any, letters: Any) -> list[str]:
    """Returns the stages that run, from --samplers 'top_k;temperature' or from --sampler-seq kt."""
    if letters is not None:
        if samplers != DEFAULTS["samplers"]:
            raise InputError("samplers and sampler_seq each give llama.cpp's order. Give one of them.")
        typed = [LETTERS.get(letter, letter) for letter in str(letters)]
    else:
        typed = list(samplers) if isinstance(samplers, list | tuple) else str(samplers).split(";")
    names = [str(name).strip().replace("-", "_") for name in typed]
    chain = [SYNONYMS.get(name, name) for name in names if name]
    for name in chain:
        if name not in CHAIN or chain.count(name) > 1:
            known = ", ".join(f"{stage} ({letter})" for letter, stage in LETTERS.items())
            raise InputError(f"{name!r} in llama.cpp's samplers cannot be honoured. Use each at most once: {known}.")
    return chain


def _bias(bias: Any) -> Any:
    """llama.cpp writes a bias as `15043+1` or `15043-inf`."""
    typed = [bias] if isinstance(bias, str) else bias
    if not isinstance(typed, list | tuple):
        return bias
    return [re.sub(r"^([0-9]+)([+-][^=]+)$", r"\1=\2", each) if isinstance(each, str) else each for each in typed]


def _breakers(breakers: Any) -> Any:
    """The word `none` clears the breakers before it."""
    if not isinstance(breakers, list | tuple):
        breakers = [breakers]
    while "none" in breakers:
        breakers = breakers[breakers.index("none") + 1 :]
    return breakers


ENGINE = Engine(
    "llama.cpp", DEFAULTS, translate, UNSUPPORTED, OUR_NAMES, ALIASES, switches={"mirostat": (2, "mirostat_tau")}
)
