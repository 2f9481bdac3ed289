// This module builds the Training view: every setting's samples and bars at one epoch, and a chart per score.
import { ask, newest } from "./api.js";
import { bar } from "./bars.js";
import { chart, swatch } from "./charts.js";
import { field, fill, h, offer } from "./dom.js";

const REFRESH = 2000; // milliseconds

export function training() {
  let data = null;
  const run = h("select", { id: "run", onchange: changeRun });
  const slider = h("input", { id: "epoch", type: "range", min: 0, max: 0, oninput: draw });
  const epochLabel = h("output", { for: "epoch" });
  const message = h("p", { role: "alert" });
  const content = h("div");
  const view = h("section", {}, h("div", { class: "toolbar" }, field("Run", run), field("Epoch", slider), epochLabel), message, content);

  function fail(text) {
    data = null;
    fill(message, text);
    fill(content);
    fill(epochLabel);
  }
  const load = newest("training", receive, fail);
  const picture = h("img", { alt: "Each setting's probabilities for the next token" });
  const loadPicture = newest("picture", showPicture, fail);

  function showPicture(address) {
    picture.hidden = !address;
    picture.src = address ?? "";
  }

  function changeRun() {
    data = null;
    refresh();
  }

  async function refresh() {
    const sources = await ask("sources").catch((error) => fail(error.message));
    if (!sources) return;
    offer(run, sources.runs.map((name) => [name, name === "." ? "this folder" : name]).sort());
    if (!run.dataset.chosen && sources.runs.length) run.value = run.dataset.chosen = sources.runs[0];
    if (sources.runs.length) load({ run: run.value, version: data?.version });
    else fail("There is no run in this folder yet. Start one with minigpt-train, or try the Playground.");
  }

  function receive(answer, question) {
    if (question.run !== run.value || !answer.epochs) return;
    if (!answer.epochs.length) return fail("This run has written no samples yet.");
    const following = !data || slider.value === slider.max;
    data = answer;
    slider.max = data.epochs.length - 1;
    if (following) slider.value = slider.max;
    fill(message);
    draw();
  }

  function draw() {
    if (!data) return;
    const epoch = data.epochs[slider.value];
    const labels = [...new Set(data.epochs.flatMap((each) => each.samplers.map(({ label }) => label)))];
    fill(epochLabel, `${epoch.epoch} of ${data.epochs.at(-1).epoch}, step ${epoch.step}`);
    if (!epoch.tokens) loadPicture({ run: run.value, step: epoch.step });
    fill(
      content,
      h(
        "p",
        { class: "key" },
        epoch.tokens && h("span", {}, "Bars are the first token's probabilities."),
        epoch.truth && h("span", {}, h("i", { class: "tick" }), " the truth"),
        epoch.marks && h("span", {}, h("mark", { class: epoch.marks }, "marked"), epoch.marks === "copied" ? " is copied from the training text" : " is a sample's first impossible character"),
      ),
      h("div", { class: "cards" }, epoch.samplers.map((setting) => card(setting, epoch, labels.indexOf(setting.label)))),
      !epoch.tokens && picture,
      h("h2", {}, "Scores by epoch"),
      h("p", { class: "key" }, labels.map((label, i) => h("span", {}, swatch(i), label))),
      h("div", { class: "charts" }, data.charts.map((each) => chart(each, labels, data.epochs, epoch))),
    );
  }

  refresh();
  setInterval(() => {
    if (!view.hidden && !document.hidden) refresh();
  }, REFRESH);
  return view;
}

function card({ label, probs, samples }, epoch, number) {
  const isLong = samples.some((parts) => parts.some(([text]) => text.includes("\n") || text.length > 60));
  const sample = (parts) =>
    h(
      "li",
      {},
      h("span", { class: "prompt" }, epoch.prompt),
      parts.map(([text, marked]) => (marked ? h("mark", { class: epoch.marks, title: epoch.marks }, text) : text)),
    );
  const row = (p, i) => h("tr", {}, h("th", {}, epoch.tokens[i]), h("td", {}, bar(p, { truth: epoch.truth?.[i], text: p.toFixed(2) })));
  return h(
    "article",
    { class: "card setting" },
    h("h3", {}, swatch(number), label),
    probs && h("table", {}, probs.map(row)),
    h("ul", { class: isLong ? "text long" : "text" }, samples.slice(0, isLong ? 2 : Math.max(5, probs?.length ?? 0)).map(sample)),
  );
}
