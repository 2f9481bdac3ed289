// This module builds the Playground, which sends a prompt and sampler settings to the plugin and shows the answers.
import { ask, newest } from "./api.js";
import { AttentionPanel } from "./attention.js";
import { choice } from "./choice.js";
import { fill, h } from "./dom.js";
import { Form } from "./form.js";
import { JobPanel } from "./job.js";
import { piece, promptText } from "./pieces.js";
import { removeOutline, samples } from "./samples.js";
import { wholeTexts } from "./whole.js";

const ENDED = "The text has ended, so there is no next token. Step back or clear to go on.";

export function playground() {
  return new Playground().element;
}

class Playground {
  #written = []; // These are the token ids after the prompt.
  #chosen = null; // This is the id that a sample took next, if one of its tokens was clicked.
  #isCounting = false;
  #latestQuestion = null;
  #drawing = Promise.resolve();
  #explain = newest("explain", (answer, asked) => this.#show(answer, asked), (message, asked) => this.#fail(message, asked));

  constructor() {
    this.form = new Form((what) => this.#update(what));
    this.#buildPanels();
    this.#buildButtons();
    this.#layOut();
    this.#fail("Loading…");
    this.form.load().catch((error) => this.#fail(error.message));
  }

  #buildPanels() {
    const question = () => ({ ...this.form.question(), length: Number(this.form.length.value) });
    this.samples = new JobPanel({
      id: "samples",
      title: "Samples",
      route: "write",
      question,
      draw: (result) => samples(result, (ids, next) => this.#go(ids, next)),
      onClose: () => this.#chosen !== null && this.#go(this.#written),
    });
    this.whole = new JobPanel({ id: "whole", title: "Whole texts", route: "whole", question, draw: wholeTexts });
    this.attention = new AttentionPanel(question);
  }

  #buildButtons() {
    const button = (name, onclick) => h("button", { onclick }, name);
    this.drawButton = button("Draw one", () => this.#drawOne());
    this.hideButton = button("Hide the counts", () => this.#count(false));
    this.hideButton.hidden = true;
    this.modelButtons = [
      button("Write a sample", () => this.#writeSamples()),
      button("Count whole texts", () => this.whole.open()),
      button("Show attention", () => this.attention.open()),
    ];
    this.toolbar = h(
      "fieldset",
      { class: "toolbar", disabled: true },
      this.drawButton,
      button("Step back", () => this.#go(this.#written.slice(0, -1))),
      button("Clear", () => this.#go([])),
      button("Draw 1,000", () => this.#count(true)),
      this.hideButton,
      this.modelButtons,
    );
  }

  #layOut() {
    this.message = h("p", { role: "alert" });
    this.text = h("p", { class: "text", id: "text" });
    this.endMark = h("p", { class: "key", id: "end-mark", hidden: true });
    this.bars = h("div", { id: "choice" });
    const panels = [this.attention, this.samples, this.whole].map(({ element }) => element);
    const textCard = h("div", { class: "card tail" }, this.text);
    const stage = h("div", { class: "stage" }, textCard, this.endMark, this.toolbar, this.message, panels, this.bars);
    this.element = h("section", { class: "playground" }, this.form.element, stage);
  }

  // Brings everything that depends on the change up to date.
  #update(what) {
    if (what === "letter") return this.#askForChoice();
    if (what === "source") this.#changeSource();
    const isNewText = what === "source" || what === "prompt";
    this.#go(isNewText ? [] : this.#written);
    this.samples.refresh();
    this.whole.refresh();
    if (isNewText) this.attention.refresh();
  }

  #changeSource() {
    this.toolbar.disabled = false;
    for (const button of this.modelButtons) button.disabled = this.form.isByHand;
    for (const panel of [this.samples, this.whole, this.attention]) panel.close();
    this.#fail("Loading…");
  }

  #go(written, chosen = null) {
    this.#written = written;
    this.#chosen = chosen;
    removeOutline();
    this.#askForChoice();
  }

  #askForChoice() {
    this.#latestQuestion = { ...this.form.question(), written: this.#written, chosen: this.#chosen, count: this.#isCounting };
    this.bars.setAttribute("aria-busy", true);
    this.#explain(this.#latestQuestion);
  }

  #count(isCounting) {
    this.#isCounting = isCounting;
    this.hideButton.hidden = !isCounting;
    this.#askForChoice();
  }

  #writeSamples() {
    if (this.#chosen !== null) this.#go(this.#written);
    this.samples.open();
  }

  // Each press waits for the last, so that a quick hand draws from the right choice.
  #drawOne() {
    const draw = async () => {
      const written = this.#written;
      const { drawn, ended } = this.#ownOutcome(await ask("explain", { ...this.form.question(), written }));
      if (written === this.#written && !ended) this.#go([...written, drawn]);
    };
    this.#drawing = this.#drawing.then(draw).catch((error) => this.#fail(error.message));
  }

  // Returns the outcome of the setting that the sliders show.
  #ownOutcome({ samplers }) {
    return samplers.find(({ letters }) => letters.includes(this.form.letter)) ?? samplers[0];
  }

  #show(answer, asked) {
    if (asked.source !== this.#latestQuestion.source) return;
    this.bars.setAttribute("aria-busy", asked !== this.#latestQuestion);
    this.element.classList.remove("stale");
    this.form.learn(answer);
    fill(this.message);
    fill(this.text, promptText(answer), answer.pieces.map((each) => piece(each)), h("span", { class: "cursor" }));
    fill(this.endMark, answer.end_mark);
    this.endMark.hidden = !answer.end_mark;
    this.drawButton.disabled = Boolean(this.#ownOutcome(answer).ended);
    const hasEnded = asked.chosen === null && answer.samplers.every(({ ended }) => ended);
    if (hasEnded) fill(this.bars, h("p", {}, ENDED));
    else fill(this.bars, choice(answer, asked.chosen, (id) => this.#go([...asked.written, id])));
  }

  #fail(message, asked = this.#latestQuestion) {
    if (asked?.source !== this.#latestQuestion?.source) return;
    this.bars.setAttribute("aria-busy", false);
    this.element.classList.add("stale");
    fill(this.message, message);
  }
}
