"""`from_engine` against llama.cpp's own library. To run this, set LLAMA_CPP_LIBRARY to an installed libllama.so."""

import ctypes
import json
import math
import os
import random
import re
import struct
import subprocess
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

import pytest
import torch

from minigpt import Sampler
from minigpt.corpora.pretrained_tokenizer import PretrainedTokenizer
from minigpt.decoding.prompt import Prompt
from minigpt.decoding.state import SamplerState
from tests.tiny_models import byte_level_tokenizer

LIBRARY = os.environ.get("LLAMA_CPP_LIBRARY")
pytestmark = pytest.mark.skipif(not LIBRARY, reason="LLAMA_CPP_LIBRARY does not name llama.cpp's library")
SETTINGS, STEPS, CONTEXT = 1000, 3, 4096
STAGES = ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"]
CHOICES = {
    "temp": [0, 0.3, 1, 1.7],
    "top_k": [-1, 0, 5, 100],
    "top_p": [0.5, 0.99, 1],
    "min_p": [0, 0.01, 0.2],
    "typical": [0.6, 0.95],
    "top_nsigma": [0, 1, 2.5],
    "xtc_probability": [0.4, 1],
    "xtc_threshold": [0.03, 0.6],
    "dynatemp_range": [0.3, 1.2],
    "dynatemp_exp": [0.5, 2],
    "repeat_penalty": [0.9, 1.1, 1.5],
    "repeat_last_n": [-1, 0, 5],
    "frequency_penalty": [-0.05, 0.2],
    "presence_penalty": [-0.5, 1],
    "dry_multiplier": [0.3, 0.8],
    "dry_base": [1.05, 1.3],
    "dry_allowed_length": [1, 3],
    "dry_penalty_last_n": [0, 12, 40],
    "dry_sequence_breaker": [["none"], [" "], ["e t", "at:"], ["\n\n", "he", "the cat"]],
    "mirostat": [0, 0, 2],
    "mirostat_ent": [2, 4],
    "mirostat_lr": [0.5],
    "logit_bias": [["70+3", "71-1.5"]],
}
PIECES = ["the cat", " the", " sat", " the tree", " at", ":", "\n", '"', "*", " he", " a"]


class Candidate(ctypes.Structure):
    _fields_ = (("id", c_int32), ("logit", c_float), ("p", c_float))


class Candidates(ctypes.Structure):
    _fields_ = (("data", POINTER(Candidate)), ("size", c_size_t), ("selected", c_int64), ("sorted", c_bool))


class Bias(ctypes.Structure):
    _fields_ = (("token", c_int32), ("bias", c_float))


class ModelParams(ctypes.Structure):
    _fields_ = (("before", c_void_p * 8), ("vocab_only", c_bool), ("after", c_bool * 7))  # as in build 9222


class Llama:
    """The library, with a vocabulary, and the defaults that its program's --help prints."""

    def __init__(self, vocabulary_file):
        self.library = ctypes.CDLL(LIBRARY)
        params = self.call("model_default_params", returns=ModelParams)
        params.vocab_only = True
        model = self.call("model_load_from_file", bytes(vocabulary_file), params)
        assert model.value
        self.vocabulary = self.call("model_get_vocab", model)
        program = Path(LIBRARY).parent.parent / "bin" / "llama-completion"
        text = subprocess.run([program, "--help"], capture_output=True, text=True, timeout=60, check=True).stdout
        self.defaults = {"logit_bias": [], "dry_sequence_breaker": ["\n", ":", '"', "*"]}
        for name in [*CHOICES.keys() - self.defaults.keys(), "samplers"]:
            default = re.search(rf"(?ms)^--{name.replace('_', '-')}[ ,].*?\(default:\s+([^,)]+)", text)[1]
            self.defaults[name] = default if name == "samplers" else json.loads(default)

    def call(self, name, *arguments, returns=c_void_p):
        function = getattr(self.library, f"llama_{name}")
        function.restype = returns
        result = function(*(c_float(each) if isinstance(each, float) else each for each in arguments))
        return c_void_p(result) if returns is c_void_p else result

    def chain(self, given, size, xtc):
        """Returns the library's samplers, in the order in which its programs put them."""
        v = self.defaults | given
        f = {name: float(value) for name, value in v.items() if isinstance(value, int | float)}
        biases = [Bias(int(each[:2]), float(each[2:])) for each in v["logit_bias"]]
        breakers = [each.encode() for each in v["dry_sequence_breaker"] if each != "none"]
        window = CONTEXT if v["repeat_last_n"] == -1 else v["repeat_last_n"]
        dry = (f["dry_multiplier"], f["dry_base"], v["dry_allowed_length"], v["dry_penalty_last_n"])
        none = c_size_t(0)  # min_keep
        stages = {
            "penalties": ("penalties", window, f["repeat_penalty"], f["frequency_penalty"], f["presence_penalty"]),
            "dry": ("dry", self.vocabulary, CONTEXT, *dry, (c_char_p * 9)(*breakers), c_size_t(len(breakers))),
            "top_n_sigma": ("top_n_sigma", f["top_nsigma"]),
            "top_k": ("top_k", v["top_k"]),
            "typ_p": ("typical", f["typical"], none),
            "top_p": ("top_p", f["top_p"], none),
            "min_p": ("min_p", f["min_p"], none),
            "xtc": ("xtc", xtc, f["xtc_threshold"], none, 0),
            "temperature": ("temp_ext", f["temp"], f["dynatemp_range"], f["dynatemp_exp"]),
        }
        chain = [*(stages[name] for name in v["samplers"].split(";")), ("dist", 0)]
        if v["mirostat"]:
            chain = [("temp", f["temp"]), ("mirostat_v2", 0, f["mirostat_ent"], f["mirostat_lr"])]
        chain.insert(0, ("logit_bias", size, len(biases), (Bias * 9)(*biases)))
        return [self.call(f"sampler_init_{name}", *arguments) for name, *arguments in chain]

    def accept(self, chain, tokens):
        for sampler in chain:
            for token in tokens:
                self.call("sampler_accept", sampler, token)

    def draw(self, chain, logits):
        """Returns the probabilities that the chain draws from, and the token that it drew."""
        data = (Candidate * len(logits))(*((i, logit, 0) for i, logit in enumerate(logits.tolist())))
        candidates = Candidates(data, len(logits), -1, False)
        for sampler in chain:
            self.call("sampler_apply", sampler, ctypes.byref(candidates))
        left = {each.id: each.logit for each in candidates.data[: candidates.size]}
        probs = torch.tensor([left.get(i, -math.inf) for i in range(len(logits))]).softmax(-1)
        return probs, candidates.data[candidates.selected].id


