"""From a typed prompt to what a model of our own tokens is given."""

from minigpt.corpora.language import Language
from minigpt.corpora.tokenizer import Vocabulary
from minigpt.decoding.prompt import Prompt, healed
from minigpt.interfaces import Model


def prepare(text: str, tokenizer: Vocabulary, language: Language | None, is_list: bool, model: Model | None) -> Prompt:
    """An empty one stands for what comes before a beginning. With no model, a subword prompt is not healed."""
    if language:
        return Prompt(tokenizer.encode(text or language.lead_in))
    lead_in = [next((tokenizer.ids[end] for end in "\n " if end in tokenizer.ids), 0)]
    ids = tokenizer.encode(text)
    prompt = Prompt(lead_in + ids, ends=(*lead_in,)) if is_list else Prompt(ids or lead_in)
    return healed(prompt, lead_in, tokenizer, model) if ids and tokenizer.merges and model else prompt
