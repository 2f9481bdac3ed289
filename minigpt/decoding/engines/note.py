"""The note that says where an engine does something other than what was typed."""

from typing import TYPE_CHECKING

from minigpt.decoding import options
from minigpt.decoding.engines.engine import Engine, Values

if TYPE_CHECKING:
    from minigpt.decoding.sampler import Sampler

STAGES = (*options.PENALTIES, *options.FILTERS, "temperature", "dynatemp_range", "mirostat_tau")


def note_on(engine: Engine, sampler: "Sampler", asked: Values, fields: Values, from_model: Values) -> str:
    """Says which stages run although nobody asked for them, and which were asked for and do not run.

    `asked` is what was typed, and `from_model` is what the model's own file gave. Both are in the engine's words.
    `fields` is what the engine made of them, in the words of `Sampler`.
    """
    ignored = [name for name, value in asked.items() if _is_ignored(engine.field_of(name), value, fields)]
    wanted = {engine.field_of(name) for name in asked if name not in ignored}
    wanted |= {stage for name, (value, stage) in engine.switches.items() if name in asked and asked[name] == value}
    unasked = [stage for stage in _running_stages(sampler, from_model) if stage not in wanted]
    inherited = [stage for stage in unasked if stage in from_model and fields[stage] == from_model[stage]]

    sentences = []
    if unasked:
        labels = ", ".join(options.stage_label(sampler, stage) for stage in unasked)
        sentences.append(f"{engine.name} switched these on unasked: {labels}.")
    if inherited:
        sentences.append(f"The model's generation_config.json gave {', '.join(inherited)}.")
    if given_in_vain := [name for name in ignored if asked[name] is not None]:
        reason = _why_ignored(engine, sampler)
        sentences.append(f"{engine.name} ignores {', '.join(given_in_vain)} {reason}.")
    return " ".join(sentences)


def _why_ignored(engine: Engine, sampler: "Sampler") -> str:
    if "do_sample" in engine.defaults:
        return "without do_sample"
    return "with Mirostat" if sampler.mirostat_tau else "since its list of samplers leaves that out"


def _is_ignored(stage: str, value: float | None, fields: Values) -> bool:
    """Whether the engine dropped a stage that was asked for, or made greedy of a positive temperature."""
    is_made_greedy = stage == "temperature" and fields.get(stage) == 0 and (value or 0) > 0
    return stage in STAGES and (stage not in fields or is_made_greedy)


def _running_stages(sampler: "Sampler", from_model: Values) -> list[str]:
    """Returns the stages that are on and that an engine may have switched on, in the order in which they run."""
    names = [*map(str, sampler.stages), *(["temperature"] if sampler.dynatemp_range else []), "num_beams"]
    return [name for name in names if name in sampler.setting and (name in STAGES or name in from_model)]
