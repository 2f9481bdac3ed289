"""The Training view in a real browser, and what its polls cost. The runs are made up, so every figure is known."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from minigpt.board import tail
from minigpt.board.catalog import Catalog
from minigpt.board.training import TrainingView
from minigpt.limits import InputError
from tests.conftest import needs_links
from tests.minigpt.board.conftest import open_tab, serving, serving_plain_tensorboard

expect = pytest.importorskip("playwright.sync_api", reason="The tab's browser tests need Playwright.").expect
expect.set_options(timeout=30_000)
LOG = "events.out.tfevents.1.host.1.0"


def log_epoch(run, epoch, text="CAB"):
    """Logs an epoch as training does. The record's tokens change their order from one epoch to the next."""
    step, order = 10 * epoch, -1 if epoch % 2 else 1
    shared = {"texts": [f"{text}{epoch}", "D"], "marks": [[], []], "scores": {"covered": 0.51, "covered_se": 0.08}}
    greedy = {"label": "greedy", "probs": [0, 1][::order], "cut": [True, False][::order], "failed": [False, False]}
    hot = {"label": "T=2", "probs": [0.002, 0.998][::order], "cut": [False, False], "failed": [False, True]}
    record = {"epoch": epoch, "prompt": "AB", "marks": "impossible", "tokens": ["A", "C"][::order]}
    record["samplers"] = [shared | greedy, shared | hot]
    event = Event(step=step)
    event.summary.value.add(tag="decoding").tensor.string_val.append(json.dumps(record).encode())
    for label in ("greedy", "T=2"):
        event.summary.value.add(tag=f"covered/{label}", simple_value=0.51)
        event.summary.value.add(tag=f"text_tv/{label}", simple_value=0.25)
    with open(run / LOG, "ab") as file:
        RecordWriter(file).write(event.SerializeToString())
    with open(run / "samples.jsonl", "a") as file:
        print(json.dumps({"epoch": epoch, "step": step, "sampler": "T=2", "prompt": "AB", "text": text}), file=file)


def make_run(run, epochs=4, planned=4, text="CAB"):
    run.mkdir(parents=True)
    (run / "config.yaml").write_text(f"trainer:\n  max_epochs: {planned}\n")
    for epoch in range(epochs + 1):
        log_epoch(run, epoch, text)
    return run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training") / "runs"
    make_run(folder / "first")
    make_run(folder / "second", epochs=2, planned=8, text="<b>DAB")
    make_run(folder / "blank", text="\n" * 200)
    make_run(folder / "wide", text="CAB" * 30)
    for name in ("truncated-0", "truncated-0.5", "deleted"):
        make_run(folder / name)
    make_run(folder / "resumed", epochs=1)
    return folder


@pytest.fixture(scope="module")
def address(folder):
    with serving(folder) as address:
        yield address


@pytest.fixture(scope="module")
def shared_tab(browser, address):
    """TensorBoard's page is slow to load, so most tests share one."""
    page, tab = open_tab(browser, address)
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    yield tab
    page.close()
    assert errors == []


@pytest.fixture
def show(shared_tab):
    """Gives a function that shows a run's latest epoch."""

    def show(run, width=1024):
        shared_tab.page.set_viewport_size({"width": width, "height": 768})
        shared_tab.select_option("#versus", "")
        shared_tab.select_option("#run", run)
        shared_tab.wait_for_selector(".setting")
        return shared_tab

    return show


@pytest.fixture
def own_tab(browser, address):
    page, tab = open_tab(browser, address.replace("?", "?decoding.run=blank&"), viewport={"width": 1280, "height": 768})
    yield tab
    page.close()


def card(tab, label):
    return tab.locator(".setting", has_text=label)


def test_a_cut_token_and_a_rare_one_look_different(show):
    tab = show("first")
    expect(card(tab, "greedy").locator(".figure")).to_have_text(["cut", "1.000"])
    expect(card(tab, "T=2").locator(".figure")).to_have_text(["0.002", "0.998"])


def test_a_failed_sample_says_so(show):
    expect(card(show("first"), "T=2").locator("li")).to_have_text(["ABCAB4", "failedABD"])


def test_an_estimate_shows_its_error(show):
    chart = show("first").locator("[aria-label=covered]")
    expect(chart.locator(".score")).to_have_text(["0.510±0.080"] * 2)
    expect(chart).to_contain_text("at most 40 texts")
    assert chart.locator("polygon").first.bounding_box()["height"] > 5


