// This module draws a probability as a bar and a number. A tick on the bar marks the true probability.
import { h } from "./dom.js";

function formatProbability(p) {
  if (p === 0) return "0";
  return p < 0.00005 ? p.toExponential(0) : p.toFixed(4);
}

export function bar(p, { truth, cut = false, kind = "", scale = 1, text = formatProbability(p) } = {}) {
  return h(
    "div",
    { class: `bar ${kind}${cut ? " cut" : ""}` },
    h(
      "div",
      { class: "track", "aria-hidden": "true" },
      h("div", { class: "fill", style: `width: ${(100 * p) / scale}%` }),
      truth > 0 && h("div", { class: "tick", style: `left: ${(100 * truth) / scale}%` }),
    ),
    h("span", { class: "figure" }, cut ? "cut" : text),
  );
}
