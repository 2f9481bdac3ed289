// This module charts a score through training.
// Each setting has a colour and a marker, so that colour is never the only signal.
import { h } from "./dom.js";

const MARKERS = [
  "M-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
  "M-3-3h6v6h-6z",
  "M0-4.5 4 3h-8z",
  "M0-4.5 4.5 0 0 4.5-4.5 0z",
  "M0 4.5 4-3h-8z",
  "M-1.3-4.5h2.6v3.2h3.2v2.6h-3.2v3.2h-2.6v-3.2h-3.2v-2.6h3.2z",
  "M4.5 0-3 4v-8z",
  "M-4.5 0 3 4v-8z",
  "M-4.5-1.5h9v3h-9z",
];
const WIDTH = 320;
const HEIGHT = 170;
const LEFT = 44;
const RIGHT = 10;
const TOP = 8;
const BOTTOM = 22;

const colour = (number) => (number < 0 ? "var(--ink)" : `var(--series-${number % 8})`);
const marker = (number, x, y, ...children) =>
  h("svg:path", { d: MARKERS.at(number % MARKERS.length), fill: colour(number), transform: `translate(${x} ${y})` }, children);
const threeDigits = (value) => String(Number(value.toPrecision(3)));

export const swatch = (number) =>
  h("svg:svg", { class: "swatch", viewBox: "-6 -6 12 12", "aria-hidden": "true" }, marker(number, 0, 0));

export function chart({ name, meaning, curves }, labels, epochs, current) {
  const points = Object.values(curves).flat();
  const lastStep = Math.max(1, epochs.at(-1).step, ...points.map(([step]) => step));
  const ticks = niceTicks(Math.max(...points.map(([, value]) => value)) || 1);
  const x = (step) => LEFT + ((WIDTH - LEFT - RIGHT) * step) / lastStep;
  const y = (value) => HEIGHT - BOTTOM - ((HEIGHT - TOP - BOTTOM) * value) / ticks.at(-1);
  const stride = Math.ceil(epochs.length / 9);
  const currentScores = Object.entries(curves).flatMap(([label, curve]) =>
    curve.filter(([step]) => step === current.step).map(([, value]) => `${label} ${threeDigits(value)}`),
  );
  const picture = h(
    "svg:svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${name} at epoch ${current.epoch}: ${currentScores.join(", ")}` },
    ticks.map((value) => [
      h("svg:line", { class: "grid", x1: LEFT, x2: WIDTH - RIGHT, y1: y(value), y2: y(value) }),
      h("svg:text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, threeDigits(value)),
    ]),
    epochs.map(({ epoch, step }, i) => i % stride === 0 && h("svg:text", { x: x(step), y: HEIGHT - 4, "text-anchor": "middle" }, epoch)),
    h("svg:line", { class: "now", x1: x(current.step), x2: x(current.step), y1: TOP, y2: HEIGHT - BOTTOM }),
    Object.entries(curves).map(([label, curve]) => {
      const number = labels.indexOf(label);
      const path = curve.map(([step, value]) => `${x(step)},${y(value)}`).join(" ");
      const marked = curve.filter(([step], i) => i % stride === 0 || step === current.step);
      return [
        h("svg:polyline", { points: path, stroke: colour(number) }),
        marked.map(([step, value]) => marker(number, x(step), y(value), h("svg:title", {}, `${label}: ${threeDigits(value)}`))),
      ];
    }),
  );
  return h("figure", { class: "card" }, h("figcaption", {}, h("b", {}, name), h("span", {}, meaning)), picture);
}

// Returns ticks from 0 to just over the largest value, in steps of 1, 2 or 5 times a power of ten.
function niceTicks(largest) {
  const power = 10 ** Math.floor(Math.log10(largest / 5));
  const step = [1, 2, 5, 10].map((times) => times * power).find((size) => size * 5.001 >= largest);
  return Array.from({ length: Math.ceil(largest / step - 0.001) + 1 }, (_, i) => i * step);
}
