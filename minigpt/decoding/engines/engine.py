"""What there is to know about an engine."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Values = dict[str, Any]


@dataclass(frozen=True)
class Engine:
    name: str
    defaults: Values
    """Each setting that we can honour, by the engine's name for it, with the engine's default."""
    translate: Callable[[Values], Values]
    """Takes all the settings under our names, and returns the fields of a `Sampler`, less what the engine skips."""
    unsupported: Values
    """Each setting that we cannot honour, with the value at which it does nothing."""
    our_names: Mapping[str, str] = field(default_factory=dict)
    """The field of `Sampler` for each setting that has another name there."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The engine's other spellings, each with its name in `defaults`."""
    switches: Mapping[str, tuple[Any, str]] = field(default_factory=dict)
    """The settings that ask for a stage of another name, each with the value that asks, and that stage."""
    reads_generation_config: bool = False

    @property
    def names(self) -> list[str]:
        return [*self.defaults, *self.aliases, *self.unsupported]

    def field_of(self, name: str) -> str:
        name = self.aliases.get(name, name)
        return self.our_names.get(name, name)
