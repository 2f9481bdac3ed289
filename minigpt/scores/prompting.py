"""From a typed prompt to what a model of our own tokens is given."""

from minigpt.corpora.framing import Framing
from minigpt.corpora.tokenizer import Vocabulary
from minigpt.decoding.prompt import Prompt, healed
from minigpt.interfaces import Model


def prepare(text: str, tokenizer: Vocabulary, framing: Framing, model: Model | None) -> Prompt:
    """An empty prompt stands for what comes before a beginning. With no model, a subword prompt is not healed."""
    ids, lead_in = tokenizer.encode(text), list(framing.lead_in)
    prompt = Prompt(ids or lead_in) if framing.end is None else Prompt(lead_in + ids, ends=(framing.end,))
    return healed(prompt, lead_in, tokenizer, model) if ids and tokenizer.merges and model else prompt
