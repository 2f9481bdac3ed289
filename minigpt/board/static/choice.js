// This module shows how one token is chosen: the model's bars, what each stage leaves and why, and the truth.
import { bar } from "./bars.js";
import { command } from "./command.js";
import { h } from "./dom.js";
import { barTable, colourOf, lettered } from "./table.js";

const SHOWN_BEAMS = 8;

// `chosen` is the id to outline, and `force` is called with the id of a token that is clicked.
export function choice(answer, chosen, force) {
  return [h("h2", {}, "The next token"), table(answer, chosen, force), reasons(answer), command(answer.command)];
}

function table(answer, chosen, force) {
  const columns = columnsOf(answer);
  const tokenCount = answer.ids.length;
  const hasRest = tokenCount < answer.tokens.length; // The last row then stands for all the other tokens.

  // A large vocabulary's top tokens have small probabilities, so its bars are scaled to the largest of them.
  const scale = hasRest ? Math.max(...columns.flatMap(({ probs }) => probs.slice(0, tokenCount))) : 1;
  const ranks = answer.tokens.map((_, i) => (hasRest && answer.ranks[i] > i + 1 ? `#${answer.ranks[i].toLocaleString("en")} ` : ""));

  function cell({ probs, cut, counts, kind }, i) {
    const truth = kind !== "truth" && answer.truth?.[i];
    const isTiny = probs[i] === 0 && cut?.[i] === false; // too small to count or to hold in a float, but not cut
    const text = counts?.[i] ?? (isTiny ? "~0" : undefined);
    return h("td", {}, bar(probs[i], { kind: i < tokenCount ? kind : "rest", scale, cut: cut?.[i], text, truth }));
  }
  function row(name, i) {
    const id = answer.ids[i];
    const label = i < tokenCount ? tokenButton(id, name, force) : name;
    const heading = h("th", { scope: "row" }, ranks[i] && h("small", {}, ranks[i]), label);
    return h("tr", { class: id === chosen && "chosen" }, heading, columns.map((column) => cell(column, i)));
  }
  return barTable({
    id: "bars",
    corner: "token",
    headings: columns.map(({ label }) => label),
    nameLength: Math.max(...answer.tokens.map((name, i) => name.length + ranks[i].length)),
    rows: answer.tokens.map(row),
  });
}

function tokenButton(id, name, force) {
  return h("button", { class: "token", "data-key": `token ${id}`, title: `Write ${name}`, onclick: () => force(id) }, name);
}

function columnsOf({ softmax, samplers, truth, whole_truth }) {
  const columns = [{ label: "model", probs: softmax, kind: "model" }, ...samplers.flatMap(columnsOfSetting)];
  if (truth) columns.push({ label: "truth", probs: truth, kind: "truth" });
  if (String(whole_truth) !== String(truth)) columns.push({ label: "whole truth", probs: whole_truth, kind: "truth" });
  return columns;
}

function columnsOfSetting({ letters, label, probs, stages, counts }) {
  const kind = colourOf(letters);
  const steps = stages.length ? stages : [{ label, probs }];
  const columns = steps.map((step, i) => ({ ...step, kind, label: i ? `then ${step.label}` : lettered(letters, step.label) }));
  if (counts.some(Boolean)) {
    const draws = counts.reduce((sum, count) => sum + count);
    const shares = counts.map((count) => count / draws);
    columns.push({ label: lettered(letters, `of ${draws.toLocaleString("en")} draws`), probs: shares, counts, kind });
  }
  return columns;
}

function reasons({ samplers, notes }) {
  return h("ul", { id: "reasons" }, samplers.map(reasonsOfSetting), notes.map((note) => h("li", {}, note)));
}

function reasonsOfSetting({ letters, notes, stages, beams }) {
  const lastBeams = beams.at(-2)?.slice(0, SHOWN_BEAMS) ?? []; // the last entry holds only the winner
  return [
    notes.map((note) => h("li", {}, lettered(letters, note))),
    stages.map(({ label, why }) => h("li", {}, h("b", {}, lettered(letters, label)), ` ${why}.`)),
    lastBeams.map(({ text, p }, i) => h("li", {}, `Beam ${i + 1}: `, h("code", {}, text), ` ${p.toPrecision(3)}`)),
  ];
}
