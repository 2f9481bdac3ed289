"""From an engine's values to a `Sampler`: the steps that are the same for every engine."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from minigpt.decoding import options, steering
from minigpt.decoding.engines import hugging_face, llama_cpp, ollama, vllm
from minigpt.decoding.engines.engine import Engine, Values
from minigpt.decoding.engines.note import note_on
from minigpt.limits import InputError

if TYPE_CHECKING:
    from minigpt.decoding.sampler import Sampler

ENGINES = {engine.name: engine for engine in (llama_cpp.ENGINE, ollama.ENGINE, vllm.ENGINE, hugging_face.ENGINE)}
NAMES = list(dict.fromkeys(name for engine in ENGINES.values() for name in engine.names))
SWITCHES = {
    name
    for engine in ENGINES.values()
    for name, default in (engine.defaults | engine.unsupported).items()
    if isinstance(default, bool)
}
"""The settings that are true or false."""
OURS = ("name", "custom", *steering.TEXT_FIELDS, *options.SEARCHES, "length_penalty")
"""These fields of `Sampler` go with any engine."""
LENGTHS = ("n_predict", "num_predict", "max_tokens", "max_new_tokens", "max_length")
COMMAND_FLAGS = {"seed": "--seed", "stop": "--stop", "n": "--samples", **dict.fromkeys(LENGTHS, "--length")}
"""The engines keep these among their sampling settings. Here they belong to the command."""


def owners_of(name: str) -> list[str]:
    """Returns the engines that have a setting of this name."""
    return [engine.name for engine in ENGINES.values() if name in engine.names]


def sampler_for(
    kind: "type[Sampler]", engine_name: Any, values: Mapping[str, Any], generation_config: Mapping[str, Any] | None
) -> "Sampler":
    """Returns the sampler that does what the engine does with these values."""
    engine = ENGINES.get(str(engine_name).lower())
    if engine is None:
        raise InputError(f"engine must be one of {', '.join(ENGINES)}, not {engine_name!r}.")
    ours = {name: value for name, value in values.items() if name in OURS and name not in engine.names}
    asked = _checked(engine, {name: value for name, value in values.items() if name not in ours})
    from_model = _from_model(engine, generation_config, overridden=values)

    chosen = engine.defaults | from_model | asked
    fields = engine.translate({engine.field_of(name): value for name, value in chosen.items()})
    sampler = kind(**fields | ours)
    # An engine has defaults for the options of stages that are off. They do nothing, so the sampler is built without.
    is_on = {*sampler.stages, sampler.search}
    idle = [name for name, tuned in options.TUNERS.items() if is_on.isdisjoint(tuned)]
    if sampler.search == "best_of" and "length_penalty" not in values:  # transformers' default is for its beams
        idle.append("length_penalty")
    sampler = kind(**{name: value for name, value in (fields | ours).items() if name not in idle})
    return replace(sampler, engine_note=note_on(engine, sampler, asked, fields, from_model))


def _checked(engine: Engine, values: Mapping[str, Any]) -> Values:
    """Returns the values under their main names. It refuses by name any that would not be honoured."""
    checked: Values = {}
    for typed, value in values.items():
        name = engine.aliases.get(typed, typed)
        if name not in engine.names:
            raise InputError(_not_a_setting(engine, typed))
        if value is None and not engine.reads_generation_config:  # None asks for the default, except in transformers
            continue
        if value is not None and name in SWITCHES:
            value = options.checked_switch(typed, value)
        if name in engine.unsupported:
            if value not in (None, [], engine.unsupported[name]):
                raise InputError(f"{engine.name}'s {typed}={value!r} cannot be honoured here. Leave it out.")
            continue
        if name in checked:
            raise InputError(f"{engine.name}'s {name} was given under two of its names. Give it once.")
        if value is not None and options.is_number(engine.defaults[name]) and not options.is_number(value):
            raise InputError(f"{typed} must be a number, not {value!r}.")
        checked[name] = value
    return checked


def _not_a_setting(engine: Engine, name: str) -> str:
    if name in COMMAND_FLAGS:
        return f"{name} is not a part of a sampler here. Leave it out, and use {COMMAND_FLAGS[name]}."
    meanings = {name, *(other.field_of(name) for other in ENGINES.values())}
    for own in engine.defaults:
        if engine.field_of(own) in meanings:
            return f"{engine.name} has no setting {name!r}. Its name for that is {own}."
    return f"{engine.name} has no setting {name!r}. Use {', '.join(engine.defaults)}."


def _from_model(engine: Engine, generation_config: Mapping[str, Any] | None, overridden: Mapping[str, Any]) -> Values:
    """Returns the defaults that the model brings. The rest of its file, such as the end token, is not for a sampler."""
    if not engine.reads_generation_config or generation_config is None:
        return {}
    if not isinstance(generation_config, Mapping):
        raise InputError("generation_config must be a mapping, such as model.generation_config.to_dict().")
    values = {name: generation_config.get(name) for name in engine.names if name not in overridden}
    try:
        return _checked(engine, {name: value for name, value in values.items() if value is not None})
    except InputError as error:
        problem = str(error).removesuffix(" Leave it out.")
        raise InputError(f"In the model's generation_config.json, {problem} Set it to null in your setting.") from None