def write_gguf(path, tokenizer):
    """Writes a GGUF file that has only a vocabulary. In that format, 8 marks a text and 9 a list."""

    def text(value):
        return struct.pack("<Q", len(value.encode())) + value.encode()

    def entry(key, value):
        if isinstance(value, str):
            return text(key) + struct.pack("<I", 8) + text(value)
        return text(key) + struct.pack("<IIQ", 9, 8, len(value)) + b"".join(map(text, value))

    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    entries = [
        entry("general.architecture", "llama"),
        entry("tokenizer.ggml.model", "gpt2"),
        entry("tokenizer.ggml.pre", "gpt-2"),
        entry("tokenizer.ggml.tokens", tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))),
        entry("tokenizer.ggml.merges", [" ".join(pair) for pair in merges]),
    ]
    path.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 0, len(entries)) + b"".join(entries) + bytes(32))
    return path


def random_setting(rng):
    share = rng.choice([0, 0.15, 0.3, 0.3, 0.5, 0.5])
    given = {name: rng.choice(values) for name, values in CHOICES.items() if rng.random() < share}
    if share and rng.random() < 0.4:
        given["dry_multiplier"] = 0.8
    if share and rng.random() < 0.3:
        given["samplers"] = ";".join(rng.sample(STAGES, rng.randint(1, len(STAGES))))
    if re.search("temperature.*penalties", given.get("samplers", "")):
        given.pop("repeat_penalty", None)  # from_engine refuses this
    if given.get("top_nsigma") and re.search("sigma.*typ_p", given.get("samplers", ";".join(STAGES))):
        given.pop("typical", None)  # docs/engines.md lists this difference
    return given


def test_random_settings_give_the_librarys_probabilities(tmp_path):
    wrapped = byte_level_tokenizer()
    tokenizer = PretrainedTokenizer(wrapped, len(wrapped))
    llama = Llama(write_gguf(tmp_path / "vocabulary.gguf", wrapped))
    largest = 0.0
    for seed in range(SETTINGS):
        rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
        given = random_setting(rng)
        phrase = "".join(rng.choices(PIECES, k=rng.randint(2, 6)))
        ids = tokenizer.encode("".join(rng.choices(PIECES, k=25)) + phrase + " a" + phrase[:-1], start=False)
        sampler = Sampler.from_engine("llama.cpp", **given)
        state = SamplerState.after(Prompt(ids, tokenizer), sampler)
        with_xtc, without_xtc = (llama.chain(given, len(tokenizer), xtc) for xtc in (1.0, 0.0))
        llama.accept(with_xtc + without_xtc, ids)
        chance = given.get("xtc_probability", 0)
        for _ in range(STEPS):
            logits = 2 * torch.randn(len(tokenizer), generator=generator)
            logits[ids] += 3  # so that the penalties matter
            (heads, _), (tails, token) = llama.draw(with_xtc, logits), llama.draw(without_xtc, logits)
            probs = sampler.probs(logits[None], state)
            difference = (probs[0] - (chance * heads + (1 - chance) * tails)).abs().max().item()
            assert difference < 1e-4, (seed, given)
            largest = max(largest, difference)
            llama.accept(with_xtc + without_xtc, [token])
            state.append(torch.tensor([[token]]), probs)
        for each in with_xtc + without_xtc:
            llama.call("sampler_free", each)
    print(f"{SETTINGS} settings of {STEPS} steps each. The largest difference in a probability is {largest:.1e}.")
