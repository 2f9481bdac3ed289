// This module shows whole samples. The less likely a token was, the more it is shaded.
import { command } from "./command.js";
import { h } from "./dom.js";
import { piece, promptText } from "./pieces.js";
import { breakable, colourOf, lettered } from "./table.js";

const RARE = 0.1;
const MOVES = { ArrowRight: 1, ArrowLeft: -1, Enter: 0, " ": 0 };
const ENDINGS = {
  "end token": "The model wrote its end token, ∎.",
  match: "The match is complete.",
  length: "It reached the sample length.",
  "dead end": "The constraint allows no next token.",
};
const KEY =
  "A sample starts from the prompt alone. The more shade, the less likely a token was. " +
  "Dotted ones were under 1 in 10. Click one to see its choice.";
const PARTING = " Both have the same random numbers, and the bar marks where they part.";

// `inspect` is called with the ids before a clicked token, and that token's id.
export function samples(result, inspect) {
  const parting = placeOfParting(result.samples);
  const isFinished = result.samples.every((sample) => sample.ending);
  // Until all are finished, the cards are drawn again and again, and an outline would be lost.
  const cards = result.samples.map((sample) => card(result, sample, parting, isFinished && inspect));
  return [h("div", { class: "samples" }, cards), isFinished && h("p", { class: "key" }, KEY, parting >= 0 && PARTING)];
}

export function removeOutline() {
  document.querySelector("#samples .current")?.classList.remove("current");
}

function placeOfParting([a, b]) {
  if (!b?.ending) return -1;
  const longer = a.tokens.length > b.tokens.length ? a : b;
  return longer.tokens.findIndex((_, i) => a.tokens[i]?.id !== b.tokens[i]?.id);
}

function card(result, sample, parting, inspect) {
  const pieces = sample.tokens.map((token, i) => (inspect ? shadedPiece(sample, i, parting) : piece(token)));
  if (inspect) makeClickable(pieces, sample.tokens.map(({ id }) => id), inspect);
  return h(
    "article",
    { class: `card ${colourOf(sample.letters)}` },
    h("h3", {}, breakable(lettered(sample.letters, sample.label))),
    h("div", { class: "tail" }, h("p", { class: "text" }, promptText(result), pieces)),
    sample.ending && [ending(sample), command(sample.command)],
  );
}

function ending({ ending, failed }) {
  const verdict = failed && h("b", {}, "Failed: this text does not satisfy the constraint. ");
  return h("p", { class: failed ? "ending failed" : "ending" }, verdict, ENDINGS[ending]);
}

function shadedPiece({ tokens, impossible }, i, parting) {
  const { p } = tokens[i];
  const element = piece(tokens[i], {
    role: "button",
    tabindex: i === 0 ? 0 : -1,
    style: `--doubt: ${Math.min(1, -Math.log10(p) / 2)}`,
    title: `probability ${p.toPrecision(3)}${i === impossible ? ", and impossible" : ""}`,
  });
  element.classList.toggle("rare", p < RARE);
  element.classList.toggle("impossible", i === impossible);
  element.classList.toggle("parting", i === parting);
  return element;
}

function makeClickable(pieces, ids, inspect) {
  function select(i) {
    inspect(ids.slice(0, i), ids[i]);
    pieces[i].classList.add("current");
    pieces[i].focus();
  }
  pieces.forEach((element, i) => {
    element.onclick = () => select(i);
    element.onkeydown = (event) => {
      const next = i + MOVES[event.key];
      if (!pieces[next]) return;
      event.preventDefault();
      select(next);
    };
  });
}
