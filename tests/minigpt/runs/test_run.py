import contextlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from torch.nn.utils import prune

import minigpt
from minigpt import commands
from minigpt.corpora.text import Text
from minigpt.runs.export import export
from tests.conftest import SHORT, SMALL_MODEL, train


def test_a_checkpoint_alone_is_enough(abc_run):
    run = minigpt.load(shutil.copy(abc_run / "checkpoints/last.ckpt", "alone.ckpt"))
    assert run.next_token_probs("AB") == pytest.approx({"A": 0, "B": 0, "C": 0.6, "D": 0.4}, abs=0.005)
    assert run.tokenizer.encode("AB") == [0, 1]
    assert not run.model.training
    assert run.score([])["kl"] <= 1e-4
    assert "parameters=3220" in repr(run)


def test_stop_ends_each_sample_just_before_it(abc_run):
    run = minigpt.load(abc_run)
    whole = run.generate("AB", length=20, samples=30)
    for stop in ("D", "ABDABD", "BCABCABCABCABC"):
        assert run.generate("AB", length=20, samples=30, stop=stop) == [text.split(stop)[0] for text in whole]


def test_samples_do_not_depend_on_how_many_are_asked_for(abc_run):
    run = minigpt.load(abc_run)
    many = run.generate("AB", length=30, samples=4100, seed=5)
    assert run.generate("AB", length=30, seed=5) == many[:1]
    assert many[:4] != many[4096:]
    assert run.generate("AB", length=30, samples=4, seed=6) != many[:4]


def test_loading_and_generating_leave_the_random_state_alone(abc_run):
    state = torch.get_rng_state()
    minigpt.load(abc_run).generate("AB", length=5)
    assert torch.equal(torch.get_rng_state(), state)


def test_the_loss_on_text_covers_every_held_out_character(text_run, text_file):
    run, held_out = minigpt.load(text_run), torch.tensor(Text(text_file).held_out.tolist())
    windows = [held_out[start : start + 17] for start in range(0, len(held_out) - 1, 16)]
    total = sum(torch.nn.functional.cross_entropy(run.model(w[None, :-1])[0], w[1:], reduction="sum") for w in windows)
    assert run.score([])["loss"] == pytest.approx(total.item() / (len(held_out) - 1), abs=1e-5)


@pytest.mark.parametrize("kind", ["text_run", "subword_run"])
def test_transformers_loads_an_export_with_the_same_logits_ids_and_greedy_text(request, kind):
    run = minigpt.load(request.getfixturevalue(kind))
    export(run, Path("exported"))
    model = transformers.AutoModelForCausalLM.from_pretrained("exported")
    tokenizer = transformers.AutoTokenizer.from_pretrained("exported")
    text = "  c\u0327iğ .\r\n\n바다 a"
    ids = tokenizer(text, return_tensors="pt").input_ids
    assert ids[0].tolist() == run.tokenizer.encode(text)
    assert tokenizer.decode(ids[0]) == "  çiğ .\n\n바다 a"
    own, added = model(ids).logits.tensor_split([len(run.tokenizer)], dim=-1)
    torch.testing.assert_close(own, run.model(ids), atol=1e-4, rtol=0)
    assert added.isneginf().all()
    theirs = model.generate(**tokenizer("the old", return_tensors="pt"), max_new_tokens=9, do_sample=False)
    written = tokenizer.decode(theirs[0]).removeprefix("the old")
    assert written == run.generate("the old", len(written), sampler=minigpt.Sampler(temperature=0))[0]

    pipeline = transformers.pipeline("text-generation", "exported", max_new_tokens=5, do_sample=False)
    assert pipeline(["the old mill", "a"], batch_size=2) == [pipeline("the old mill"), pipeline("a")]
    stopped = model.generate(ids[:, -2:], max_new_tokens=200, stop_strings=["a"], tokenizer=tokenizer)
    assert "a" in tokenizer.decode(stopped[0, -1])
    assert tokenizer("Q").input_ids == [tokenizer.unk_token_id]


