// The Playground: what is asked, and where the answers go.
import { ask, newest } from "./api.js";
import { choice, command, sample } from "./choice.js";
import { controls } from "./controls.js";
import { field, fill, h, offer } from "./dom.js";

const LOGITS = "the 3\na 2\nmy 1\none 0.5\nthat 0.2";

export function playground() {
  const settings = [{}, { temperature: 0 }];
  let [written, chosen, counting] = [[], null, false]; // the ids after the prompt, and the one that a sample took next
  let [shown, samples, looking, edit, typed] = [null, null, null, () => {}, false];

  const source = h("select", { id: "source", onchange: changeSource, onfocus: listSources });
  const prompt = h("textarea", { id: "prompt", rows: 3, spellcheck: "false", oninput: () => ((typed = true), restart()) });
  const logits = h("textarea", { id: "logits", rows: 6, spellcheck: "false", oninput: restart }, LOGITS);
  const seed = h("input", { id: "seed", type: "number", min: 0, value: 0, oninput: update });
  const length = h("input", { id: "length", type: "number", min: 1, value: 120, oninput: update });
  const compare = h("input", { id: "compare", type: "checkbox", onchange: () => (select(+compare.checked), update()) });
  const which = [0, 1].map((n) => h("button", { onclick: () => select(n) }, `Setting ${"AB"[n]}`));
  const [promptField, logitsField] = [field("Prompt", prompt), field("A token and its logit on each line", logits)];
  const [sliders, switcher] = [h("div"), h("div", { class: "switch" }, which)];
  const [message, text, bars, whole] = [h("p", { role: "alert" }), h("p", { class: "text card", id: "text" }), h("div"), h("div", { id: "samples" })];
  const button = (name, action) => h("button", { onclick: action }, name);
  const writeButton = button("Write a sample", () => ((samples ??= []), update()));

  const view = h(
    "section",
    { class: "playground" },
    h(
      "aside",
      {},
      field("Source", source), promptField, logitsField,
      h("div", { class: "pair" }, field("Seed", seed), field("Sample length", length)),
      h("label", {}, compare, " Compare two settings"), switcher, sliders,
      button("Reset the setting", () => select(editing, {}) || update()),
    ),
    h(
      "div",
      { class: "stage" },
      text,
      h(
        "div",
        { class: "toolbar" },
        button("Draw one", drawOne),
        button("Step back", () => go(written.slice(0, -1))),
        button("Clear", () => go([])),
        button("Draw 1,000", () => ((counting = !counting), update())),
        writeButton,
      ),
      message, whole, bars,
    ),
  );

  let editing = 0;
  function select(n, setting = settings[n]) {
    edit((settings[(editing = n)] = setting));
    switcher.hidden = !compare.checked;
    which.forEach((each, i) => each.setAttribute("aria-pressed", i === n));
  }

  function question() {
    const [kind, name] = JSON.parse(source.value);
    const from = kind === "logits" ? { logits: logits.value } : { [kind]: name, prompt: typed ? prompt.value : null };
    return { ...from, settings: settings.slice(0, compare.checked ? 2 : 1), seed: Number(seed.value) };
  }

  function fail(problem) {
    fill(message, problem);
    view.classList.add("stale");
  }
  const explain = newest("explain", showChoice, fail);
  const write = newest("write", (answer) => samples && ((samples = answer.samples), showSamples()), fail);
  const lookAtChoice = () => explain({ ...question(), written, chosen, count: counting });

  function update() {
    lookAtChoice();
    if (samples) write({ ...question(), length: Number(length.value) });
  }
  function go(ids, next = null, place = null) {
    [written, chosen, looking] = [ids, next, place];
    lookAtChoice(), showSamples();
  }
  function restart() {
    [written, chosen, looking] = [[], null, null];
    update();
  }
  function changeSource() {
    const byHand = JSON.parse(source.value)[0] === "logits";
    [promptField.hidden, writeButton.disabled, logitsField.hidden] = [byHand, byHand, !byHand];
    [typed, samples] = [false, null];
    fill(whole), fail("Loading…"), restart();
  }

  // Each press waits for the last, so that a quick hand draws from the right choice.
  let drawing = Promise.resolve();
  function drawOne() {
    drawing = drawing.then(async () => {
      const before = written;
      const { drawn } = await ask("explain", { ...question(), written });
      if (written === before) go([...written, drawn[editing] ?? drawn[0]]);
    }).catch((error) => fail(error.message));
  }

  function showChoice(answer, asked) {
    shown = answer;
    if (!typed && asked.prompt === null) prompt.value = answer.prompt;
    view.classList.remove("stale");
    fill(message);
    fill(text, h("span", { class: "prompt" }, answer.prompt), answer.pieces.map((piece) => h("span", { class: "piece" }, piece)), h("span", { class: "cursor" }));
    fill(bars, h("h2", {}, "The next token"), choice(answer, asked.chosen, (id) => go([...asked.written, id])), command(answer.command));
  }

  function showSamples() {
    if (!samples?.length) return;
    const [a, b] = samples.map(({ tokens }) => tokens);
    const parting = b ? a.findIndex(({ id }, i) => id !== b[i]?.id) : -1;
    const look = (n) => (i) => go(samples[n].tokens.slice(0, i).map(({ id }) => id), samples[n].tokens[i].id, [n, i]);
    const card = (each, n) =>
      h("article", { class: "card" }, h("h3", {}, each.label), sample(each, shown?.prompt, parting, looking?.[0] === n ? looking[1] : null, look(n)), command(each.command));
    const parted = parting < 0 ? "" : " Both have the same random numbers, and the bar marks where they part.";
    fill(
      whole,
      h("div", { class: "pair" }, samples.map(card)),
      h("p", { class: "key" }, `The more shade, the less likely a token was. Dotted ones were under 1 in 10. Click one to see its choice.${parted}`),
    );
  }

  async function listSources() {
    const { runs, models } = await ask("sources");
    const option = (kind) => (name) => [JSON.stringify([kind, name]), name === "." ? "this folder" : name];
    offer(source, [...models.map(option("model")), ...runs.sort().map(option("run")), option("logits")("Logits typed by hand")]);
  }

  fail("Loading…");
  Promise.all([ask("controls"), listSources()]).then(([declared]) => {
    const [element, editor] = controls(declared, update);
    edit = editor;
    const watched = JSON.stringify(["run", document.getElementById("run")?.value]);
    if (source.value.startsWith('["run"') && [...source.options].some(({ value }) => value === watched)) source.value = watched;
    fill(sliders, element), select(0), changeSource();
  }, (error) => fail(error.message));
  return view;
}
