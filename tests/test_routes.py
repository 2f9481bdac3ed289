"""One answer by every route: a model, a prompt and a sampler define one distribution of the next token."""

import functools
import json
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
import transformers
from lightning.pytorch import Trainer

import minigpt
from callbacks import Samples
from datamodules import LanguageDataModule, TextDataModule
from lightning_modules import GPTModule
from minigpt import Sampler
from minigpt.board.catalog import Catalog
from minigpt.board.playground import Playground
from minigpt.runs.export import export
from tests.conftest import SHORT, SMALL_MODEL, made_up_text, train
from tests.tiny_models import load_with_transformers, save_llama

SAMPLERS = [
    Sampler(),
    Sampler(top_n_sigma=1),
    Sampler(temperature=1.3, top_p=0.9, frequency_penalty=0.7, repetition_penalty=1.4),
    Sampler(dynatemp_range=0.6, order="llama.cpp"),
    Sampler(mirostat_tau=2),
]
PROMPTS = {  # each kind's: whole words, and one that ends inside a word
    "language": (".pear.", ".pa"),
    "characters": ("the old mill", "a riv"),
    "subwords": ("the old mill turns", "a riv"),
    "list": ("zola", "m"),
    "records": ("the old", "a riv"),
    "pretrained": ("the old mill", "a riv"),
}
QWENS_USUAL = {"temperature": 0.7, "top_p": 0.8, "top_k": 20, "repetition_penalty": 1.1}


class Case(NamedTuple):
    kind: str
    path: Path
    for_transformers: Path

    @property
    def run(self):
        return _load(self.path)

    def prompt(self, name):
        return {"empty": "", "whole": PROMPTS[self.kind][0], "inside a word": PROMPTS[self.kind][1]}[name]


_load, _theirs = functools.cache(minigpt.load), functools.cache(load_with_transformers)


