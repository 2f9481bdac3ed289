"""The Playground in a real browser. Its figures are compared with those of the commands that it shows."""

import json
import shlex
import shutil
import threading

import pytest

from minigpt.board.jobs import Jobs
from minigpt.board.settings import read
from minigpt.board.turns import Lane, pause
from minigpt.board.typed_logits import read_logits
from minigpt.limits import InputError
from tests.minigpt.board.conftest import open_tab, serving
from tests.tiny_models import save_llama

expect = pytest.importorskip("playwright.sync_api", reason="The tab's browser tests need Playwright.").expect
expect.set_options(timeout=30_000)
BY_HAND = "Logits typed by hand"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(save_llama(tmp_path_factory.mktemp("playground") / "model"))


@pytest.fixture(scope="module")
def address(tmp_path_factory, abc_run, model):
    folder = tmp_path_factory.mktemp("runs")
    shutil.copytree(abc_run, folder / "abc")
    with serving(folder, model) as address:
        yield address


@pytest.fixture
def tab(browser, address):
    page, frame = open_tab(browser, address, bare=True)
    errors = []
    page.on("pageerror", errors.append)
    yield frame
    page.close()
    assert errors == []


@pytest.fixture
def playground(tab):
    return enter(tab)


def enter(frame):
    frame.click("nav >> text=Playground")
    frame.wait_for_selector(".control")
    choose(frame, "abc")
    frame.eval_on_selector_all(".playground details", "all => all.forEach(each => each.open = true)")
    return frame


def choose(frame, source):
    frame.select_option("#source", label=source)
    settle(frame)


def settle(frame):
    frame.wait_for_selector(".playground:not(.stale) #choice[aria-busy=false]")


def set_number(frame, name, value):
    frame.fill(f"[aria-label='{name}, exactly']", str(value))


def write(frame):
    frame.click("text=Write a sample")
    wait_for_samples(frame)


def wait_for_samples(frame):
    frame.wait_for_selector("#samples:not(:has(.working)) .ending")


def words_of(frame, panel):
    return shlex.split(frame.text_content(f"{panel} .command code"))[1:]


def figures(frame, table="#bars", column=-1):
    cells = f"rows => rows.slice(1).map(row => [...row.cells].at({column}).textContent)"
    return frame.eval_on_selector_all(f"{table} tr", cells)


def keep_writing(frame):
    """Makes a sample seem never to be finished."""

    def unfinished(route):
        if not answers:
            answers.append(route.fetch().json() | {"done": False})
        route.fulfill(json=answers[0])

    answers = []
    frame.page.route("**/progress", unfinished)


def test_a_link_holds_the_source_prompt_chat_settings_and_seed(playground, browser, model):
    choose(playground, model)
    playground.fill("#prompt", "- a & b\n#")
    playground.check("#chat")
    playground.fill("#system", "be")
    playground.fill("#ban", "x\n-y")
    playground.check("#compare")
    playground.fill("#seed", "7")
    settle(playground)
    playground.page.wait_for_function("() => location.search.includes('seed=7')")
    page, other = open_tab(browser, playground.page.url)
    settle(other)
    assert words_of(other, "#choice") == words_of(playground, "#choice")
    assert (other.input_value("#seed"), other.input_value("#ban")) == ("7", "x\n-y")
    page.close()


def test_a_change_of_source_keeps_the_prompt(playground, model):
    playground.fill("#prompt", "ABCA")
    choose(playground, model)
    expect(playground.locator("#text")).to_have_text("ABCA")


def test_a_chat_writes_the_commands_sample_and_the_end_mark_is_explained(playground, model, minigpt_command):
    expect(playground.locator("#chat")).to_be_hidden()
    choose(playground, model)
    expect(playground.locator("#end-mark")).to_contain_text("∎ is the end token, </s>")
    playground.fill("#prompt", "-hi")
    playground.check("#chat")
    playground.fill("#system", "be")
    playground.fill("#regex", "[a-z]{12}")
    write(playground)
    words = words_of(playground, "#samples")
    assert words[2:5] == ["--chat", "--system", "be"]
    assert playground.text_content("#samples .text") == "-hi" + minigpt_command(*words, "--json")["samples"][0]


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        ({"ban": "CA\n-"}, {"particles": 4}),
        ({"logit_bias": "D=2"}, {"best_of": 3}),
        ({"regex": "[A-D]{5}"}, {"power": 2}),
    ],
)
def test_steering_writes_the_commands_sample(playground, minigpt_command, texts, numbers):
    playground.fill("#length", "9")
    for name, text in texts.items():
        playground.fill(f"#{name}", text)
    for name, value in numbers.items():
        set_number(playground, name, value)
    write(playground)
    result = minigpt_command(*words_of(playground, "#samples"), "--json")
    assert all(name in result["sampler"] for name in texts | numbers)
    assert playground.text_content("#samples .text") == "AB" + result["samples"][0]


