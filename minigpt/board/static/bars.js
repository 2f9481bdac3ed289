// A probability as a bar with its figure. The truth is a tick on it.
import { h } from "./dom.js";

export const figure = (p) => (p === 0 ? "0" : p < 0.00005 ? p.toExponential(0) : p.toFixed(4));

export function bar(p, { truth, cut = false, kind = "", scale = 1, text = figure(p) } = {}) {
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
