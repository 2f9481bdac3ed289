// This module builds the Playground, which sends a prompt and sampler settings to the plugin and shows the answers.
import { ask, newest } from "./api.js";
import { choice, command, sample } from "./choice.js";
import { controls } from "./controls.js";
import { field, fill, h, offer } from "./dom.js";

const LOGITS = "the 3\na 2\nmy 1\none 0.5\nthat 0.2";

export function playground() {
  const settings = [{}, { temperature: 0 }];
  let editing = 0; // the index of the setting that the sliders show
  let written = []; // the token ids after the prompt
  let chosen = null; // the id that a sample took next
  let counting = false; // whether the counts of 1,000 draws are shown
  let shown = null; // the answer that the bars show
  let samples = null;
  let inspected = null; // the sample and the position of the token that was clicked
  let promptEdited = false;
  let edit = () => {};

  const source = h("select", { id: "source", onchange: changeSource, onfocus: listSources });
  const prompt = h("textarea", { id: "prompt", rows: 3, spellcheck: "false", oninput: editPrompt });
  const logits = h("textarea", { id: "logits", rows: 6, spellcheck: "false", oninput: restart }, LOGITS);
  const seed = h("input", { id: "seed", type: "number", min: 0, value: 0, oninput: update });
  const length = h("input", { id: "length", type: "number", min: 1, value: 120, oninput: update });
  const compare = h("input", { id: "compare", type: "checkbox", onchange: toggleComparison });
  const settingButtons = [0, 1].map((n) => h("button", { onclick: () => select(n) }, `Setting ${"AB"[n]}`));
  const promptField = field("Prompt", prompt);
  const logitsField = field("A token and its logit on each line", logits);
  const sliders = h("div");
  const switcher = h("div", { class: "switch" }, settingButtons);
  const message = h("p", { role: "alert" });
  const text = h("p", { class: "text card", id: "text" });
  const bars = h("div");
  const samplesPanel = h("div", { id: "samples" });
  const button = (name, action) => h("button", { onclick: action }, name);
  const writeButton = button("Write a sample", startSampling);

  const view = h(
    "section",
    { class: "playground" },
    h(
      "aside",
      {},
      field("Source", source), promptField, logitsField,
      h("div", { class: "pair" }, field("Seed", seed), field("Sample length", length)),
      h("label", {}, compare, " Compare two settings"), switcher, sliders,
      button("Reset the setting", resetSetting),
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
        button("Draw 1,000", toggleCounting),
        writeButton,
      ),
      message, samplesPanel, bars,
    ),
  );

  function editPrompt() {
    promptEdited = true;
    restart();
  }
  function toggleComparison() {
    select(compare.checked ? 1 : 0);
    update();
  }
  function toggleCounting() {
    counting = !counting;
    update();
  }
  function startSampling() {
    samples ??= [];
    update();
  }
  function resetSetting() {
    settings[editing] = {};
    select(editing);
    update();
  }

  function select(n) {
    editing = n;
    edit(settings[n]);
    switcher.hidden = !compare.checked;
    settingButtons.forEach((each, i) => each.setAttribute("aria-pressed", i === n));
  }

  function question() {
    const [kind, name] = JSON.parse(source.value);
    const from = kind === "logits" ? { logits: logits.value } : { [kind]: name, prompt: promptEdited ? prompt.value : null };
    return { ...from, settings: settings.slice(0, compare.checked ? 2 : 1), seed: Number(seed.value) };
  }

  function fail(problem) {
    fill(message, problem);
    view.classList.add("stale");
  }
  const explain = newest("explain", showChoice, fail);
  const write = newest("write", receiveSamples, fail);
  const lookAtChoice = () => explain({ ...question(), written, chosen, count: counting });

  function update() {
    lookAtChoice();
    if (samples) write({ ...question(), length: Number(length.value) });
  }
  function go(ids, next = null, place = null) {
    written = ids;
    chosen = next;
    inspected = place;
    lookAtChoice();
    showSamples();
  }
  function restart() {
    written = [];
    chosen = null;
    inspected = null;
    update();
  }
  function changeSource() {
    const byHand = JSON.parse(source.value)[0] === "logits";
    promptField.hidden = byHand;
    writeButton.disabled = byHand;
    logitsField.hidden = !byHand;
    promptEdited = false;
    samples = null;
    fill(samplesPanel);
    fail("Loading…");
    restart();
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
    if (!promptEdited && asked.prompt === null) prompt.value = answer.prompt;
    view.classList.remove("stale");
    fill(message);
    fill(text, h("span", { class: "prompt" }, answer.prompt), answer.pieces.map((piece) => h("span", { class: "piece" }, piece)), h("span", { class: "cursor" }));
    fill(bars, h("h2", {}, "The next token"), choice(answer, asked.chosen, (id) => go([...asked.written, id])), command(answer.command));
  }

  function receiveSamples(answer) {
    if (!samples) return; // the source has changed since they were asked for
    samples = answer.samples;
    showSamples();
  }

  function showSamples() {
    if (!samples?.length) return;
    const [a, b] = samples.map(({ tokens }) => tokens);
    const parting = b ? a.findIndex(({ id }, i) => id !== b[i]?.id) : -1;
    function inspect(n, position) {
      const ids = samples[n].tokens.map(({ id }) => id);
      go(ids.slice(0, position), ids[position], { sample: n, position });
    }
    function card(each, n) {
      const current = inspected?.sample === n ? inspected.position : null;
      const paragraph = sample(each, shown?.prompt, parting, current, (position) => inspect(n, position));
      return h("article", { class: "card" }, h("h3", {}, each.label), paragraph, command(each.command));
    }
    const parted = parting < 0 ? "" : " Both have the same random numbers, and the bar marks where they part.";
    fill(
      samplesPanel,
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
    fill(sliders, element);
    select(0);
    changeSource();
  }, (error) => fail(error.message));
  return view;
}
