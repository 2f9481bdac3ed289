"""A setting in a later layer displaces the earlier ones that say the same thing another way.

For example, `--text` on the command line replaces a `language` in the config file.
"""

from training.corpus import READING_DEFAULTS
from training.recipes import Flat

PRESET_SETTINGS = (  # and all of model.*
    "trainer.max_epochs",
    "trainer.max_steps",
    "samples",
    "length",
    "data.batch_size",
    "data.steps_per_epoch",
    "data.corpus_size",
    "data.bpe_dropout",
)
DISPLACES = {
    "text": ("language", "data.corpus_size"),
    "language": ("text", *(f"data.{name}" for name in READING_DEFAULTS)),
    "resume": ("ckpt_path",),
    "ckpt_path": ("resume",),
}


def merge_given(layers: list[Flat]) -> Flat:
    """Returns the config files and the flags as one layer. Each overrides and displaces those before it."""
    merged: Flat = {}
    for layer in layers:
        merged |= other_limit_lifted(layer)
        displaced = _rivals(layer) | _settings_of_another_preset(merged, layer)
        kept = {key: value for key, value in merged.items() if key not in displaced}
        merged = kept | layer
    return merged


def other_limit_lifted(layer: Flat) -> Flat:
    """Returns no limit on epochs if the layer limits the steps, and no limit on steps if it limits the epochs.

    Lightning stops at whichever limit comes first, so one from an earlier layer would cut the run short.
    """
    if layer.get("trainer.max_steps", -1) != -1:
        return {"trainer.max_epochs": -1}
    if "trainer.max_epochs" in layer:
        return {"trainer.max_steps": -1}
    return {}


def _rivals(layer: Flat) -> set[str]:
    """Returns the keys that the layer's corpus or starting point displaces."""
    return {rival for key, rivals in DISPLACES.items() if layer.get(key) is not None for rival in rivals}


def _settings_of_another_preset(earlier: Flat, layer: Flat) -> set[str]:
    """Returns the earlier keys that a preset decides, if the two layers name different presets."""
    both_name_one = "preset" in earlier and "preset" in layer
    if not both_name_one or earlier["preset"] == layer["preset"]:
        return set()
    return {key for key in earlier if key.startswith("model.") or key in PRESET_SETTINGS}
