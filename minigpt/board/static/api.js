// Questions to the plugin.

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
  let asked = 0, shown = 0, underWay = 0, waiting = null;
  async function send(question, number = ++asked) {
    if (underWay === 2) return void (waiting = [question, number]);
    underWay++;
    const [answer, error] = await ask(route, question).then((found) => [found], (problem) => [null, problem]);
    underWay--;
    if (waiting) send(...waiting.splice(0)), (waiting = null);
    if (number < shown) return;
    shown = number;
    if (error) fail(error.message, question);
    else show(answer, question);
  }
  return (question) => send(question);
}