@pytest.fixture(scope="module", params=PROMPTS)
def case(request, tmp_path_factory):
    folder, kind = tmp_path_factory.mktemp("routes"), request.param
    if kind == "pretrained":
        return Case(kind, save_llama(folder, extra_logits=0, **QWENS_USUAL), folder)
    path = folder / "run"
    if kind == "language":
        train("--language", "fruit", "--model.block", "modern", "--model.context", 40, *SHORT, "--run_dir", path)
    elif kind == "records":
        texts = [made_up_text(30, seed) for seed in range(200)]
        (folder / "a.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        train("--text", folder / "a.jsonl", *SHORT, *SMALL_MODEL, "--run_dir", path)
    else:
        path = request.getfixturevalue({"characters": "text_run", "subwords": "subword_run", "list": "list_run"}[kind])
    export(minigpt.load(path), folder / "export")
    return Case(kind, path, folder / "export")


def in_python(run, prompt):
    return torch.stack([outcome.probs for outcome in run.explain(prompt, SAMPLERS).outcomes])


def assert_same(found, expected):
    found = torch.as_tensor(found).float()
    assert not found[..., expected.shape[-1] :].any()  # the tokens that an export adds
    torch.testing.assert_close(found[..., : expected.shape[-1]], expected.float(), atol=2e-4, rtol=0)


def first_step(model, **arguments):
    output = model.generate(**arguments, max_new_tokens=1, output_scores=True, return_dict_in_generate=True)
    return output.scores[0].softmax(-1)


each_prompt = pytest.mark.parametrize("name", ["empty", "whole", "inside a word"])


@each_prompt
def test_python(case, name):
    run, prompt = case.run, case.prompt(name)
    for sampler, expected in zip(SAMPLERS[:-1], in_python(run, prompt), strict=False):
        probs = run.next_token_probs(prompt, sampler)
        assert_same([probs[token] for token in run.tokenizer.tokens], expected)


@each_prompt
def test_generation(case, name):
    run, prompt, count = case.run, case.prompt(name), 3000
    given = run.prepare(prompt)
    for sampler, probs in zip(SAMPLERS, in_python(run, prompt), strict=True):
        texts = run.generate(prompt, 1, count, sampler)
        for character in set(texts) - {"", "\ufffd"}:
            starts = [token[len(given.tail) :].startswith(character) for token in run.tokenizer.tokens]
            if character.isascii() and character != "<" and not (given.tail and given.tail in run.tokenizer.tokens):
                assert texts.count(character) / count == pytest.approx(probs[starts].sum().item(), abs=0.04)


@each_prompt
def test_the_command_line(case, name, minigpt_command):
    settings = json.dumps([sampler.setting for sampler in SAMPLERS])
    result = minigpt_command("explain", case.path, "--prompt", case.prompt(name), "--samplers", settings, "--json")
    assert_same([row["probs"] for row in result["samplers"]], in_python(case.run, case.prompt(name)))


@each_prompt
def test_the_tab(case, name):
    playground = Playground(Catalog(str(case.path.parent), [str(case.path)]))
    source = {"model": str(case.path)} if case.kind == "pretrained" else {"run": case.path.name}
    for sampler, expected in zip(SAMPLERS, in_python(case.run, case.prompt(name)), strict=True):
        question = {"prompt": case.prompt(name), "settings": [sampler.setting], "seed": 0, "written": []}
        answer = playground.choice(source | question).explain()
        assert_same(answer["samplers"][0]["probs"][: len(answer["ids"])], expected[answer["ids"]])


@each_prompt
def test_the_callback(case, name):
    if case.kind == "pretrained":
        pytest.skip("A pretrained model is not trained here, so it has no callback.")
    run, samples = case.run, Samples(SAMPLERS, case.prompt(name), count=2, length=6)
    if run.language:
        data = LanguageDataModule(run.language)
    else:
        data = TextDataModule(run.config["text"], vocabulary=run.tokenizer)
    trainer = Trainer(
        callbacks=[samples], logger=False, accelerator="cpu", enable_progress_bar=False, limit_val_batches=1
    )
    trainer.validate(GPTModule.load_from_checkpoint(run.path), data, verbose=False)
    assert_same(
        torch.stack([each.probs for each in samples.report.next_token.outcomes]), in_python(run, case.prompt(name))
    )
    assert [each.texts for each in samples.report.written] == [
        run.generate(case.prompt(name), 6, 2, s) for s in SAMPLERS
    ]


@each_prompt
def test_an_export_that_is_loaded_again(case, name):
    again, prompt = _load(case.for_transformers), case.prompt(name)
    assert_same(in_python(again, prompt), in_python(case.run, prompt))
    assert again.generate(prompt, 60, 3) == case.run.generate(prompt, 60, 3)  # past the context too


def as_transformers_takes_it(case, prompt):
    """Returns the tokenizer's text, and the distributions to expect. transformers cannot heal a prompt, so the text is
    what is left after healing, and the expected distributions are those before the healed part is enforced."""
    given = case.run.prepare(prompt)
    prompt = prompt[: len(prompt) - len(given.tail)]
    if not given.tail:
        return prompt, in_python(case.run, prompt)
    logits = case.run.model(torch.tensor([given.ids]))[0, -1].detach()
    return prompt, torch.stack(
        [each.probs for each in minigpt.explain(logits, SAMPLERS, history=given.typed_ids).outcomes]
    )


@each_prompt
@pytest.mark.parametrize("route", ["generate_kwargs", "the bare processor"])
def test_transformers_generate(case, name, route):
    (model, tokenizer), (prompt, expected) = (
        _theirs(case.for_transformers),
        as_transformers_takes_it(case, case.prompt(name)),
    )
    if case.kind == "language" and not prompt:  # its lead-in is many tokens, which the export's README gives as text
        prompt = case.run.language.lead_in
        assert repr(prompt) in (case.for_transformers / "README.md").read_text(encoding="utf-8")
        expected = in_python(case.run, prompt)
    inputs = tokenizer([prompt], return_tensors="pt")
    inputs = inputs if inputs.input_ids.numel() else {}  # with no input, transformers starts from its start token
    for sampler, probs in zip(SAMPLERS, expected, strict=True):
        if route == "generate_kwargs":
            arguments = sampler.generate_kwargs(inputs)
        else:
            neutral = {"temperature": 1.0, "top_p": 1.0, "top_k": 0, "repetition_penalty": 1.0}
            arguments = {"logits_processor": [sampler], **neutral}
        assert_same(first_step(model, **inputs, **arguments)[0], probs)


@pytest.mark.parametrize("route", ["generate_kwargs", "the bare processor"])
def test_a_padded_batch(case, route):
    model, tokenizer = _theirs(case.for_transformers)
    can_be_empty = case.kind in ("list", "records", "pretrained")
    names = ["whole", "inside a word", *(["empty"] if can_be_empty else [])]
    prompts, expected = zip(*(as_transformers_takes_it(case, case.prompt(name)) for name in names), strict=True)
    inputs = tokenizer(list(prompts), padding=True, return_tensors="pt")
    assert not inputs.attention_mask.all()
    for sampler, probs in zip(SAMPLERS, torch.stack(expected, dim=1), strict=True):
        arguments = sampler.generate_kwargs(inputs)
        if route == "the bare processor":
            arguments["logits_processor"] = [sampler]
        assert_same(first_step(model, **inputs, **arguments), probs)


@pytest.mark.parametrize("name", ["empty", "whole"])
def test_the_pipeline_on_an_export(case, name):
    if case.kind == "pretrained" or (case.kind, name) == ("language", "empty"):
        pytest.skip("The first is no export, and the second needs its lead-in typed.")
    prompt, expected = as_transformers_takes_it(case, case.prompt(name))
    pipeline = transformers.pipeline("text-generation", str(case.for_transformers), max_new_tokens=1)
    (output,) = pipeline(prompt, output_scores=True, return_dict_in_generate=True)
    assert_same(torch.tensor(output["scores"])[0].softmax(-1), expected[0])
