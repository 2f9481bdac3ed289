"""Writes a modern MiniGPT as a folder that transformers loads as its own NanoChatForCausalLM.

transformers needs a few tokens that the model lacks, such as one for padding. The model must never write them, and it
has no bias that could forbid them. So each head gets one more dimension, which always holds a tiny positive number.
The added tokens' output weights are -inf in those dimensions, so their logits are -inf. All other weights there are 0.
"""

import json
import math
from pathlib import Path
from string import Template
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import save
from torch import Tensor

from minigpt.corpora.tokenizer import WORD, Vocabulary
from minigpt.limits import InputError
from minigpt.models.gpt import RMS_EPSILON, ROTARY_BASE, MiniGPT, Shape
from minigpt.runs.checkpoint import KEY
from minigpt.runs.trained import TrainedRun
from minigpt.support.files import write_output

UNKNOWN = "<|unknown|>"  # it also pads. No merge can make it, since it mixes letters and marks
NEEDED = (*"abcdef", UNKNOWN)  # `stop_strings` spells abcdef to learn how tokens join
FAINT = 1e-5


def export(run: TrainedRun, folder: Path) -> None:
    if not run.model.modern:
        raise InputError(
            "This run has the classic block, which no architecture in transformers matches. "
            "Train with --model.block modern, the default on text."
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(f"{folder} exists and is not an empty folder. Export to a new one.")
    tokens, framing = run.tokenizer.extended(NEEDED), run.framing
    padding = tokens.ids[UNKNOWN]
    # With no end token, a row in a batch would overrun its stop string.
    end = padding if framing.end is None else framing.end
    special = {"bos_token_id": framing.lead_in[-1], "eos_token_id": end, "pad_token_id": padding}
    documents = {
        "config.json": _config(run.model.shape, len(tokens)) | special | {KEY: _about(run)},
        "tokenizer.json": _tokenizer(tokens, run.end_character),
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_input_names": ["input_ids", "attention_mask"],
            "clean_up_tokenization_spaces": False,
            "unk_token": UNKNOWN,
            "pad_token": UNKNOWN,
            "padding_side": "left",
            **dict.fromkeys(("bos_token", "eos_token") if run.end_character else (), run.end_character),
        },
        # transformers would otherwise cut to the top 50 tokens, and a pipeline would cool to 0.7, without being asked.
        "generation_config.json": {"do_sample": True, "top_k": 0, "temperature": 1.0, **special},
    }
    weights = _weights(run.model, len(tokens) - len(run.tokenizer))
    write_output(folder / "model.safetensors", save(weights, metadata={"format": "pt"}))
    for name, document in documents.items():
        write_output(folder / name, json.dumps(document, indent=2).encode())
    write_output(folder / "README.md", _readme(run).encode())


def _about(run: TrainedRun) -> dict[str, Any]:
    """Returns what `minigpt.load` needs to read prompts as the run does. transformers ignores it."""
    tokenizer = {"tokens": run.tokenizer.tokens, "merges": run.tokenizer.merges}
    defaults = {
        "prompt": run.prompt,
        "sample_length": run.sample_length,
        "samplers": [each.setting for each in run.samplers],
    }
    return tokenizer | run.framing._asdict() | defaults


def _readme(run: TrainedRun) -> str:
    if run.end_character:
        start = "An empty prompt starts a new item, and the text stops at the item's end."
    else:
        lead_in = run.tokenizer.decode(run.framing.lead_in)
        start = f"To write from a beginning, give the prompt `` {lead_in!r} ``. No prompt in a batch may be empty."
    room = max(1, run.model.context - len(run.tokenizer.encode(run.prompt)))
    template = Template(Path(__file__).with_name("export_readme.md").read_text(encoding="utf-8"))
    return template.substitute(prompt=repr(run.prompt), tokens=room, start=start, context=run.model.context)


