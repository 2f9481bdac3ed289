"""What a run and its export have in common: our own tokenizer, and how its texts begin and end."""

from minigpt.corpora.parts import END_CHARACTERS, units_of
from minigpt.corpora.reading import Contents
from minigpt.corpora.splitting import framed, lines_of
from minigpt.corpora.text import windows_of
from minigpt.corpora.tokenizer import Vocabulary, normalise
from minigpt.corpora.windows import Validation
from minigpt.decoding.prompt import Prompt, framed_prompt, own_prompt, split_inside_a_token
from minigpt.interfaces import Framing
from minigpt.runs.run import Run


class OwnTokensRun(Run):
    tokenizer: Vocabulary
    framing: Framing

    @property
    def end_character(self) -> str:
        """The character that ends an item or a record. Prose and languages have none, and give ""."""
        return "" if self.framing.end is None else self.tokenizer.tokens[self.framing.end]

    @property
    def is_list(self) -> bool:
        return self.end_character == END_CHARACTERS["list"]

    def encode_prompt(self, text: str) -> Prompt:
        return own_prompt(text, self.tokenizer, self.framing, self.as_model())

    def continuation(self, prompt: str, text: str) -> tuple[Prompt, list[int]]:
        tokenizer = self.tokenizer.keeping_apart(self.end_character)
        whole = tokenizer.encode(prompt + text)
        if split := split_inside_a_token([tokenizer.tokens[token] for token in whole], self.clean(prompt)):
            place, tail = split
            return framed_prompt(whole[:place], self.tokenizer, self.framing, tail), whole[place:]
        healed = self.prepare(prompt)
        ids = tokenizer.encode(healed.tail + text)
        if ids and tokenizer.tokens[ids[0]].startswith(healed.tail):
            return healed, ids
        return own_prompt(prompt, self.tokenizer, self.framing, model=None), tokenizer.encode(text)

    def clean(self, text: str) -> str:
        return self.tokenizer.spelled(text)

    def join(self, files: list[Contents]) -> str:
        if self.end_character == END_CHARACTERS["records"]:
            return self.end_character.join(units_of(files, "records"))
        return super().join(files)

    def windows(self, text: str) -> Validation:
        if self.end_character:  # each item comes between two end tokens, as in training
            text = framed(lines_of([normalise(text)]) if self.is_list else [text], self.end_character)
        ids = self.tokenizer.keeping_apart(self.end_character).encode_long(self.clean(text))
        return windows_of(ids, self.tokenizer, self.as_model().context, self.framing)
