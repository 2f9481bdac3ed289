"""The tab in a real browser. Its figures are compared with the commands'."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest

import minigpt
from minigpt.decoding.options import RANGES
from minigpt.runs.events import records
from tests.conftest import SHORT, files_in, train
from tests.minigpt.board.conftest import open_tab, serving
from tests.runs import events
from tests.tiny_models import save_llama

ODD = "a & b 'ğ'" if os.name == "nt" else "<img src=x onerror=alert(1)> ğ"
expect = pytest.importorskip("playwright.sync_api", reason="The tab's browser tests need Playwright.").expect
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, abc_run, subword_run, list_run):
    folder = tmp_path_factory.mktemp("board") / "runs"
    for name, run in {
        "abc": abc_run,
        ODD: subword_run,
        "lists/names": list_run,
        "damaged": abc_run,
        "old": abc_run,
    }.items():
        shutil.copytree(run, folder / name)
    (folder / "damaged/checkpoints/best.ckpt").write_bytes(b"half")
    # As format 1 left a run: nothing for the tab among its events.
    shutil.copy(Path(__file__).parents[2] / "data/format-1-language.ckpt", folder / "old/checkpoints/best.ckpt")
    (log,) = (folder / "old").glob("events.*")
    data = log.read_bytes()
    log.write_bytes(
        b"".join(data[at : at + len(event) + 16] for at, event in records(data) if b"decoding" not in event)
    )
    return folder


@pytest.fixture(scope="module")
def address(folder):
    before = files_in(folder)
    with serving(folder, save_llama(folder.parent / "model", 0)) as found:
        yield found
    assert {path: data for path, data in files_in(folder).items() if "live" not in path.parts} == before


@pytest.fixture
def tab(browser, address):
    page, frame = open_tab(browser, address, bare=True, permissions=["clipboard-read", "clipboard-write"])
    errors = []
    page.on("pageerror", errors.append)
    page.on("dialog", errors.append)
    yield frame
    assert frame.evaluate("document.documentElement.scrollWidth") <= 1024
    page.close()
    assert errors == []


@pytest.fixture
def playground(tab):
    tab.click("nav >> text=Playground")
    tab.wait_for_selector(".control")
    choose(tab, "abc")
    return tab


def choose(frame, source):
    frame.select_option("#source", label=source)
    frame.wait_for_selector(".playground:not(.stale) #bars")


def column(frame, heading):
    expect(frame.locator("#bars th", has_text=heading).first).to_be_visible()
    table = frame.eval_on_selector_all("#bars tr", "rows => rows.map(row => [...row.cells].map(c => c.textContent))")
    return {row[0].split(" ")[-1]: row[table[0].index(heading)] for row in table[1:]}


def shown_command(frame, selector, ending):
    expect(code := frame.locator(selector)).to_contain_text(ending)
    return shlex.split(code.text_content())[1:]


def post(address, route, question):
    url = address.split("?")[0] + f"data/plugin/decoding/{route}"
    request = urllib.request.Request(url, json.dumps(question).encode(), {"Content-Type": "application/json"})
    try:
        return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))
    except urllib.error.HTTPError as error:
        return json.load(error)


def test_training_shows_each_epochs_samples_bars_and_scores(tab, abc_run):
    tab.select_option("#run", "abc")
    expect(tab.locator("output")).to_have_text("8 of 8, step 800")
    figures = tab.locator(".setting", has_text="T=1").first.locator(".figure")
    expect(figures).to_have_text([re.compile(start) for start in ("e-", "e-", r"0\.(59|60)", r"0\.(39|40)")])
    tab.focus("#epoch")
    tab.page.keyboard.press("Home")
    expect(tab.locator("output")).to_have_text("0 of 8, step 0")
    lines = [json.loads(line) for line in (abc_run / "samples.jsonl").read_text().splitlines()]
    written = ["AB" + line["text"] for line in lines if (line["epoch"], line["sampler"]) == (0, "T=2")]
    card, language = tab.locator(".setting", has_text="T=2"), minigpt.Language.load("abc")
    expect(card.locator("li")).to_have_text(written)
    assert card.locator("mark").first.text_content() == next(
        c for i, c in enumerate(written[0]) if not language.probability(written[0][: i + 1])
    )
    row = tab.locator("[aria-label=diversity] tr", has_text="T=2")
    expect(row).to_contain_text(f"{events(abc_run)['diversity/T=2'][0][1]:.3f}")


def test_training_shows_lists_odd_names_and_format_1(tab):
    tab.select_option("#run", "lists/names")
    expect(tab.locator("mark.copied").nth(3)).to_be_visible()
    tab.select_option("#run", label=ODD)
    expect(tab.locator("output")).to_have_text("6 of 6, step 60")
    tab.select_option("#run", "old")
    expect(tab.locator("img[src^='data:image/png']")).to_be_visible()
    tab.fill("#epoch", "0")
    expect(tab.locator(".setting mark.impossible").first).to_be_visible()


def test_training_follows_a_run_that_goes_on(tab, folder):
    train(*SHORT, "--run_dir", folder / "live")
    tab.select_option("#run", "live")
    expect(tab.locator("output")).to_have_text("3 of 3, step 30")
    train("--resume", folder / "live", "--trainer.max_epochs", 5)
    expect(tab.locator("output")).to_have_text("5 of 5, step 50")


@pytest.mark.parametrize("source", ["abc", ODD, "model", "Logits typed by hand"])
def test_the_bars_and_counts_are_those_of_the_command_shown(playground, folder, minigpt_command, source):
    choose(playground, str(folder.parent / source) if source == "model" else source)
    playground.fill("[name=temperature]", "1.5")
    playground.fill("[name=repetition_penalty]", "1.25")
    playground.click(".token >> nth=0")
    playground.focus("[name=top_k]")
    for _ in range(3):
        playground.page.keyboard.press("ArrowRight")
    playground.click("text=Draw 1,000")
    words = shown_command(playground, ".stage .command code", "--draws 1000 --seed 0 --temperature 1.5 --top_k 3")
    result = minigpt_command(*words, "--json")
    names = [minigpt.support.display.show_token(token) for token in result["tokens"]]
    found, (expected,) = column(playground, "then top_k=3"), result["samplers"]
    assert {name: float(p) for name, p in found.items() if p != "cut"} == pytest.approx(
        {name: p for name, p in zip(names, expected["probs"], strict=True) if p}, abs=6e-5
    )
    counts = {name: int(n) for name, n in column(playground, "of 1,000 draws").items() if n != "0"}
    assert counts == {name: n for name, n in zip(names, expected["counts"], strict=True) if n}
    assert expected["stages"][-1]["why"] in playground.text_content("#reasons")
    playground.click("text=Copy")
    assert shlex.split(playground.evaluate("navigator.clipboard.readText()"))[1:] == words


def test_drawing_token_by_token_writes_the_seeds_sample(playground, abc_run):
    playground.fill("#seed", "3")
    for _ in range(9):
        playground.click("text=Draw one")
    text = "AB" + minigpt.load(abc_run).generate("AB", 9, seed=3)[0]
    expect(playground.locator("#text")).to_have_text(text)
    playground.click("text=Step back")
    expect(playground.locator("#text")).to_have_text(text[:-1])
    playground.focus(".token:text-is('A')")
    playground.page.keyboard.press("Enter")
    expect(playground.locator("#text")).to_have_text(text[:-1] + "A")
    expect(playground.locator("#reasons")).to_contain_text("cannot produce")


def test_two_settings_write_the_commands_samples_and_a_token_shows_its_choice(playground, minigpt_command):
    choose(playground, ODD)
    playground.fill("#prompt", "the 바")
    playground.click("text=More stages")
    playground.fill("[name=mirostat_tau]", "2")
    playground.check("#compare")
    playground.fill("#length", "150")
    playground.click("text=Write a sample")
    playground.wait_for_selector("#samples .key")
    for card, ending in enumerate(("--mirostat_tau 2", "--temperature 0")):
        (text,) = minigpt_command(*shown_command(playground, f"#samples code >> nth={card}", ending), "--json")[
            "samples"
        ]
        assert playground.text_content(f"#samples .text >> nth={card}").replace("↵", "") == "the 바" + text
    piece = playground.locator("#samples .piece").nth(20)  # past the context
    piece.click()
    name = playground.text_content(".chosen .token")
    assert float(column(playground, "A: mirostat_tau=2")[name]) == pytest.approx(
        float(piece.get_attribute("title").split()[-1]), abs=6e-4
    )
    playground.page.keyboard.press("ArrowLeft")
    expect(playground.locator("#text .piece")).to_have_count(19)


def test_every_option_has_a_slider_and_the_theme_is_followed(playground):
    assert sorted(playground.eval_on_selector_all(".control [name]", "all => all.map(x => x.name)")) == sorted(RANGES)
    playground.page.evaluate("document.body.classList.add('dark-mode')")
    expect(playground.locator("body")).to_have_css("background-color", "rgb(38, 40, 44)")


def test_a_late_answer_never_replaces_a_newer_one(playground):
    held = []
    playground.page.route(
        "**/explain", lambda route: held.append(route) if "0.5" in route.request.post_data else route.fallback()
    )
    playground.fill("[name=temperature]", "0.5")
    playground.fill("[name=temperature]", "2")
    expect(playground.locator("#bars")).to_contain_text("T=2")
    with playground.page.expect_response("**/explain"):
        held[0].fallback()
    playground.page.wait_for_timeout(200)
    assert "T=2" in playground.text_content("#bars")


def test_a_mistake_gets_a_message_and_the_rest_goes_on(playground):
    message = playground.locator(".playground [role=alert]")
    playground.fill("#prompt", "<b>")
    expect(message).to_contain_text("'<' is not in the vocabulary")
    playground.select_option("#source", label="damaged")
    expect(message).to_contain_text("is damaged")
    choose(playground, "Logits typed by hand")
    playground.fill("#logits", "<i>x</i> 1\n하늘 0,5")
    expect(message).to_contain_text("Line 2")
    playground.fill("#logits", "<i>x</i> 1\n하늘 1")
    expect(playground.locator(".token").first).to_have_text("<i>x</i>")
    assert column(playground, "model") == {"<i>x</i>": "0.5000", "하늘": "0.5000"}


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"run": "../model"}, "no run"),
        ({"model": "hf:a/b"}, "not named"),
        ({"run": "abc", "settings": [{"os.system": 1}]}, "settings"),
        ({"run": "abc", "settings": [{"num_beams": 999}]}, "past the limit"),
        ({"run": "abc", "prompt": "A" * 6000}, "past the limit"),
        ({"run": "abc", "written": [4]}, "Token ids"),
        ({"run": "abc", "seed": None}, "seed"),
    ],
)
def test_a_request_is_held_to_its_folder_and_limits(address, question, message):
    assert (
        message
        in post(address, "explain", {"prompt": "AB", "settings": [{}], "seed": 0, "written": []} | question)["error"]
    )


def test_an_empty_folder_gets_a_message(browser):
    Path("empty").mkdir()
    with serving("empty") as address:
        page, frame = open_tab(browser, address)
        expect(frame.locator("[role=alert]")).to_contain_text("no run in this folder")
        frame.click("nav >> text=Playground")
        assert column(frame, "model")["the"] == "0.6075"
        page.close()


def test_the_plugin_starts_without_pytorch():
    program = """
import sys
from minigpt.board.catalog import Catalog
from minigpt.board.plugin import DecodingPlugin
plugin = DecodingPlugin(Catalog(".", []))
assert "/explain" in plugin.get_plugin_apps() and not plugin.is_active() and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
