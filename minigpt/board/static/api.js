// This module sends requests to the TensorBoard plugin.

// Returns the plugin's answer to a question, or throws an error with a message for the user.
export async function ask(route, question = {}) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(question) };
  const response = await fetch(new URL(`../${route}`, import.meta.url), request).catch(() => null);
  const answer = await response?.json().catch(() => undefined);
  if (answer === undefined) throw new Error("TensorBoard does not answer. Is it still running?");
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

// Returns a function that asks, and shows the answer unless a newer one is showing already.
// While two questions are under way, only the latest waits, so a dragged slider builds up no queue.
export function newest(route, show, fail) {
  let asked = 0;
  let shown = 0;
  let underWay = 0;
  let waiting = null;
  async function send(question, number = ++asked) {
    if (underWay === 2) {
      waiting = { question, number };
      return;
    }
    underWay++;
    let answer;
    let error;
    try {
      answer = await ask(route, question);
    } catch (problem) {
      error = problem;
    }
    underWay--;
    if (waiting) {
      const next = waiting;
      waiting = null;
      send(next.question, next.number);
    }
    if (number < shown) return;
    shown = number;
    if (error) fail(error.message, question);
    else show(answer, question);
  }
  return (question) => send(question);
}

// Starts slow work in the plugin, and shows each result so far. Returns a function that stops the work.
// After a stop, neither `show` nor `fail` is called again.
export function follow(route, question, show, fail) {
  let stopped = false;
  async function watch() {
    const { job } = await ask(route, question);
    while (!stopped) {
      const { result, done } = await ask("progress", { job });
      if (!stopped) show(result, done);
      if (done) return;
    }
    await ask("stop", { job });
  }
  watch().catch((error) => {
    if (!stopped) fail(error.message);
  });
  return () => {
    stopped = true;
  };
}