def test_the_core_imports_no_lightning_and_its_help_no_torch(abc_run):
    program = f"""
import contextlib, sys
from minigpt.commands import main
with contextlib.suppress(SystemExit):
    main(["--help"])
assert "torch" not in sys.modules
for command in ("sample", "explain", "score"):
    main([command, {str(abc_run)!r}])
assert not {{"lightning", "torchmetrics", "matplotlib", "transformers"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda checkpoint: checkpoint["minigpt"].update(format=99), "newer.*Upgrade"),
        (lambda checkpoint: checkpoint.update(extra=Trap()), "more than weights"),
        (lambda checkpoint: checkpoint.pop("minigpt"), "not a MiniGPT Lab checkpoint"),
        (lambda checkpoint: checkpoint["state_dict"].popitem(), "damaged"),
    ],
)
def test_a_checkpoint_that_cannot_be_used_gets_a_clear_message(abc_run, change, message):
    checkpoint = torch.load(abc_run / "checkpoints/last.ckpt", weights_only=True)
    change(checkpoint)
    torch.save(checkpoint, "changed.ckpt")
    with pytest.raises(ValueError, match=message):
        minigpt.load("changed.ckpt")
    assert not Path("sprung").exists()


def test_zeros_inside_a_checkpoint_are_noticed(abc_run):
    data = bytearray((abc_run / "checkpoints/last.ckpt").read_bytes())
    start = data.index(minigpt.load(abc_run / "checkpoints/last.ckpt").model.blocks[0].up.weight.detach().numpy().data)
    data[start : start + 4096] = bytes(4096)
    Path("zeroed.ckpt").write_bytes(data)
    with pytest.raises(ValueError, match="damaged"):
        minigpt.load("zeroed.ckpt")


@pytest.mark.parametrize(
    "ablate",
    [
        lambda block: block.up.register_forward_hook(lambda module, given, output: output * 0),
        lambda block: block.projection.register_forward_pre_hook(lambda module, given: -given[0]),
        lambda block: prune.l1_unstructured(block.up, "weight", 0.7),
        lambda block: setattr(block, "projection", torch.nn.Identity()),
        lambda block: setattr(block, "forward", lambda h, cache: h),
        lambda block: setattr(block.attention, "rotary", None),
        lambda block: setattr(block, "norm", torch.nn.LayerNorm(16, elementwise_affine=False).eval()),
        lambda block: block.attention.qkv.weight.data.view(3, 2, -1)[:, 0].zero_(),
    ],
    ids=[
        "hook",
        "pre-hook",
        "pruning",
        "another layer",
        "another forward",
        "no positions",
        "another norm",
        "a zeroed head",
    ],
)
@torch.no_grad()
def test_generation_follows_an_ablated_model(text_run, ablate):
    run = minigpt.load(text_run)
    ids, before = run.tokenizer.encode("the old"), run.logits("the old")
    ablate(run.model.blocks[0])
    assert not torch.allclose(run.logits("the old"), before, atol=1e-3)
    for _ in range(8):
        ids.append(int(run.model(torch.tensor([ids]))[0, -1].argmax()))
    torch.testing.assert_close(run.logits("the old"), run.model(torch.tensor([ids[:7]]))[0, -1])
    assert run.generate("the old", 8, sampler=minigpt.Sampler(temperature=0)) == [run.tokenizer.decode(ids[7:])]


def test_a_text_can_be_scored_with_no_sampler(text_run):
    run = minigpt.load(text_run)
    assert run.score([], texts=8) == run.score(texts=8) | {"samplers": []}


def test_the_first_of_several_stops_ends_a_sample(abc_run):
    run = minigpt.load(abc_run)
    whole = run.generate("AB", length=20, samples=30)
    expected = [re.split("DABD|CABCABC|BD", text)[0] for text in whole]
    assert run.generate("AB", length=20, samples=30, stop=["CABCABC", "BD", "DABD"]) == expected


def test_an_empty_prompt_writes_from_a_beginning(abc_run, text_run):
    assert {text[:2] for text in minigpt.load(abc_run).generate("", length=9, samples=20)} == {"AB"}
    assert minigpt.load(text_run).generate("", 9) == minigpt.load(text_run).generate("\n", 9)
    even, rrxor = minigpt.Language.load("even"), minigpt.Language.load("rrxor")
    assert even.next_token_probs(even.lead_in) == {"0": 0.5, "1": 0.5}
    assert rrxor.next_token_probs(rrxor.lead_in + "01") == {"0": 0, "1": 1}


def test_an_export_refuses_to_score_a_character_that_it_lacks(text_run, refusal):
    export(minigpt.load(text_run), Path("exported"))
    Path("a.txt").write_text("the Quiz")
    assert "'Q' is not in the vocabulary" in refusal(commands.main, "score", "exported", "--text", "a.txt")


@pytest.mark.parametrize("kind", ["subword_run", "list_run"])
def test_the_readme_of_an_export_runs(request, kind, capsys):
    export(minigpt.load(request.getfixturevalue(kind)), Path("exported"))
    (code,) = re.findall(r"```python\n(.*?)```", Path("exported/README.md").read_text(encoding="utf-8"), re.S)
    capsys.readouterr()
    with contextlib.chdir("exported"):
        exec(code, {})
    assert capsys.readouterr().out.strip()


def test_an_export_keeps_its_runs_prompt_and_stops_each_row_of_a_batch(subword_run):
    run = minigpt.load(subword_run)
    export(run, Path("exported"))
    assert minigpt.load("exported").generate() == run.generate()
    write = transformers.pipeline("text-generation", "exported", max_new_tokens=12, do_sample=False)
    stop = {"stop_strings": ["l", "a"], "tokenizer": write.tokenizer}
    prompts = ["the", "by a river", "바다"]
    assert write(prompts, batch_size=3, **stop) == [write(prompt, **stop) for prompt in prompts]


def test_past_the_context_transformers_attends_only_as_far_back_as_the_run_does(text_file):
    """With one layer, a key depends on its own token alone, so the two must agree exactly."""
    train("--text", text_file, *SHORT, *SMALL_MODEL, "--model.layers", 1, "--run_dir", "run")
    run = minigpt.load("run")
    export(run, Path("exported"))
    model = transformers.AutoModelForCausalLM.from_pretrained("exported")
    prompt = torch.tensor([run.tokenizer.encode("the")])
    output = model.generate(prompt, max_new_tokens=50, output_logits=True, return_dict_in_generate=True)
    expected = run.model(output.sequences[:, -1 - run.model.context : -1])[:, -1]
    torch.testing.assert_close(output.logits[-1][:, : len(run.tokenizer)], expected, atol=1e-4, rtol=0)
