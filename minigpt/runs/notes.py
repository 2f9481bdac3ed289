"""What a run adds to an explanation: a title, how the prompt was split, and the truth."""

import torch

from minigpt.corpora.language import Language
from minigpt.decoding.prompt import Prompt
from minigpt.explaining.explanation import Explanation
from minigpt.limits import InputError
from minigpt.support.display import END_MARK, show_token, show_typed

SHOWN_CHARACTERS, SHOWN_TOKENS = 40, 12


def annotate(explanation: Explanation, prompt: Prompt, context: int, language: Language | None) -> None:
    tokens, visible_ids = prompt.tokenizer.tokens, prompt.ids[-context:]
    visible = prompt.tokenizer.decode(visible_ids).replace("\0", END_MARK)
    ellipsis = "…" if len(visible) > SHOWN_CHARACTERS else ""
    explanation.title = f'The next token after "{ellipsis}{show_typed(visible[-SHOWN_CHARACTERS:])}"'
    if len(visible) != len(visible_ids) or prompt.tail:
        split = " | ".join(show_token(tokens[i]) for i in prompt.ids[-SHOWN_TOKENS:])
        explanation.notes.append(f"The prompt's tokens: {'… ' if len(prompt.ids) > SHOWN_TOKENS else ''}{split}")
    if prompt.tail:
        explanation.notes.append(
            f'It ends inside a token, so the next one must start with "{show_typed(prompt.tail)}".'
        )
    if language:
        _add_truths(explanation, prompt, context, language)


def _add_truths(explanation: Explanation, prompt: Prompt, context: int, language: Language) -> None:
    """Adds the truth given what the model can see and, where that differs, the truth given the whole prompt."""
    try:
        explanation.truths["truth"] = language.truth_after(prompt.ids, context)
        whole = language.truth_after(prompt.ids)
    except InputError as error:
        missing = "for all of it" if explanation.truths else "to compare with"
        explanation.notes.append(f"{error} So there is no truth {missing}.")
        return
    if not torch.allclose(explanation.truths["truth"], whole, atol=5e-5):
        explanation.truths["whole truth"] = whole
        explanation.notes.append(f"The model sees the last {context} tokens. The whole truth is given them all.")
