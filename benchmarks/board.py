"""The Decoding tab: from a slider's move to new bars on the screen, in Chromium."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.measure import TRAIN, duration, heading, row
from tests.minigpt.board.conftest import BROWSER, chromium, open_tab, serving

# Moves the slider, and waits until the table has changed and the next frame is due.
MOVE = """value => new Promise(done => {
  const start = performance.now(), slider = document.querySelector("[name=top_p]");
  new MutationObserver((_, observer) => {
    observer.disconnect();
    requestAnimationFrame(() => done((performance.now() - start) / 1000));
  }).observe(document.querySelector(".stage"), { childList: true, subtree: true });
  slider.value = value;
  slider.dispatchEvent(new Event("input"));
})"""
MODEL = "hf:distilbert/distilgpt2"


def main() -> None:
    if not BROWSER:
        raise SystemExit("This needs Chromium on the PATH.")
    heading("The tab", "Source", "Prompt", "A slider's move", "The slowest of 40", "Writing a sample")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*TRAIN, "--run_dir", Path(folder, "abc")], check=True, stdout=subprocess.DEVNULL)
        with serving(folder, MODEL) as address, chromium() as browser:
            for source, prompt in (("abc", "ABC" * 4), (MODEL, "The old house was a place. ")):
                for times in (1, 10):
                    page, frame = open_tab(browser, address)
                    frame.click("nav >> text=Playground")
                    frame.wait_for_selector("#bars")
                    frame.select_option("#source", label=source)
                    frame.fill("[name=temperature]", "0.8")
                    frame.fill("#prompt", prompt * times)
                    frame.wait_for_selector(f".playground:not(.stale) #text:has-text('{prompt * times}')")
                    page.wait_for_timeout(500)
                    moves = [frame.evaluate(MOVE, 0.55 + step / 100) for step in range(40)]
                    start = time.perf_counter()
                    frame.click("text=Write a sample")
                    frame.wait_for_selector("#samples .piece")
                    times = statistics.median(moves), max(moves), time.perf_counter() - start
                    row(f"`{source}`", f"{len(frame.input_value('#prompt'))} characters", *map(duration, times))
                    page.close()


if __name__ == "__main__":
    main()
