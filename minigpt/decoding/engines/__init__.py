"""Other engines' settings. Each engine has a file with its names, defaults and meanings."""

from minigpt.decoding.engines.translation import ENGINES, NAMES, SWITCHES, owners_of, sampler_for

__all__ = ["ENGINES", "NAMES", "SWITCHES", "owners_of", "sampler_for"]
