// This module draws one epoch of the Training view: a card per setting, with its bars and then its samples.
import { bar } from "./bars.js";
import { h } from "./dom.js";

const MARKS = {
  copied: " is copied from the training text",
  impossible: " is a sample's first impossible character",
};

// Returns the key and the cards. Two runs share a card for each setting, side by side.
export function cards(runs) {
  const answers = runs.map(answerOf).filter(Boolean);
  if (!answers.length) return null;
  const labels = new Set(answers.flatMap((answer) => answer.cards.map(({ label }) => label)));
  return [
    key(answers),
    h("div", { class: runs.length > 1 ? "cards compared" : "cards" }, [...labels].map((label) => card(label, runs))),
    runs.map((run, side) => answerOf(run)?.picture && picture(run, runs.length > 1 && runName(run, side))),
  ];
}

export function runName(run, side) {
  return h("span", { class: `run-name side-${side}` }, `${"AB"[side]}: ${run.history.name}`);
}

const answerOf = (run) => run.epoch && run.answer;

function key(answers) {
  const bars = answers.flatMap((answer) => answer.cards).flatMap((each) => each.bars);
  const marks = new Set(answers.map((answer) => answer.marks).filter(Boolean));
  return h(
    "p",
    { class: "key" },
    bars.some(({ truth }) => truth) && h("span", {}, h("i", { class: "tick" }), " the truth"),
    bars.some(({ cut }) => cut) && h("span", {}, h("i", {}, "cut"), " is a token that the setting rules out here"),
    [...marks].map((kind) => h("span", {}, h("mark", { class: kind }, "marked"), MARKS[kind])),
  );
}

function card(label, runs) {
  const sides = runs.map((run, side) =>
    h("div", { class: `setting-${side}` }, runs.length > 1 && runName(run, side), contents(label, answerOf(run))),
  );
  return h("article", { class: "card setting" }, h("h3", {}, label), h("div", { class: "pair" }, sides));
}

function contents(label, answer) {
  const setting = answer?.cards.find((each) => each.label === label);
  if (!setting) return h("h4", {}, "Nothing at this epoch");
  return [
    setting.bars.length > 0 && [h("h4", {}, "First token"), h("table", {}, setting.bars.map(barRow))],
    h("h4", {}, "Samples"),
    h("ul", { class: "text" }, setting.samples.map((each) => sample(each, answer))),
  ];
}

function barRow({ token, p, text, truth, cut }) {
  return h("tr", {}, h("th", { title: token }, token), h("td", {}, bar(p, { truth, cut, text })));
}

function sample({ stretches, failed }, { prompt, marks }) {
  return h(
    "li",
    {},
    failed && h("b", { class: "failed", title: "This sample does not satisfy its constraint." }, "failed"),
    h("span", { class: "prompt" }, prompt),
    stretches.map(({ text, marked }) => (marked ? h("mark", { class: marks, title: marks }, text) : text)),
  );
}

// A run of format 1 has its bars only as a picture.
function picture(run, heading) {
  const image = h("img", { src: run.answer.picture, alt: "Each setting's probabilities for the next token" });
  return h("p", {}, heading, image);
}
