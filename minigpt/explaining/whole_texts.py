"""What `minigpt explain --whole` finds: the commonest whole texts, and each setting's share of them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from minigpt.corpora.language import Language
from minigpt.decoding.sample import Length, Sample
from minigpt.support.display import show_line, show_typed
from minigpt.support.page import Column, Page

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(repr=False)
class WholeTexts:
    """A notebook displays this as a table, and `print` gives the text of `minigpt explain --whole`."""

    title: str
    samples: Mapping[str, Sequence[Sample]]
    """Each setting's samples, by its label."""
    true_probability: Callable[[str], float] | None = None
    rows: int = 12
    notes: list[str] = field(default_factory=list)

    @property
    def draws(self) -> int:
        return len(next(iter(self.samples.values())))

    @cached_property
    def counts(self) -> dict[str, Counter[str]]:
        """How often each setting wrote each text. A sample that failed its constraint is not counted."""
        return {
            label: Counter(sample.text for sample in samples if not sample.failed)
            for label, samples in self.samples.items()
        }

    @cached_property
    def texts(self) -> list[str]:
        """The texts that are shown: those with the greatest share in any one setting."""
        highest: Counter[str] = Counter()
        for counts in self.counts.values():
            highest |= counts
        shown = sorted(highest, key=lambda text: (-highest[text], text))[: self.rows]
        return sorted(shown, key=self.true_probability, reverse=True) if self.true_probability else shown

    def as_json(self) -> dict[str, Any]:
        """Returns plain values. `truth` and each sampler's `shares` have an entry for each of the `texts`."""
        return {
            "title": self.title,
            "draws": self.draws,
            "texts": self.texts,
            "truth": list(map(self.true_probability, self.texts)) if self.true_probability else None,
            "samplers": [
                {
                    "label": label,
                    "shares": [counts[text] / self.draws for text in self.texts],
                    "others": (counts.total() - sum(counts[text] for text in self.texts)) / self.draws,
                    "failed": (self.draws - counts.total()) / self.draws,
                    "tokens": sum(sample.cost for sample in self.samples[label]) / self.draws,
                }
                for label, counts in self.counts.items()
            ],
        }

    def table(self) -> tuple[list[str], list[float] | None, dict[str, list[float]]]:
        """Returns the rows' names, their true probabilities, and each setting's shares. Each column adds up to 1."""
        values = self.as_json()
        extra = [name for name in ("others", "failed") if any(each[name] for each in values["samplers"])]
        names = [*(f'"{show_typed(text)}"' for text in self.texts), *extra]
        shares = {each["label"]: each["shares"] + [each[name] for name in extra] for each in values["samplers"]}
        truth = values["truth"]
        if truth is not None:
            truth += [max(0.0, 1 - sum(truth)) if name == "others" else 0.0 for name in extra]
        return names, truth, shares

    def page(self) -> Page:
        names, truth, shares = self.table()
        page = Page()
        page.heading(show_line(self.title))
        columns: list[Column] = [("text", [*names, "cost in tokens"])]
        if truth is not None:
            columns.append(("truth", [f"{p:.3f}" if p >= 5e-4 else f"{p:.0e}" if p else "0" for p in truth]))
        for each in self.as_json()["samplers"]:
            cells = [f"{share:.3f}" if share else "0" for share in shares[each["label"]]]
            columns.append((each["label"], [*cells, f"{each['tokens']:.1f}"]))
        page.table(columns)
        page.say(f"Each share is of {self.draws:,} samples. Its standard error is at most {0.5 / self.draws**0.5:.3f}.")
        for note in self.notes:
            page.say(show_line(note))
        return page

    def figure(self) -> "Figure":
        """Draws each setting's shares as bars, with the truth marked."""
        from minigpt.plots.bars import draw_bars

        names, truth, shares = self.table()
        return draw_bars(self.title, names, shares, truth)

    def __repr__(self) -> str:
        return str(self.page())

    def _repr_html_(self) -> str:
        return self.page().html()


def true_probability(language: Language, prompt: str, length: Length, text: str) -> float:
    """Returns the probability that the language writes this sample. If there are stops, one of them must follow it."""
    if not length.stops or len(text) == length.characters:
        return language.probability(text, prompt)
    stops = set(length.stops)
    endings = [
        stop
        for stop in stops
        if len(text + stop) <= length.characters and not any(other in (text + stop)[:-1] for other in stops)
    ]
    # Where two stops end at once, the one that starts first counts.
    first = [stop for stop in endings if not any(0 <= (text + stop).find(other) < len(text) for other in stops)]
    return sum(language.probability(text + stop, prompt) for stop in first)
