"""The Decoding tab: from a slider's move to new bars on the screen, in Chromium."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.measure import TRAIN, duration, heading, row
from tests.minigpt.board.conftest import BROWSER, chromium, open_tab, serving

# Moves the slider, and waits until the table has changed and the next frame is due.
MOVE = """value => new Promise(done => {
  const start = performance.now(), slider = document.querySelector("[name=top_p]");
  new MutationObserver((_, observer) => {
    observer.disconnect();
    requestAnimationFrame(() => done((performance.now() - start) / 1000));
  }).observe(document.querySelector("#choice"), { childList: true, subtree: true });
  slider.value = value;
  slider.dispatchEvent(new Event("input"));
})"""
MODEL = "hf:distilbert/distilgpt2"
PROMPT = "The old house was a place. "


def open_playground(browser: Any, address: str, source: str, prompt: str) -> tuple[Any, Any]:
    page, frame = open_tab(browser, address)
    frame.click("nav >> text=Playground")
    frame.wait_for_selector("#bars")
    frame.select_option("#source", label=source)
    frame.fill("[name=temperature]", "0.8")
    frame.fill("#prompt", prompt)
    frame.wait_for_selector(f".playground:not(.stale) #text:has-text('{prompt}')")
    page.wait_for_timeout(500)
    return page, frame


def at_rest(browser: Any, address: str) -> None:
    heading("The tab", "Source", "Prompt", "A slider's move", "The slowest of 40", "Writing a sample")
    for source, prompt in (("abc", "ABC" * 4), (MODEL, PROMPT)):
        for repeats in (1, 10):
            page, frame = open_playground(browser, address, source, prompt * repeats)
            moves = [frame.evaluate(MOVE, 0.55 + step / 100) for step in range(40)]
            start = time.perf_counter()
            frame.click("text=Write a sample")
            frame.wait_for_selector("#samples .ending")
            times = statistics.median(moves), max(moves), time.perf_counter() - start
            row(f"`{source}`", f"{len(prompt) * repeats} characters", *map(duration, times))
            page.close()


def while_writing(browser: Any, address: str) -> None:
    """Each move comes while a long sample is under way. The aim is 150 ms."""
    heading("The tab, while distilgpt2 writes a sample", "Browser", "A slider's move", "The slowest of 20")
    page, writer = open_playground(browser, address, MODEL, PROMPT)
    other_page, other = open_playground(browser, address, MODEL, "Paris is the")
    writer.fill("#length", "1000")
    writer.click("summary:text('Bans and patterns')")
    writer.fill("#logit_bias", "50256=-inf")  # the end token would make the sample short
    for name, frame in (("The one that writes", writer), ("A second one", other)):
        moves = []
        for step in range(20):
            writer.click("text=Write a sample")
            writer.wait_for_selector("#samples:has(.working) .result:not([inert]) .piece")
            moves.append(frame.evaluate(MOVE, 0.55 + step / 100))
        row(name, duration(statistics.median(moves)), duration(max(moves)))
    page.close()
    other_page.close()


def main() -> None:
    if not BROWSER:
        raise SystemExit("This needs Chromium on the PATH.")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*TRAIN, "--run_dir", Path(folder, "abc")], check=True, stdout=subprocess.DEVNULL)
        with serving(folder, MODEL) as address, chromium() as browser:
            at_rest(browser, address)
            while_writing(browser, address)


if __name__ == "__main__":
    main()
