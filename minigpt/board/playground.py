"""The Playground's answers. Each is what a command gives, and says which command."""

from collections.abc import Iterator
from typing import Any

from minigpt import limits
from minigpt.board import samples, settings
from minigpt.board.catalog import Catalog
from minigpt.board.choice import Choice, ChoiceAmongLogits, ChoiceOfModel
from minigpt.board.command import command
from minigpt.board.source import open_source
from minigpt.support.display import END_MARK, show_text

Asked = dict[str, Any]


class Playground:
    """A request names a `run`, a `model` or `logits`, with a `prompt`, one or two `settings` and a `seed`."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog

    def controls(self) -> dict[str, Any]:
        return settings.controls()

    def choice(self, asked: Asked) -> Choice:
        """Returns the choice that comes after the `written` ids."""
        if "logits" in asked:
            return ChoiceAmongLogits(asked)
        return ChoiceOfModel(asked, open_source(self.catalog, asked))

    def attention(self, asked: Asked) -> dict[str, Any]:
        """Returns the tokens that the model sees, and the weights (layers, heads, T) of the last position."""
        source = open_source(self.catalog, asked)
        seen = min(len(source.trail.prompt.ids), source.trail.model.context)
        limits.check("tokens of attention in the tab", seen)
        attention = source.run.explain_attention(source.prompt)
        return {
            "tokens": [show_text(token.replace("\0", END_MARK)) for token in attention.tokens],
            "weights": attention.weights[:, :, -1].tolist(),
            "command": command("explain", [*source.words, "--attention"]),
        }

    def write(self, asked: Asked) -> Iterator[dict[str, Any]]:
        """Checks the request, and returns the steps that write a sample under each setting."""
        limits.check("length in the tab", asked["length"])
        source = open_source(self.catalog, asked)
        chosen = settings.read(asked["settings"], source.run.generation_config)
        return samples.write(source, chosen, asked["length"], asked["seed"])

    def whole(self, asked: Asked) -> Iterator[dict[str, Any]]:
        """Checks the request, and returns the steps that count whole texts."""
        limits.check("length in the tab", asked["length"])
        source = open_source(self.catalog, asked)
        chosen = settings.read(asked["settings"], source.run.generation_config)
        return samples.count_whole_texts(source, chosen, asked["length"], asked["seed"])