def test_a_schema_keeps_the_order_of_its_keys(playground, model, minigpt_command):
    choose(playground, model)
    playground.fill("#json_schema", json.dumps({"const": {"b": 1, "a": 2}}))
    write(playground)
    (text,) = minigpt_command(*words_of(playground, "#samples"), "--json")["samples"]
    assert playground.text_content("#samples .text") == text


def test_a_failed_sample_is_shown_as_failed(playground):
    playground.fill("#regex", "CABCAB")
    playground.fill("#length", "3")
    write(playground)
    expect(playground.locator("#samples .failed")).to_contain_text("It reached the sample length")


@pytest.mark.parametrize("engine", ["llama.cpp", "ollama", "vllm", "transformers"])
def test_an_engine_gives_the_commands_bars_and_notes(playground, minigpt_command, engine):
    choose(playground, BY_HAND)
    playground.select_option("#engine", engine)
    set_number(playground, "temperature", 2)
    set_number(playground, "repetition_penalty", 1.5)
    settle(playground)
    (expected,) = minigpt_command(*words_of(playground, "#choice"), "--json")["samplers"]
    shown = [0 if figure == "cut" else float(figure) for figure in figures(playground)]
    assert shown == pytest.approx(expected["probs"], abs=6e-5)
    assert all(note in playground.text_content("#reasons") for note in expected["notes"])


@pytest.mark.parametrize(("field", "text"), [("ban", "DAB"), ("regex", "[A-D]{4}")])
def test_the_table_of_whole_texts_is_the_commands(playground, minigpt_command, field, text):
    playground.fill(f"#{field}", text)
    playground.click("text=Count whole texts")
    (expected,) = minigpt_command(*words_of(playground, "#whole"), "--json")["samplers"]
    shown = figures(playground, "#whole-texts", column=1)
    assert list(map(float, shown[: len(expected["shares"])])) == pytest.approx(expected["shares"], abs=6e-4)


def test_the_prompt_is_shaded_by_the_chosen_heads_attention(playground, model, minigpt_command):
    choose(playground, model)
    playground.fill("#prompt", "the king")
    playground.click("text=Show attention")
    playground.select_option("#layer", label="2")
    playground.select_option("#head", label="2")
    titles = playground.eval_on_selector_all(".attended", "all => all.map(each => each.title)")
    weights = minigpt_command(*words_of(playground, "#attention"), "--json")["attention"][1][1][-1]
    assert [float(title.split()[-1]) for title in titles] == pytest.approx(weights, abs=6e-5)


def test_equal_probabilities_get_equal_bars(playground):
    set_number(playground, "repetition_penalty", 1.01)
    settle(playground)
    widths = playground.eval_on_selector_all("#bars .track", "all => all.map(x => x.getBoundingClientRect().width)")
    assert max(widths) - min(widths) <= 1


def test_a_sample_follows_the_prompt_as_it_is_typed(playground, model):
    choose(playground, model)
    playground.fill("#length", "20")
    write(playground)
    playground.type("#prompt", "Paris is the")
    wait_for_samples(playground)
    assert playground.text_content("#samples .prompt") == "Paris is the"


def test_bars_are_drawn_in_two_browsers_while_a_sample_is_written(playground, browser, address):
    page, other = open_tab(browser, address, bare=True)
    enter(other)
    keep_writing(playground)
    playground.click("text=Write a sample")
    for frame in (other, playground):
        frame.fill("[name=temperature]", "2")
        expect(frame.locator("#bars")).to_contain_text("T=2")
        expect(playground.locator("#samples .working")).to_be_visible()
    page.close()
    playground.page.unroute_all(behavior="ignoreErrors")


def test_a_sample_can_be_stopped_and_closed(playground):
    keep_writing(playground)
    with playground.page.expect_response("**/progress"):
        playground.click("text=Write a sample")
    with playground.page.expect_response("**/stop"):
        playground.click("#samples >> text=Stop")
    expect(playground.locator("#samples [role=status]")).to_have_text("Stopped.")
    playground.click("#samples >> text=Close")
    playground.fill("[name=temperature]", "2")
    settle(playground)
    expect(playground.locator("#samples")).to_be_hidden()


def test_quick_work_is_done_during_an_endless_job_which_can_be_stopped():
    started, ended = threading.Event(), threading.Event()

    def endless():
        try:
            while True:
                yield "so far"
                started.set()
                pause()
        finally:
            ended.set()

    jobs = Jobs()
    job = jobs.start(endless())
    try:
        assert started.wait(30)
        assert Lane(1, is_slow=False).submit(lambda: "bars").result(30) == "bars"
        assert jobs.progress(job) == {"result": "so far", "done": False}
    finally:
        jobs.stop(job)
    assert ended.wait(30)


