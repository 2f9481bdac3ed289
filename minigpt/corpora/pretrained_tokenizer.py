"""A tokenizer of transformers' behind the `Tokenizer` interface."""

import re
from collections.abc import Sequence
from functools import cached_property

from minigpt.corpora.foreign_tokenizer import ForeignTokenizer
from minigpt.limits import InputError


class PretrainedTokenizer(ForeignTokenizer):
    """`size` is how many of its tokens the model has too."""

    @cached_property
    def prefix(self) -> list[int]:
        """The tokens that the tokenizer puts before every text. There may be several, other than its `bos_token`."""
        bare, whole = self.encode("a", start=False), self.wrapped("a").input_ids
        return whole[: whole.index(bare[0])]

    @cached_property
    def anchor(self) -> list[int]:
        return self.encode("a", start=False)[-1:]

    def encode(self, text: str, start: bool = True) -> list[int]:
        """Returns the text's ids. With `start`, they begin with the prefix, exactly once."""
        if re.search("[\ud800-\udfff]", text):  # a shell makes these of bytes that are not UTF-8
            raise InputError("The text holds half a character. Give it in UTF-8.")
        ids = self.wrapped(text, add_special_tokens=False, verbose=False).input_ids
        if max(ids, default=0) >= self.size:
            name = self.wrapped.convert_ids_to_tokens(max(ids))
            raise InputError(f"The tokenizer has the token {name!r}, and the model does not. Leave it out of the text.")
        return self.prefix + ids if start and ids[: len(self.prefix)] != self.prefix else ids

    def decode(self, ids: Sequence[int]) -> str:
        return self.wrapped.decode(list(ids), clean_up_tokenization_spaces=False)

    @cached_property
    def tokens(self) -> list[str]:
        """Each token's text, with its leading space. A token that is part of a character is named by its bytes."""
        pairs = [[*self.anchor, token] for token in range(self.size)]
        texts = self.backend.decode_batch(pairs, skip_special_tokens=False) if self.backend else map(self.decode, pairs)
        skipped = len(self.decode(self.anchor))
        names = [text[skipped:] for text in texts]
        return [name if name and "\ufffd" not in name else self._name_by_bytes(i) for i, name in enumerate(names)]

    def _name_by_bytes(self, token: int) -> str:
        stored = self.wrapped.convert_ids_to_tokens(token) or f"<{token}>"
        if not self._byte_of.keys() >= set(stored):
            return stored
        text = bytes(self._byte_of[character] for character in stored).decode(errors="surrogateescape")
        return re.sub("[\udc80-\udcff]", lambda match: f"<0x{ord(match[0]) - 0xDC00:02X}>", text)

    @cached_property
    def _byte_of(self) -> dict[str, int]:
        """The byte that each character stands for in a byte-level tokenizer, such as GPT-2's."""
        from transformers.convert_slow_tokenizer import bytes_to_unicode

        return {character: byte for byte, character in bytes_to_unicode().items()}
