"""Writes a modern MiniGPT as a folder that transformers loads as its own NanoChatForCausalLM."""

import json
from pathlib import Path
from typing import Any

from safetensors.torch import save
from torch import Tensor

from minigpt.models.gpt import ROTARY_BASE, MiniGPT, Shape
from minigpt.models.kernels import RMS_EPSILON
from minigpt.runs.trained import TrainedRun
from minigpt.support.files import write_output


def export(run: TrainedRun, folder: Path) -> None:
    if not run.model.modern:
        raise ValueError(
            "This run has the classic block, which no architecture in transformers matches. "
            "Train with --model.block modern, the default on text."
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(f"{folder} exists and is not an empty folder. Export to a new one.")
    documents = {
        "config.json": _config(run.model.shape),
        "tokenizer.json": _tokenizer(run.tokenizer.tokens),
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_input_names": ["input_ids", "attention_mask"],
            "clean_up_tokenization_spaces": False,
        },
        # transformers would otherwise cut to the top 50 tokens without being asked.
        "generation_config.json": {"do_sample": True, "top_k": 0},
    }
    write_output(folder / "model.safetensors", save(_weights(run.model), metadata={"format": "pt"}))
    for name, document in documents.items():
        write_output(folder / name, json.dumps(document, indent=2).encode())


def _weights(model: MiniGPT) -> dict[str, Tensor]:
    def halves(weight: Tensor) -> Tensor:
        """MiniGPT turns neighbours (a, b). transformers keeps all b in a head's first half and all a in its second."""
        return weight.view(model.shape.heads, -1, 2, model.shape.width).flip(2).transpose(1, 2).flatten(0, 2)

    ours = model.state_dict()
    theirs = {"model.embed_tokens": ours["tokens.weight"], "lm_head": ours["head.weight"]}
    for i in range(model.shape.layers):
        q, k, v = ours[f"blocks.{i}.attention.qkv.weight"].chunk(3)
        layer = {
            "self_attn.q_proj": halves(q),
            "self_attn.k_proj": halves(k),
            "self_attn.v_proj": v,
            "self_attn.o_proj": ours[f"blocks.{i}.mix.weight"],
            "mlp.fc1": ours[f"blocks.{i}.up.weight"],
            "mlp.fc2": ours[f"blocks.{i}.down.weight"],
        }
        theirs |= {f"model.layers.{i}.{name}": weight for name, weight in layer.items()}
    return {f"{name}.weight": weight.cpu().clone() for name, weight in theirs.items()}


def _config(shape: Shape) -> dict[str, Any]:
    return {
        "architectures": ["NanoChatForCausalLM"],
        "model_type": "nanochat",
        "dtype": "float32",
        "vocab_size": shape.vocabulary,
        "hidden_size": shape.width,
        "intermediate_size": shape.expansion * shape.width,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
        "max_position_embeddings": shape.context,
        "hidden_act": "relu2",
        "rms_norm_eps": RMS_EPSILON,
        "rope_parameters": {"rope_type": "default", "rope_theta": ROTARY_BASE},
        "final_logit_softcapping": None,
        "tie_word_embeddings": False,
        **dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id")),
    }


def _tokenizer(tokens: list[str]) -> dict[str, Any]:
    """A word-level tokenizer whose every word is one character. An unknown one is an error, as it is here."""
    line_ends = {"type": "Replace", "pattern": {"Regex": r"\r\n?"}, "content": "\n"}
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Sequence", "normalizers": [line_ends, {"type": "NFC"}]},
        "pre_tokenizer": {"type": "Split", "pattern": {"Regex": r"[\s\S]"}, "behavior": "Isolated", "invert": False},
        "model": {"type": "WordLevel", "vocab": {token: i for i, token in enumerate(tokens)}, "unk_token": "<unk>"},
        "decoder": {"type": "Fuse"},
    }