@pytest.mark.parametrize("search", ["num_beams", "best_of", "power"])
def test_a_token_that_a_search_wrote_is_not_shown_as_cut(playground, model, search):
    choose(playground, model)
    playground.fill("#length", "30")
    playground.fill("#regex", "[a-z ]{30}")
    set_number(playground, search, 4)
    write(playground)
    for piece in playground.locator("#samples .piece").all()[:5]:
        piece.click()
        settle(playground)
        p = playground.locator(".chosen .figure").last.text_content()
        assert float(p) == pytest.approx(float(piece.get_attribute("title").split()[-1]), abs=6e-4)
    expect(playground.locator("#reasons")).to_contain_text("A search chose this sample")


def test_moving_a_slider_ends_the_selection_of_a_token(playground):
    write(playground)
    playground.click("#samples .piece >> nth=3")
    expect(playground.locator(".current, .chosen")).to_have_count(2)
    playground.fill("[name=temperature]", "2")
    expect(playground.locator(".current, .chosen")).to_have_count(0)


def test_logits_on_one_line_are_a_token_each(playground):
    choose(playground, BY_HAND)
    playground.fill("#logits", "3 2 1 0.5 0.2 0.2")
    expect(playground.locator(".token")).to_have_text(list("012345"))


def test_a_token_that_is_a_number_goes_in_quotes():
    assert read_logits('"7" 2\n\nthe 1\n3, -1') == (["7", "the", "2", "3"], [2, 1, 3, -1])
    with pytest.raises(InputError, match="several numbers"):
        read_logits("the 3 a 2")


def test_the_bars_and_an_error_stay_in_sight_beside_the_last_sliders(playground):
    playground.locator("[name=dry_base]").scroll_into_view_if_needed()
    set_number(playground, "dry_base", 0)
    expect(playground.locator(".playground [role=alert]")).to_contain_text("dry_base")
    for selector in ("[name=dry_base]", "#bars", ".playground [role=alert]"):
        expect(playground.locator(selector)).to_be_in_viewport()


def test_the_counts_stay_after_a_second_press(playground):
    playground.dblclick("text=Draw 1,000")
    settle(playground)
    expect(playground.locator("#bars")).to_contain_text("of 1,000 draws")
    playground.click("text=Hide the counts")
    expect(playground.locator("#bars")).not_to_contain_text("of 1,000 draws")


def test_text_that_is_typed_while_the_page_loads_is_kept(tab):
    held = []
    tab.page.route("**/controls", lambda route: held.append(route))
    tab.click("nav >> text=Playground")
    tab.fill("#prompt", "ABCAB")
    held[0].fallback()
    expect(tab.locator("#text")).to_have_text("ABCAB")


def test_an_error_stays_while_its_cause_does(playground):
    playground.fill("#length", "5000")
    playground.click("text=Write a sample")
    expect(error := playground.locator("#samples .error")).to_contain_text("past the limit")
    playground.click("text=Draw one")
    expect(playground.locator("#text .piece")).to_have_count(1)
    expect(error).to_be_visible()
    playground.fill("#length", "5")
    expect(error).to_be_hidden()


def test_a_long_prompt_does_not_hide_the_new_tokens(playground):
    playground.fill("#prompt", "ABC" * 1000)
    playground.click("text=Draw one")
    expect(playground.locator("#text .piece")).to_be_in_viewport()


@pytest.mark.parametrize(("field", "text", "written"), [("logit_bias", "1=100", "∎"), ("regex", "q", "q")])
def test_drawing_stops_where_the_text_ends(playground, model, field, text, written):
    choose(playground, model)
    playground.fill(f"#{field}", text)
    playground.eval_on_selector("text=Draw one", "button => [1, 2, 3].forEach(() => button.click())")
    expect(playground.locator("text=Draw one")).to_be_disabled()
    expect(playground.locator("#text")).to_have_text(written)


def test_a_token_that_holds_part_of_a_character_can_be_seen(playground, model):
    choose(playground, model)
    playground.fill("#regex", "☃")
    write(playground)
    widths = [piece.bounding_box()["width"] for piece in playground.locator("#samples .piece").all()]
    assert len(widths) == 3
    assert min(widths) > 4


def test_cards_are_labelled_a_and_b(playground):
    playground.check("#compare")
    write(playground)
    expect(playground.locator("#samples h3")).to_have_text(["A: T=1", "B: greedy"])
    playground.click("text=Reset the setting")
    expect(playground.locator("#samples h3")).to_have_text(["A and B: T=1"])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"engine": "vllm", "my_file.my_stage": 1}, "Give one or two settings"),
        ({"engine": "llama.cpp", "grammar_file": "a.gbnf"}, "Give one or two settings"),
        ({"json_schema": "schema.json"}, "not JSON"),
        ({"best_of": 65}, "past the limit"),
        ({"engine": "vllm", "particles": 65}, "past the limit"),
    ],
)
def test_a_setting_names_no_code_or_file_and_keeps_to_the_limits(setting, message):
    with pytest.raises(InputError, match=message):
        read([setting])
