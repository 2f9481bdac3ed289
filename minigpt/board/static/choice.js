// This module shows how one token is chosen: the model's bars, what each stage leaves and why, and the truth.
import { bar } from "./bars.js";
import { h } from "./dom.js";

export function choice(answer, chosen, force) {
  const { truth, samplers: outcomes } = answer;
  const rows = answer.tokens.map((name, i) => ({ name, id: answer.ids[i] ?? null, rank: answer.ranks[i] }));
  const columns = [{ label: "model", probs: answer.softmax, kind: "model" }];
  outcomes.forEach(({ label, probs, stages, counts }, n) => {
    const kind = `setting-${n}`;
    const name = outcomes.length > 1 ? `${"AB"[n]}: ` : "";
    const steps = stages.length ? stages : [{ label, probs }];
    columns.push(...steps.map((stage, i) => ({ ...stage, kind, label: i ? `then ${stage.label}` : name + stage.label })));
    if (counts.some(Boolean)) columns.push({ label: `${name}of 1,000 draws`, probs: counts.map((count) => count / 1000), counts, kind });
  });
  if (truth) columns.push({ label: "truth", probs: truth, kind: "truth" });
  if (String(answer.whole_truth) !== String(truth)) columns.push({ label: "whole truth", probs: answer.whole_truth, kind: "truth" });

  // A large vocabulary's top tokens have small probabilities, so its bars are scaled to the largest of them.
  const tokenCount = rows.filter(({ id }) => id !== null).length;
  const scale = tokenCount < rows.length ? Math.max(...columns.flatMap(({ probs }) => probs.slice(0, tokenCount))) : 1;
  const cell = ({ probs, cut, counts, kind }, i) => {
    const style = { kind: i < tokenCount ? kind : "rest", scale, cut: cut?.[i], text: counts?.[i] };
    return h("td", {}, bar(probs[i], { ...style, truth: kind !== "truth" && truth?.[i] }));
  };
  const row = ({ id, name, rank }, i) =>
    h(
      "tr",
      { class: id !== null && id === chosen && "chosen" },
      h(
        "th",
        { scope: "row" },
        rank > i + 1 && tokenCount < rows.length && h("small", {}, `#${rank.toLocaleString("en")} `),
        id === null ? name : h("button", { class: "token", "data-key": `token ${id}`, title: "Write this token", onclick: () => force(id) }, name),
      ),
      columns.map((column) => cell(column, i)),
    );
  return [
    h(
      "div",
      { class: "scroll" },
      h("table", { id: "bars" }, h("tr", {}, h("th", {}, "token"), columns.map(({ label }) => h("th", { scope: "col" }, label))), rows.map(row)),
    ),
    h(
      "ul",
      { id: "reasons" },
      outcomes.map(({ stages, beams }) => [
        stages.map(({ label, why }) => h("li", {}, h("b", {}, label), ` ${why}.`)),
        beams.at(-2)?.slice(0, 8).map(({ text, p }, i) => h("li", {}, `Beam ${i + 1}: `, h("code", {}, text), ` ${p.toPrecision(3)}`)),
      ]),
      answer.notes.map((note) => h("li", {}, note)),
    ),
  ];
}

// Returns a whole sample as a paragraph.
// The less likely a token was, the more it is shaded, and under one in ten it is underlined too.
export function sample({ label, tokens, impossible }, prompt, parting, current, look) {
  const token = ({ text, p }, i) =>
    h(
      "span",
      {
        role: "button",
        tabindex: i === (current ?? 0) ? 0 : -1,
        class: ["piece", p < 0.1 && "rare", i === impossible && "impossible", i === parting && "parting", i === current && "current"].filter(Boolean).join(" "),
        style: `--doubt: ${Math.min(1, -Math.log10(p) / 2)}`,
        title: `probability ${p.toPrecision(3)}${i === impossible ? ", and impossible" : ""}`,
        "data-key": `${label} ${i}`,
        onclick: () => look(i),
        onkeydown: (event) => {
          const move = { ArrowRight: 1, ArrowLeft: -1, Enter: 0, " ": 0 }[event.key];
          if (move === undefined || !tokens[i + move]) return;
          event.preventDefault();
          event.target.parentNode.querySelectorAll(".piece")[i + move].focus();
          look(i + move);
        },
      },
      text.replaceAll("\n", "↵\n"),
    );
  return h("p", { class: "text" }, h("span", { class: "prompt" }, prompt), tokens.map(token));
}

// Returns a shell command with a button that copies it.
export function command(text) {
  const code = h("code", {}, text);
  const copy = async () => {
    getSelection().selectAllChildren(code);
    await navigator.clipboard?.writeText(text).catch(() => document.execCommand("copy"));
  };
  return h("div", { class: "command" }, code, h("button", { onclick: copy, "data-key": "copy" }, "Copy"));
}
