"""The log-probability that a model gives to each token of a text, after a prompt."""

import torch

from minigpt.decoding.prompt import Prompt
from minigpt.decoding.window import Window
from minigpt.interfaces import Model

LOGITS_AT_ONCE = 2**26


@torch.inference_mode()
def log_probs_after(model: Model, prompt: Prompt, ids: list[int]) -> list[float]:
    """Returns the log-probability of each id, as generation would give it."""
    seen = [*prompt.ids, *ids[:-1]]
    if len(seen) <= min(model.context, LOGITS_AT_ONCE // len(prompt.tokenizer)):
        logits = model(torch.tensor([seen]))[0, -len(ids) :]
        logits = torch.cat((prompt.restrict(logits[:1]), logits[1:]))
        return logits.log_softmax(-1).gather(1, torch.tensor(ids)[:, None])[:, 0].tolist()

    window = Window(model)  # a long text slides through the context, one token at a time
    logits = prompt.restrict(window.start(prompt.ids))
    log_probs = []
    for token in ids:
        log_probs.append(logits[0].log_softmax(-1)[token].item())
        logits = window.feed(torch.tensor([[token]]))
    return log_probs