def _weights(model: MiniGPT, added_tokens: int) -> dict[str, Tensor]:
    C, H, ours = model.shape.width, model.shape.heads, model.state_dict()
    growth = ((C + H) / C) ** 0.5  # of a normalised vector, now that its mean is over more dimensions

    def pad_inputs(weight: Tensor) -> Tensor:
        return F.pad(weight / growth, (0, H))

    def pad_outputs(weight: Tensor) -> Tensor:
        return F.pad(weight * growth, (0, 0, 0, H))

    def reorder_for_rotary(weight: Tensor) -> Tensor:
        """MiniGPT rotates neighbours (a, b). transformers keeps all b in a head's first half, and all a after them."""
        return weight.view(H, -1, 2, C).flip(2).transpose(1, 2).flatten(0, 2)

    embeddings = torch.cat((ours["tokens.weight"], ours["tokens.weight"].mean(0).expand(added_tokens, C)))
    head = F.pad(pad_inputs(ours["head.weight"]), (0, 0, 0, added_tokens))
    head[-added_tokens:, C:] = -math.inf
    theirs = {"model.embed_tokens": F.pad(embeddings, (0, H), value=FAINT), "lm_head": head}
    for i in range(model.shape.layers):
        q, k, v = ours[f"blocks.{i}.attention.qkv.weight"].chunk(3)
        layer = {
            "self_attn.q_proj": pad_inputs(reorder_for_rotary(q)),
            "self_attn.k_proj": pad_inputs(reorder_for_rotary(k)),
            "self_attn.v_proj": pad_inputs(v),
            "self_attn.o_proj": pad_outputs(ours[f"blocks.{i}.projection.weight"]),
            "mlp.fc1": pad_inputs(ours[f"blocks.{i}.up.weight"]),
            "mlp.fc2": pad_outputs(ours[f"blocks.{i}.down.weight"]),
        }
        theirs |= {f"model.layers.{i}.{name}": weight for name, weight in layer.items()}
    return {f"{name}.weight": weight.cpu() for name, weight in theirs.items()}


def _config(shape: Shape, tokens: int) -> dict[str, Any]:
    return {
        "architectures": ["NanoChatForCausalLM"],
        "model_type": "nanochat",
        "dtype": "float32",
        "vocab_size": tokens,
        "hidden_size": shape.width + shape.heads,
        "head_dim": shape.width // shape.heads,
        "intermediate_size": shape.expansion * shape.width,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
        "max_position_embeddings": shape.context,
        "sliding_window": shape.context,  # the cache drops older tokens, whose distances the model never trained on
        "hidden_act": "relu2",
        "rms_norm_eps": RMS_EPSILON,
        "rope_parameters": {"rope_type": "default", "rope_theta": ROTARY_BASE},
        "final_logit_softcapping": None,
        "tie_word_embeddings": False,
    }


def _tokenizer(tokens: Vocabulary, end: str) -> dict[str, Any]:
    line_ends = {"type": "Replace", "pattern": {"Regex": r"\r\n?"}, "content": "\n"}
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Sequence", "normalizers": [line_ends, {"type": "NFC"}]},
        "pre_tokenizer": {"type": "Split", "pattern": {"Regex": WORD}, "behavior": "Isolated", "invert": False},
        "model": {"type": "BPE", "vocab": tokens.ids, "merges": tokens.merges, "unk_token": UNKNOWN},
        "post_processor": _leading_with(end, tokens.ids[end]) if end else None,
        "decoder": {"type": "Fuse"},
    }


def _leading_with(token: str, token_id: int) -> dict[str, Any]:
    """Returns a post-processor that puts this token before every prompt, as a run of items does."""
    lead_in = {"SpecialToken": {"id": token, "type_id": 0}}
    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    return {
        "type": "TemplateProcessing",
        "single": [lead_in, first],
        "pair": [lead_in, first, lead_in, second],
        "special_tokens": {token: {"id": token, "ids": [token_id], "tokens": [token]}},
    }
