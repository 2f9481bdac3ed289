"""The docs' commands and code run as written, but for shorter epochs."""

import json
import os
import re
import shlex
import signal
import sys
from contextlib import suppress
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import minigpt
from minigpt import commands, limits
from tests.conftest import call, made_up_text, train

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_line(line, minigpt_command, network=False):
    program, *words = shlex.split(line, comments=True) or [None]
    if program == "minigpt" and (words[0] == "board" or ("hf:" in line and not network)):
        commands.parse(words)  # one serves for ever, and the other downloads
    elif program == "minigpt":
        assert minigpt_command(*words)
    elif program == "minigpt-train":
        try:
            train(*words, "--data.steps_per_epoch", 1, "--length", 2)
        except SystemExit as stop:
            assert (stop.code, "--print_config" in words) == (0, True)


@pytest.mark.parametrize(
    ("page", "network"),
    [
        *((page, False) for page in PAGES),
        *(
            pytest.param(ROOT / "docs" / name, True, marks=pytest.mark.network)
            for name in ("pretrained.md", "python.md")
        ),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_page_runs_and_its_links_lead_somewhere(page, network, minigpt_command, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "my_stages", raising=False)
    Path("book.txt").write_text(made_up_text(5000), encoding="utf-8")
    Path("poems.txt").write_text(made_up_text(2000, seed=1), encoding="utf-8")
    content, names = page.read_text(encoding="utf-8"), {}
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", content, re.S):
        if file := re.match(r"# (\w+\.\w+)\n", block):
            Path(file[1]).write_text(block, encoding="utf-8")
        elif kind == "python" and (network or "hf:" not in block):
            exec(block, names)
        elif kind == "sh":
            for line in block.splitlines():
                brief = " --texts 4 --length 3" if "--truth hf:" in line else ""
                if line.startswith("minigpt ") and not brief:  # test_lesson.py checks figures at their full size
                    brief = (
                        " --draws 20" if "--whole" in line else " --texts 4 --windows 8" if "--sweep" in line else ""
                    )
                run_line(line.partition("  #")[0] + brief, minigpt_command, network)
        elif kind == "bash":  # these need a cluster, so only their flags are checked
            for flags in re.findall(r"(?:minigpt-train|train\.py) (.*)", block):
                run_line(f"minigpt-train {flags} --print_config", minigpt_command)
    for target, anchor in re.findall(r"\]\(([\w/.]+)(?:#([\w-]+))?\)", content):
        assert (page.parent / target).exists()
        assert not anchor or f"#-{anchor}\n" in (page.parent / target).read_text("utf-8").lower().replace(" ", "-")


def test_the_lightning_page_runs_in_a_jupyter_kernel(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    Path("book.txt").write_text(made_up_text(5000), encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/lightning.md").read_text(encoding="utf-8"), re.S)
    cells = [*blocks, "explanation = minigpt.load(path).explain('AB')\nexplanation", "explanation.figure()"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(notebook, timeout=120).execute()
    assert "<td>0.6000</td>" in notebook.cells[-2].outputs[-1].data["text/html"]
    assert "image/png" in notebook.cells[-1].outputs[-1].data


@pytest.mark.network
def test_the_example_notebook_runs(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("TMPDIR", os.getcwd())  # where TensorBoard lists its servers
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    notebook = nbformat.read(ROOT / "examples/decoding.ipynb", as_version=4)
    try:
        NotebookClient(notebook, timeout=240).execute()
    finally:
        for server in Path(".tensorboard-info").glob("*.info"):
            with suppress(OSError):
                os.kill(json.loads(server.read_text())["pid"], signal.SIGTERM)
    shown = json.dumps(notebook.cells)
    assert all(expected in shown for expected in ("<iframe", "<td>0.6000</td>", "image/png", "CABCABCABC"))


def test_the_page_of_limits_is_complete():
    rows = re.findall(r"^\| ([^|]+) \| ([\d,]+) \|", (ROOT / "docs/limits.md").read_text(encoding="utf-8"), re.M)
    assert {name: int(value.replace(",", "")) for name, value in rows} == limits.MOST


def test_the_lessons_small_corpus_makes_a_model_confidently_wrong():
    train("--preset", "lesson", "--data.corpus_size", 30)
    assert minigpt.load("runs/abc/checkpoints/last.ckpt").next_token_probs("ABDAB")["D"] > 0.9


@pytest.mark.parametrize("command", [name for name in commands.COMMANDS if name != "export"])  # it has no flag
def test_every_flag_shows_its_default(command, capsys):
    with pytest.raises(SystemExit):
        call(commands.main, [command, "--help"])
    entries = re.split(r"\n  (?=--)", capsys.readouterr().out)[1:]
    assert entries
    assert [entry for entry in entries if "(default:" not in entry] == []
