// This module shows the commonest whole texts, and each setting's share of them.
import { bar } from "./bars.js";
import { command } from "./command.js";
import { h } from "./dom.js";
import { barTable, colourOf, lettered } from "./table.js";

export function wholeTexts(result) {
  const { texts, truth, samplers } = result;
  function row(text, i) {
    // A share is only an estimate, so it gets fewer digits than a probability.
    const bars = samplers.map(({ letters, shares }) => bar(shares[i], { kind: colourOf(letters), truth: truth?.[i], text: shares[i].toFixed(3) }));
    if (truth) bars.push(bar(truth[i], { kind: "truth" }));
    return h("tr", {}, h("th", { scope: "row", class: "text" }, text), bars.map((each) => h("td", {}, each)));
  }
  const headings = samplers.map(({ letters, label }) => lettered(letters, label));
  if (truth) headings.push("truth");
  const nameLength = Math.max(...texts.map((text) => text.length));
  return [
    h("h3", {}, result.title),
    barTable({ id: "whole-texts", corner: "text", headings, nameLength, rows: texts.map(row) }),
    h("p", { class: "key" }, result.notes.join(" ")),
    command(result.command),
  ];
}
