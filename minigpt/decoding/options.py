"""All about the fields of `Sampler` but their formulas: their ranges, sliders and sweeps, their order, and labels."""

import math
from collections.abc import Mapping
from dataclasses import fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple

from minigpt import limits
from minigpt.decoding import steering, user_stages
from minigpt.limits import InputError

if TYPE_CHECKING:
    from minigpt.decoding.sampler import Sampler

INF = math.inf
Stage = str | user_stages.UserStage  # a built-in stage goes by the name of its field


class Range(NamedTuple):
    """The numbers that a field takes."""

    least: float
    most: float
    slider: tuple[float, float]
    """The ends of its slider in the Playground."""
    sweep: tuple[float, ...] = ()
    """The values that `--sweep` tries."""
    whole: bool = False
    above: bool = False
    """Whether `least` itself is refused."""
    off: tuple[int, ...] = ()
    """Other engines' ways of saying None."""
    tunes: tuple[str, ...] = ()
    """The stages that this field tunes. It does nothing while they are all off."""


MASSES = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
FLOORS = (0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
WINDOWED = ("repetition_penalty", "frequency_penalty", "presence_penalty", "dry_multiplier")
RANGES = {
    "temperature": Range(0, INF, (0, 3), (0, 0.25, 0.5, 0.75, 0.9, 1, 1.25, 1.5, 2)),
    "top_k": Range(1, INF, (0, 100), (1, 2, 3, 5, 10, 20, 50, 200, 1000), whole=True, off=(0, -1)),
    "top_p": Range(0, 1, (0, 1), MASSES),
    "min_p": Range(0, 1, (0, 1), FLOORS),
    "typical_p": Range(0, 1, (0, 1), MASSES),
    "epsilon_cutoff": Range(0, 1, (0, 0.2), FLOORS),
    "eta_cutoff": Range(0, 1, (0, 0.2), FLOORS),
    "top_n_sigma": Range(0, INF, (0, 4), (0.5, 1, 1.5, 2, 3)),
    "top_h": Range(0, 1, (0, 1), (0.4, 0.6, 0.8, 0.95), above=True),
    "xtc_probability": Range(0, 1, (0, 1), (0.1, 0.5, 1)),
    "xtc_threshold": Range(0, 1, (0, 0.5), tunes=("xtc_probability",)),
    "dynatemp_range": Range(0, 1e6, (0, 2), (0.25, 0.5, 1)),
    "dynatemp_exponent": Range(0, 1e6, (0, 4), tunes=("dynatemp_range",)),
    "mirostat_tau": Range(0, 1e6, (0, 10), (1, 2, 3, 5)),
    "mirostat_eta": Range(0, 1e6, (0, 1), tunes=("mirostat_tau",)),
    "num_beams": Range(1, limits.MOST["num_beams"], (1, 16), (4,), whole=True),
    "repetition_penalty": Range(0, 1e6, (0.5, 2), (1.05, 1.2, 1.5), above=True),
    "penalty_last_n": Range(0, INF, (0, 256), whole=True, off=(-1,), tunes=WINDOWED),
    "frequency_penalty": Range(-1e6, 1e6, (-2, 2)),
    "presence_penalty": Range(-1e6, 1e6, (-2, 2)),
    "dry_multiplier": Range(0, INF, (0, 3), (0.2, 0.8, 3)),
    "dry_base": Range(1, INF, (1, 4), tunes=("dry_multiplier",)),
    "dry_allowed_length": Range(1, 10**6, (1, 16), whole=True, tunes=("dry_multiplier",)),
    "no_repeat_ngram_size": Range(0, INF, (0, 10), (2, 4), whole=True),
    "best_of": Range(1, limits.MOST["best_of"], (1, 16), (2, 4, 8), whole=True),
    "length_penalty": Range(-10, 10, (-1, 2), tunes=("num_beams", "best_of")),
    "power": Range(0, 100, (0.5, 8), (1.5, 2, 4), above=True),
    "particles": Range(1, limits.MOST["particles"], (1, 64), whole=True),
    "dry_last_n": Range(-1, INF, (0, 256), whole=True, tunes=("dry_multiplier",)),
}
TUNERS = {name: allowed.tunes for name, allowed in RANGES.items() if allowed.tunes} | {
    "dry_breakers": ("dry_multiplier",),
    "penalties_skip_prompt": ("frequency_penalty", "presence_penalty"),
}
"""Each field that does nothing by itself, with the stages that it tunes."""
NOT_SETTINGS = ("custom", "engine_note")  # no flag or config file holds these fields
LONGEST_BREAKER = 40  # bytes, as in llama.cpp
LONGEST_NAME = 200
PARTICLES = 64  # with `power`, unless another number is given
COMMON = ("temperature", "top_k", "top_p", "min_p", "repetition_penalty")  # these come first in --help and the tab

PENALTIES = (*WINDOWED, "no_repeat_ngram_size")
FILTERS = (
    "top_h",
    "top_k",
    "top_p",
    "min_p",
    "typical_p",
    "epsilon_cutoff",
    "eta_cutoff",
    "top_n_sigma",
    "xtc_probability",
)
SEARCHES = ("num_beams", "best_of", "power", "particles")  # these choose among whole texts, so they are no stages
# Each engine's own stages. Penalties run before them, the filters that it lacks at "others", and Mirostat last.
ORDERS = {
    "transformers": ("temperature", "others"),
    "vllm": ("temperature", "min_p", "top_k", "top_p", "others"),
    "llama.cpp": ("top_n_sigma", "top_k", "typical_p", "top_p", "min_p", "xtc_probability", "others", "temperature"),
}


def stages_in_order(sampler: "Sampler") -> tuple[Stage, ...]:
    """Returns the stages that are on, in the order in which they run."""
    own: dict[str, Stage] = {user_stages.name_of(function): function for function in sampler.custom}
    if isinstance(sampler.order, str):
        listed: list[Stage] = list(ORDERS[sampler.order])
    else:
        by_name: dict[str, Stage] = {"dynatemp_range": "temperature", **own}
        listed = [by_name.get(name, name) for name in [*sampler.order, "others"]]
    others = [name for name in ("temperature", *FILTERS) if name not in listed]

    chain: list[Stage] = [name for name in PENALTIES if name not in listed]
    for stage in listed:
        chain += others if stage == "others" else [stage]
    # A user's stage that the order does not list runs just before the first stage that may cut a token.
    cutting = FILTERS if sampler.temperature else (*FILTERS, "temperature")
    first_cut = min(place for place, stage in enumerate(chain) if stage in cutting)
    chain[first_cut:first_cut] = [function for function in sampler.custom if function not in listed]
    if sampler.dynatemp_range:  # it runs in temperature's place
        chain[chain.index("temperature")] = "dynatemp_range"
    are_on = changed_fields(sampler).keys() | sampler.custom.keys()
    if are_on & set(steering.CONSTRAINTS):  # they make one mask between them
        are_on.add("constraint")
    return tuple(stage for stage in ("constraint", "logit_bias", *chain, "mirostat_tau") if stage in are_on)


def search_of(sampler: "Sampler") -> str | None:
    is_asked_for = {
        "num_beams": sampler.num_beams > 1,
        "best_of": sampler.best_of > 1,
        "particles": sampler.power != 1 or (sampler.particles or 1) > 1,
    }
    searches = [name for name in is_asked_for if is_asked_for[name]]
    if len(searches) > 1:
        names = " and ".join(searches).replace("particles", "power or particles")
        raise InputError(f"{names} are different searches. Use one of them in a setting.")
    return searches[0] if searches else None


def changed_fields(sampler: "Sampler") -> dict[str, Any]:
    defaults = {each.name: each.default for each in fields(sampler) if each.name not in NOT_SETTINGS}
    changed = {name: getattr(sampler, name) for name in defaults if getattr(sampler, name) != defaults[name]}
    if not isinstance(sampler.order, str):
        changed["order"] = ",".join(sampler.order)
    if sampler.logit_bias:
        changed["logit_bias"] = steering.bias_as_typed(sampler.logit_bias)
    if sampler.ban:
        changed["ban"] = list(sampler.ban)
    if sampler.dry_breakers:
        changed["dry_breakers"] = list(sampler.dry_breakers)
    return changed


def label_of(sampler: "Sampler") -> str:
    """Lists the fields that have an effect, in a fixed order, so that equal settings have equal labels."""
    changed = changed_fields(sampler)
    tuners = sorted((name for name in TUNERS if name in changed), key=lambda name: len(TUNERS[name]))
    shown: list[Stage] = []
    listed: list[Stage] = [*steering.TEXT_FIELDS, *PENALTIES, "dynatemp_range", "temperature", *FILTERS]
    for stage in [*listed, *sampler.custom, "mirostat_tau", *SEARCHES]:
        if stage in changed or stage in sampler.custom:
            shown.append(stage)
            if stage == "dynatemp_range" and "temperature" in changed:
                shown.append("temperature")
            shown += [name for name in tuners if stage in TUNERS[name]]
    parts = [stage_label(sampler, stage) for stage in dict.fromkeys(shown)] or ["T=1"]
    return ",".join([*parts, f"order={changed['order']}"] if "order" in changed else parts)


def stage_label(sampler: "Sampler", stage: Stage) -> str:
    if not isinstance(stage, str):
        return f"{user_stages.name_of(stage)}={sampler.custom[stage]:.12g}"
    if stage == "constraint":
        return ",".join(stage_label(sampler, name) for name in steering.CONSTRAINTS if name in sampler.setting)
    value = getattr(sampler, stage)
    if stage in (*steering.TEXT_FIELDS, "dry_breakers"):
        return steering.label_of(stage, value)
    if stage == "penalties_skip_prompt":
        return stage
    if stage == "temperature":
        return f"T={value:.12g}" if value else "greedy"
    return f"{stage}={value:.12g}"


def checked_fields(sampler: "Sampler") -> dict[str, Any]:
    """Returns each field in its one spelling, such as None for a `top_k` of 0. It refuses a value out of range."""
    defaults = {each.name: each.default for each in fields(sampler)}
    values = {name: _checked_number(name, getattr(sampler, name), defaults[name]) for name in RANGES}
    if sampler.mirostat_tau and sampler.num_beams > 1:
        raise InputError("mirostat_tau adapts to what it draws, and num_beams draws nothing. Use one of them.")
    is_mapping = isinstance(sampler.custom, Mapping)
    if not is_mapping or not all(callable(function) and is_number(value) for function, value in sampler.custom.items()):
        raise InputError("custom must map each stage's function to a number, as in {top_a: 0.2}.")
    own = [user_stages.name_of(function) for function in sampler.custom]
    values["search"] = search_of(sampler)
    values["penalties_skip_prompt"] = checked_switch("penalties_skip_prompt", sampler.penalties_skip_prompt)
    values["dry_breakers"] = _checked_breakers(sampler.dry_breakers)
    values["name"] = _checked_name(sampler.name)
    return values | steering.checked_fields(sampler) | {"order": _checked_order(sampler.order, own)}


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and -1e300 <= value <= 1e300  # type: ignore[operator]


def _checked_number(name: str, value: Any, default: Any) -> Any:
    allowed = RANGES[name]
    if value is default:
        return value
    if is_number(value) and (isinstance(value, Integral) or not allowed.whole):
        if value in allowed.off:
            return None
        if allowed.least <= value <= allowed.most and not (allowed.above and value == allowed.least):
            return value
    if allowed.most == INF:
        bounds = f"over {allowed.least:g}" if allowed.above else f"{allowed.least:g} or more"
    elif allowed.above:
        bounds = f"over {allowed.least:g} and at most {allowed.most:g}"
    else:
        bounds = f"from {allowed.least:g} to {allowed.most:g}"
    raise InputError(f"{name} must be a {'whole ' if allowed.whole else ''}number, {bounds}, not {value!r}.")


def checked_switch(name: str, value: Any) -> bool:
    """Returns True or False. Flags give these as text."""
    if str(value).lower() not in ("true", "false"):
        raise InputError(f"{name} must be true or false, not {value!r}.")
    return str(value).lower() == "true"


def _checked_breakers(breakers: Any) -> tuple[str, ...] | None:
    texts = limits.as_list(breakers)
    for text in texts:
        is_text = isinstance(text, str) and text.encode(errors="replace").decode() == text
        if not is_text or not 1 <= len(text.encode()) <= LONGEST_BREAKER:
            raise InputError(f"Each of dry_breakers must be a text of 1 to {LONGEST_BREAKER} bytes, not {text!r}.")
    return tuple(sorted(set(texts))) or None


def _checked_name(name: Any) -> str | None:
    if name is None:
        return None
    text = str(name) if is_number(name) else name  # YAML reads `name: 7` as a number
    if not isinstance(text, str) or not text.strip() or not text.isprintable() or len(text) > LONGEST_NAME:
        raise InputError(f"name must be one line of 1 to {LONGEST_NAME} characters, not {name!r}.")
    return text


def _checked_order(order: Any, own: list[str]) -> str | tuple[str, ...]:
    if isinstance(order, str) and order in ORDERS:
        return order
    names = [name.strip() for name in order.split(",")] if isinstance(order, str) else order
    known = [*PENALTIES, "temperature", "dynatemp_range", *FILTERS, *own]
    if isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names):
        names = [name.replace("-", "_").rpartition(".")[2] for name in names]  # a user's stage may come with its module
        slots = {"temperature" if name == "dynatemp_range" else name for name in names}
        if all(name in known for name in names) and len(slots) == len(names):
            return tuple(names)
    raise InputError(
        f"order must be one of {', '.join(ORDERS)}, or a list that names stages once each, not {order!r}. "
        f"The stages are {', '.join(known)}."
    )
