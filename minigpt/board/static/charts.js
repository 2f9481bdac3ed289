// This module charts each score through training.
// Every setting has a strip of its own, since settings often have equal scores and would hide each other.
import { runName } from "./cards.js";
import { h } from "./dom.js";

// A strip is drawn in a square of this size, which is then stretched to fit its row.
const SIZE = 100;

export function charts(runs) {
  const scores = runs[0].history.scores.filter(({ name }) => runs.some((run) => run.history.curves.has(name)));
  if (!scores.length) return null;
  const key = h(
    "p",
    { class: "key" },
    runs.length > 1 && runs.map(runName),
    h("span", {}, `The figures are those of epoch ${runs[0].epoch.epoch}.`),
    h("span", {}, "± and the shaded band are one standard error. ±? means that it is not known."),
  );
  const figures = scores.map((score) => chart(score, runs));
  const grid = h("div", { class: runs.length > 1 ? "charts compared" : "charts" }, figures);
  return [h("h2", {}, "Scores by epoch"), key, grid];
}

function chart({ name, meaning, better, source }, runs) {
  const labels = new Set(runs.flatMap((run) => [...(run.history.curves.get(name)?.keys() ?? [])]));
  const rows = [...labels].map((label) => ({ label, curves: runs.map((run) => curveOf(run, name, label)) }));
  const scale = scaleFor(rows.flatMap((row) => row.curves), runs);
  const range = `Each strip goes from 0 up to ${scale.top}, and from epoch ${scale.first} to ${scale.last}.`;
  return h(
    "figure",
    { class: "card", "aria-label": name },
    h("figcaption", {}, h("b", {}, name), " ", h("i", {}, better), h("span", {}, meaning)),
    h("table", {}, rows.map((row) => chartRow(row, scale))),
    h("small", {}, `${range} ${source}`),
  );
}

// Returns one setting's points, each with its epoch, and the point of the epoch that is shown.
function curveOf(run, name, label) {
  const epochAt = new Map(run.history.epochs.map(({ step, epoch }) => [step, epoch]));
  const points = (run.history.curves.get(name)?.get(label) ?? [])
    .filter(({ step }) => epochAt.has(step))
    .map((point) => ({ ...point, epoch: epochAt.get(point.step) }));
  return { points, current: points.findLast(({ step }) => step === run.epoch?.step) };
}

// All the strips of a chart share one scale, so that they can be compared.
function scaleFor(curves, runs) {
  const largest = curves.flatMap(({ points }) => points).reduce((most, { value }) => Math.max(most, value), 0);
  const top = roundUp(largest || 1);
  const first = Math.min(...runs.map((run) => run.history.epochs[0]?.epoch ?? Infinity));
  const last = Math.max(...runs.map((run) => run.history.epochs.at(-1)?.epoch ?? 0));
  const x = (epoch) => (SIZE * (epoch - first)) / Math.max(1, last - first);
  const y = (value) => SIZE * (1 - Math.min(1, value / top));
  return { top, first, last, place: (epoch, value) => `${x(epoch)},${y(value)}` };
}

// Rounds up to one significant digit. For example, 0.37 becomes 0.4.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return Number((Math.ceil(value / power - 0.001) * power).toPrecision(1));
}

function chartRow({ label, curves }, scale) {
  const attributes = { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", "aria-hidden": "true" };
  const strip = h("svg:svg", attributes, curves.map((curve, side) => line(curve, side, scale)));
  const figures = curves.map(({ current }, side) => h("td", { class: `score side-${side}` }, current?.text ?? "–"));
  return h("tr", {}, h("th", {}, label), h("td", { class: "strip" }, strip), figures);
}

function line({ points, current }, side, { place }) {
  const through = (key) => points.map((point) => place(point.epoch, point[key]));
  return h(
    "svg:g",
    { class: `side-${side}` },
    h("svg:polygon", { points: [...through("high"), ...through("low").reverse()].join(" ") }),
    h("svg:polyline", { points: through("value").join(" ") }),
    current && h("svg:path", { class: "now", d: `M${place(current.epoch, current.value)}h0` }),
  );
}
