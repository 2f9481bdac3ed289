// This module builds a panel for slow work. It shows that the plugin is working, and has Stop and Close.
import { follow } from "./api.js";
import { fill, h } from "./dom.js";

const SETTLE_MS = 250; // The work starts again only when a slider has rested for this long.

export class JobPanel {
  #cancel = () => {};

  // `question` returns what to ask at `route`, and `draw` makes elements of a result.
  constructor({ id, title, route, question, draw, onClose = () => {} }) {
    Object.assign(this, { route, question, draw, onClose });
    this.status = h("span", { role: "status" });
    this.stopButton = h("button", { onclick: () => this.stop() }, "Stop");
    this.error = h("p", { class: "error", "aria-live": "assertive" });
    this.body = h("div", { class: "result" });
    const closeButton = h("button", { onclick: () => this.close() }, "Close");
    const head = h("div", { class: "panel-head" }, h("h2", {}, title), this.status, this.stopButton, closeButton);
    this.element = h("section", { id, hidden: true }, head, this.error, this.body);
  }

  open() {
    this.#prepare();
    this.#start();
  }

  // Starts again if the panel is open, because its question has changed.
  refresh() {
    if (this.element.hidden) return;
    this.#prepare();
    const timer = setTimeout(() => this.#start(), SETTLE_MS);
    this.#cancel = () => clearTimeout(timer);
  }

  stop() {
    this.#cancel();
    if (this.body.inert) fill(this.body);
    this.#setStatus("Stopped.");
  }

  close() {
    this.#cancel();
    this.element.hidden = true;
    fill(this.body);
    this.onClose();
  }

  // The old result stays, pale and out of reach, until the new one starts to arrive.
  #prepare() {
    this.#cancel();
    this.element.hidden = false;
    this.body.inert = true;
    this.#setStatus("Writing…", { working: true });
  }

  #start() {
    const show = (result, done) => this.#show(result, done);
    this.#cancel = follow(this.route, this.question(), show, (message) => this.#fail(message));
  }

  #show(result, done) {
    if (done) this.#setStatus("");
    if (!result) return;
    this.body.inert = false;
    fill(this.error);
    fill(this.body, this.draw(result));
  }

  #fail(message) {
    this.#setStatus("");
    fill(this.error, message);
    fill(this.body);
  }

  #setStatus(text, { working = false } = {}) {
    fill(this.status, text);
    this.status.classList.toggle("working", working);
    this.stopButton.hidden = !working;
  }
}