def test_equal_scores_can_be_read_without_a_mouse(show):
    chart = show("first").locator("[aria-label=text_tv]")
    expect(chart).to_contain_text("lower is better")
    expect(chart.locator("tr")).to_have_text(["greedy0.250±?", "T=20.250±?"])
    upper, lower = (line.bounding_box() for line in chart.locator("polyline").all())
    assert upper["y"] + upper["height"] < lower["y"]


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_event_file_gets_a_warning(show, folder, share):
    log = folder / f"truncated-{share}" / LOG
    os.truncate(log, int(share * log.stat().st_size))
    tab = show(log.parent.name)
    expect(tab.locator("[role=alert]")).to_contain_text("cut short")
    expect(tab.locator("output")).to_have_text("4 of 4, step 40")


@needs_links
def test_a_linked_run_is_found(show, folder, tmp_path):
    (folder / "linked").symlink_to(make_run(tmp_path / "elsewhere"))
    (tmp_path / "elsewhere/loop").symlink_to(folder)
    tab = show("first")
    tab.select_option("#run", "linked")
    expect(card(tab, "T=2")).to_contain_text("CAB4")
    expect(tab.locator("#run option", has_text="loop")).to_have_count(0)


def test_the_runs_of_a_logdir_spec_are_found(browser, tmp_path):
    make_run(tmp_path / "a/one")
    make_run(tmp_path / "b/two")
    with serving_plain_tensorboard("--logdir_spec", f"old:{tmp_path / 'a'},{tmp_path / 'b'}") as address:
        page, tab = open_tab(browser, address + "?decoding.run=old/one#decoding")
        expect(tab.locator("#run option")).to_have_text(["old/one", "two"])
        expect(card(tab, "T=2")).to_contain_text("CAB4")
        page.close()


def test_newlines_are_visible_and_keep_a_card_short(show):
    greedy = card(show("blank"), "greedy")
    expect(greedy).to_contain_text("↵" * 200)
    assert greedy.bounding_box()["height"] < 400


def test_a_deleted_run_stays_chosen(show, folder):
    tab = show("deleted")
    shutil.rmtree(folder / "deleted")
    expect(tab.locator("[role=alert]")).to_contain_text("There is no run 'deleted'")
    expect(tab.locator("#run")).to_have_value("deleted")


def test_the_epoch_stays_chosen_while_the_server_is_lost(show):
    tab = show("first")
    tab.fill("#epoch", "1")
    tab.page.route("**/plugin/decoding/*", lambda route: route.abort())
    expect(tab.locator("[role=alert]")).to_contain_text("does not answer")
    tab.page.unroute("**/plugin/decoding/*")
    expect(tab.locator("[role=alert]")).to_be_empty()
    expect(tab.locator("output")).to_have_text("1 of 4, step 10")
    expect(card(tab, "T=2")).to_contain_text("CAB1")


def test_the_printed_address_turns_smoothing_off(own_tab):
    page = own_tab.page
    page.get_by_role("tab", name=re.compile(r"^\s*scalars", re.IGNORECASE)).click()
    expect(page.locator("tf-scalar-dashboard tf-smoothing-input paper-input input").last).to_have_value("0")


def test_bars_keep_their_order_and_stand_above_the_samples(show):
    tab = show("first")
    for epoch in (1, 2):
        tab.fill("#epoch", str(epoch))
        expect(card(tab, "T=2")).to_contain_text(f"CAB{epoch}")
        expect(card(tab, "T=2").locator("th")).to_have_text(["A", "C"])
    bars, samples = (card(tab, "T=2").locator(part).bounding_box() for part in ("table", "ul"))
    assert bars["y"] + bars["height"] < samples["y"]


def test_a_stopped_run_says_how_far_it_got(show):
    expect(show("second").locator("output")).to_have_text("2 of 8, step 20 (trained up to epoch 2)")


def test_a_narrow_window_cuts_nothing_off(show):
    tab = show("wide", width=600)
    tab.select_option("#versus", "first")
    expect(card(tab, "T=2")).to_contain_text("ABCAB4")
    too_wide = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
    assert tab.eval_on_selector_all("html, .card, ul", too_wide) == 0


def test_two_runs_are_compared_at_the_same_epoch(show):
    tab = show("first")
    tab.select_option("#versus", "second")
    expect(tab.locator("[role=alert]")).to_have_text("second: This run has no epoch 4.")
    tab.fill("#epoch", "1")
    expect(card(tab, "greedy").locator("li:first-child")).to_have_text(["ABCAB1", "AB<b>DAB1"])
    expect(tab.locator("[aria-label=covered] .score")).to_have_text(["0.510±0.080"] * 4)


