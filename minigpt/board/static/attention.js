// This module shades the prompt by what the token after it attends to, in one layer and one head.
import { newest } from "./api.js";
import { command } from "./command.js";
import { field, fill, h, offer } from "./dom.js";

const KEY =
  "The more shade, the more this head takes from a token, to predict the first token after the prompt. " +
  "Only the tokens that fit in the model's context are shown. The weights add up to 1. Point at a token to see its weight.";

export class AttentionPanel {
  #answer = null;
  #ask = newest("attention", (answer) => this.#show(answer), (message) => this.#fail(message));

  // `question` returns the source and the prompt.
  constructor(question) {
    this.question = question;
    this.layer = h("select", { id: "layer", onchange: () => this.#draw() });
    this.head = h("select", { id: "head", onchange: () => this.#draw() });
    this.error = h("p", { class: "error", "aria-live": "assertive" });
    this.body = h("div", { class: "result" });
    const closeButton = h("button", { onclick: () => this.close() }, "Close");
    const fields = [field("Layer", this.layer), field("Head", this.head)];
    const top = h("div", { class: "panel-head" }, h("h2", {}, "Attention"), fields, closeButton);
    this.element = h("section", { id: "attention", hidden: true }, top, this.error, this.body);
  }

  open() {
    this.element.hidden = false;
    this.refresh();
  }

  refresh() {
    if (this.element.hidden) return;
    this.body.inert = true;
    this.#ask(this.question());
  }

  close() {
    this.element.hidden = true;
  }

  #show(answer) {
    this.#answer = answer;
    this.body.inert = false;
    fill(this.error);
    offer(this.layer, numbered(answer.weights));
    offer(this.head, numbered(answer.weights[0]));
    this.#draw();
  }

  #fail(message) {
    this.#answer = null;
    fill(this.error, message);
    fill(this.body);
  }

  #draw() {
    if (!this.#answer) return;
    const weights = this.#answer.weights[this.layer.value][this.head.value];
    const text = h("p", { class: "text" }, shaded(this.#answer.tokens, weights));
    fill(this.body, h("div", { class: "card tail" }, text), h("p", { class: "key" }, KEY), command(this.#answer.command));
  }
}

function numbered(items) {
  return items.map((_, i) => [String(i), String(i + 1)]);
}

function shaded(tokens, weights) {
  const strongest = Math.max(...weights);
  return tokens.map((token, i) => {
    const attributes = { class: "attended", style: `--weight: ${weights[i] / strongest}`, title: `weight ${weights[i].toFixed(4)}` };
    return h("span", attributes, token.replaceAll("\n", "↵\n"));
  });
}
