"""Any model that loads gives the logits of transformers' own `generate`."""

import pytest
import torch
import transformers

import minigpt
from minigpt.decoding.window import Window
from tests.tiny_models import SMALL, byte_level_tokenizer

GROUPED = SMALL | {"num_key_value_heads": 2, "head_dim": 8}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 8, "mamba_d_state": 4, "mamba_chunk_size": 4}
LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [9.0] * 4, "rope_theta": 100.0}
ARCHITECTURES = {
    "llama": GROUPED,
    "mistral": GROUPED | {"sliding_window": 4},
    "mixtral": GROUPED | {"num_local_experts": 3},
    "qwen2": GROUPED,
    "qwen3": GROUPED,
    "gemma2": GROUPED | {"sliding_window": 4},
    "gemma3_text": GROUPED | {"sliding_window": 4},
    "phi": SMALL,
    "phi3": SMALL
    | {"max_position_embeddings": 64, "original_max_position_embeddings": 8, "rope_parameters": LONG_ROPE},
    "glm4": GROUPED,
    "olmo2": GROUPED,
    "gpt2": {"n_embd": 16, "n_layer": 2, "n_head": 2},
    "openai-gpt": {"n_embd": 16, "n_layer": 2, "n_head": 2},
    "gpt_neox": SMALL,
    "opt": SMALL | {"ffn_dim": 32, "word_embed_proj_dim": 16},
    "bloom": {"hidden_size": 16, "n_layer": 2, "n_head": 2},
    "falcon": SMALL,
    "mpt": {"d_model": 16, "n_layers": 2, "n_heads": 2, "max_seq_len": 24},
    "xglm": {"d_model": 16, "num_layers": 2, "attention_heads": 2, "ffn_dim": 32},
    "mamba": {"hidden_size": 16, "num_hidden_layers": 2, "state_size": 4},
    "minimax": GROUPED | {"num_local_experts": 3, "layer_types": ["full_attention", "linear_attention"]},
    "rwkv": {"hidden_size": 16, "num_hidden_layers": 2},
    "bamba": GROUPED | MAMBA | {"attn_layer_indices": [1]},
    "recurrent_gemma": GROUPED | {"num_hidden_layers": 3, "lru_width": 16},
}


def save(name, folder, shape=None):
    torch.manual_seed(0)
    tokens = {"vocab_size": 300, "bos_token_id": 0, "eos_token_id": None, "pad_token_id": 1}
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(name, **shape or ARCHITECTURES[name], **tokens)
    )
    for weight in model.parameters():
        if weight.ndim == 2:
            torch.nn.init.normal_(weight, std=0.4)
    model.save_pretrained(folder)
    byte_level_tokenizer().save_pretrained(folder)
    return model.eval()


@pytest.mark.parametrize("name", ARCHITECTURES)
@torch.no_grad()
def test_generation_gives_transformers_logits(name, tmp_path):
    model, run = save(name, tmp_path), minigpt.load(tmp_path)
    prompt = run.prepare("the old").ids
    options = {"max_new_tokens": 12, "do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    output = model.generate(torch.tensor([prompt]), **options)

    window = Window(run.as_model())  # with two rows that change places, as beams do
    logits, row = window.start(prompt, rows=2), 0
    for token, expected in zip(output.sequences[0, len(prompt) :].tolist(), output.logits, strict=True):
        torch.testing.assert_close(logits[row].softmax(-1), expected[0].softmax(-1), atol=2e-4, rtol=1e-3)
        window.select(torch.tensor([1, 0]))
        row = 1 - row
        logits = window.feed(torch.tensor([[token if each == row else 9] for each in range(2)]))


def test_a_context_that_has_another_name_is_kept_to(tmp_path):
    save("mpt", tmp_path)
    assert len(minigpt.load(tmp_path).generate("the", 150)[0]) > 0
    assert minigpt.load(tmp_path).as_model().context == 24


def test_a_model_that_predicts_at_a_mask_token_is_refused(tmp_path):
    save("xlm", tmp_path, {"emb_dim": 16, "n_layers": 2, "n_heads": 2, "causal": True})
    with pytest.raises(ValueError, match="not a causal"):
        minigpt.load(tmp_path)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_prompts_that_share_a_batch_write_what_they_would_alone(name, tmp_path, monkeypatch):
    save(name, tmp_path)
    run = minigpt.load(tmp_path)
    questions = [{"prompt": prompt} for prompt in ("a", "by an", "ab", "a")]
    request = (questions, [{"temperature": 0}, {"top_k": 3, "presence_penalty": 1}], 3, 7, "e")
    together = run.eval(*request)
    monkeypatch.setenv("MINIGPT_PLAIN", "1")
    assert together == run.eval(*request)