def test_the_link_survives_tensorboards_own_changes_and_a_reload(own_tab):
    tab = own_tab
    page = tab.page
    tab.select_option("#run", "first")
    tab.select_option("#versus", "second")
    tab.fill("#epoch", "1")
    tab.click("nav >> text=Playground")
    page.click("app-header-dark-mode-toggle button")
    page.get_by_role("menuitem", name="Dark").click()
    page.get_by_role("tab", name="Time Series").click()
    page.fill("metrics-tag-filter input", "covered")
    expect(page).to_have_url(re.compile("tagFilter=covered"))
    page.get_by_role("tab", name="Decoding").click()
    page.reload()
    tab = page.frame_locator("iframe")
    expect(tab.locator("nav [aria-pressed=true]")).to_have_text("Playground")
    tab.locator("nav >> text=Training").click()
    expect(card(tab, "greedy").locator("li:first-child")).to_have_text(["ABCAB1", "AB<b>DAB1"])


def test_the_page_asks_only_for_news_and_forgets_what_a_resume_cut(show, folder):
    run = folder / "resumed"
    sizes = {file: file.stat().st_size for file in run.iterdir()}
    tab = show("resumed")
    with tab.page.expect_response(lambda response: "/training" in response.url and response.json()["news"]) as poll:
        log_epoch(run, 2)
    assert {item["step"] for item in poll.value.json()["news"]} == {20}
    expect(card(tab, "T=2")).to_contain_text("CAB2")
    for file, size in sizes.items():
        os.truncate(file, size)
    log_epoch(run, 2, text="DABDAB")
    expect(card(tab, "T=2")).to_contain_text("DABDAB2")
    assert len(tab.get_attribute("polyline", "points").split()) == 3


def cost_of_polls(epochs, monkeypatch):
    """Returns the bytes that are read and sent by an idle poll, and then by a poll that finds one new epoch."""
    run = make_run(Path(f"runs/{epochs}"), epochs, planned=5000)
    view = TrainingView(Catalog("runs", []))
    first = view.news(run.name)
    counts, costs = [], []

    def counted(*arguments, read_bytes=tail.read_bytes):
        counts.append(len(data := read_bytes(*arguments)))
        return data

    with monkeypatch.context() as patch:
        patch.setattr(tail, "read_bytes", counted)
        for _ in range(2):
            answer = view.news(run.name, first["history"], len(first["news"]))
            costs.append({"read": sum(counts), "sent": len(json.dumps(answer))})
            log_epoch(run, 2000)
    return costs


def test_a_poll_costs_the_same_for_10_epochs_and_1000(monkeypatch):
    idle, live = cost_of_polls(10, monkeypatch)
    assert idle["read"] == 0 < live["read"] < 1500
    assert cost_of_polls(1000, monkeypatch) == [idle, live]


def test_a_half_written_event_is_read_once_it_is_whole():
    log = make_run(Path("runs/live")) / LOG
    Path("runs/live/samples.jsonl").write_text("")
    whole, view = log.read_bytes(), TrainingView(Catalog("runs", []))
    log.write_bytes(whole[:-20])
    first = view.news("live")
    log.write_bytes(whole)
    second = view.news("live", first["history"], len(first["news"]))
    assert first["warnings"] == second["warnings"] == []
    assert {item["step"] for item in second["news"]} == {40}


@needs_links
def test_a_run_is_looked_up_without_a_walk_and_held_to_its_folder(monkeypatch):
    run = make_run(Path("runs/one"))
    outside = make_run(Path("outside"))
    (run / "leak").symlink_to(outside.resolve() / LOG)
    monkeypatch.setattr(os, "walk", None)
    catalog = Catalog("runs", [])
    assert catalog.inside(catalog.run("one") / LOG) == run / LOG
    with pytest.raises(InputError, match="outside"):
        catalog.inside(run / "leak")
    for name in ("../outside", str(outside.resolve()), "two"):
        with pytest.raises(InputError, match="no run"):
            catalog.run(name)


def test_a_damaged_line_does_not_hide_those_after_it():
    run = make_run(Path("runs/one"))
    (run / LOG).unlink()
    lines = (run / "samples.jsonl").read_text().splitlines(keepends=True)
    (run / "samples.jsonl").write_text("".join([lines[0], "{half\n", *lines[2:]]))
    answer = TrainingView(Catalog("runs", [])).news("one")
    assert [item["epoch"] for item in answer["news"]] == [0, 2, 3, 4]
    assert "samples.jsonl is damaged." in answer["warnings"]
