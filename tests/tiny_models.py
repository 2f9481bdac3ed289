"""Models and tokenizers with random weights, which the tests build in place of downloading real ones."""

import tokenizers
import torch
import transformers

from minigpt import MiniGPT, Shape
from minigpt.corpora.tokenizer import Vocabulary
from minigpt.decoding.prompt import Prompt
from tests.conftest import made_up_text

SMALL = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


def random_gpt(block, context=8):
    torch.manual_seed(0)
    model = MiniGPT(Shape(7, block, layers=2, heads=2, width=16, context=context)).eval()
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    return model


def byte_level_tokenizer(size=300, prefix="<s>"):
    """As GPT-2's, but it puts `prefix` before each text. <s>, </s> and <eot> have the ids 0, 1 and 2."""
    backend, specials = tokenizers.ByteLevelBPETokenizer(), ["<s>", "</s>", "<eot>"]
    backend.train_from_iterator([made_up_text(3000)], size, special_tokens=specials, show_progress=False)
    ids = [(token, i) for i, token in enumerate(specials)]
    backend.post_processor = tokenizers.processors.TemplateProcessing(f"{prefix} $A".strip(), special_tokens=ids)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend._tokenizer, bos_token="<s>", eos_token="</s>", pad_token="</s>", padding_side="left"
    )
    tokenizer.chat_template = "<s>{% for turn in messages %}{{ turn.role[0] }}: {{ turn.content }} {% endfor %}A:"
    return tokenizer


def byte_fallback_tokenizer():
    """As Llama 2's: a newline, or any character that it lacks, becomes byte tokens."""
    tokens = ["<s>", "</s>", "<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁abcdefghijklmnopqrstuvwxyzL"]
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({t: i for i, t in enumerate(tokens)}, [], byte_fallback=True))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first")
    decoders = tokenizers.decoders
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    backend.decoder = decoders.Sequence(steps)
    backend.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>")


def save_llama(folder, seed=0, size=300, tokenizer=None, extra_logits=20, **generation):
    """It has two end tokens, logits past the vocabulary, bfloat16 weights, and settings that nobody asked for."""
    tokenizer = byte_level_tokenizer(size) if tokenizer is None else tokenizer
    torch.manual_seed(seed)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer) + extra_logits, max_position_embeddings=32, initializer_range=0.5, **SMALL
    )
    model = transformers.LlamaForCausalLM(config).bfloat16()
    generation = {"do_sample": True, "top_k": 1, "bos_token_id": 0, "eos_token_id": [1, 2]} | generation
    model.generation_config = transformers.GenerationConfig(**generation)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def load_with_transformers(source):
    name = str(source).removeprefix("hf:")
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return model, transformers.AutoTokenizer.from_pretrained(name)


def letters_prompt(ids, size=7, ends=()):
    """A prompt for a model whose tokens are the first letters of the alphabet."""
    return Prompt(list(ids), Vocabulary(map(chr, range(97, 97 + size))), ends)
