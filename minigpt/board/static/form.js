// This module builds the Playground's left side: the source, the prompt and the settings. A link holds them too.
import { ask } from "./api.js";
import { controls } from "./controls.js";
import { field, fill, h, offer } from "./dom.js";
import { readLink, writeLink } from "./link.js";

const LOGITS = "the 3\na 2\nmy 1\none 0.5\nthat 0.2";
const BY_HAND = "logits"; // The other sources are "run:NAME" and "model:NAME".
const LINK_DELAY_MS = 200; // Browsers limit how often the address may change.

export class Form {
  #settings = [{}, { temperature: 0 }];
  #editing = 0; // This is the index of the setting that the sliders show.
  #hasOwnPrompt = false; // Until the user types, each source brings its own prompt.
  #edit = () => {};
  #linkTimer = null;
  #isReady = false;

  // `onChange` is called with what changed: "source", "prompt", "setting", or the "letter" being edited.
  constructor(onChange) {
    this.onChange = onChange;
    this.#buildInputs();
    this.#layOut();
    this.#readLink();
  }

  async load() {
    const [declared] = await Promise.all([ask("controls"), this.#listSources()]);
    const [sliders, edit] = controls(declared, () => this.#changed("setting"));
    this.#edit = edit;
    fill(this.sliders, sliders);
    this.#select(0);
    this.#isReady = true;
    this.#changed("source");
  }

  get isByHand() {
    return this.source.value === BY_HAND;
  }

  // Returns the letter of the setting that the sliders show, or "" if there is only one setting.
  get letter() {
    return this.compare.checked ? "AB"[this.#editing] : "";
  }

  question() {
    const settings = structuredClone(this.#settings.slice(0, this.compare.checked ? 2 : 1));
    const common = { source: this.source.value, settings, seed: Number(this.seed.value) };
    if (this.isByHand) return { ...common, logits: this.logits.value };
    const [kind, name] = kindAndName(this.source.value);
    const prompt = this.#hasOwnPrompt ? this.prompt.value : null;
    return { ...common, [kind]: name, prompt, chat: this.chat.checked, system: this.system.value };
  }

  // Shows what only the plugin knows: the source's own prompt, and whether it can chat.
  learn({ prompt, can_chat }) {
    if (!this.#hasOwnPrompt && this.prompt.value !== prompt) this.prompt.value = prompt;
    this.chatFields.hidden = !can_chat;
  }

  #buildInputs() {
    const tells = (what) => () => this.#changed(what);
    const textBox = (id, rows, oninput) => h("textarea", { id, rows, spellcheck: "false", oninput });
    const listAgain = () => this.#listSources().catch(() => {}); // The next question reports a lost server.
    this.source = h("select", { id: "source", onchange: tells("source"), onfocus: listAgain });
    this.prompt = textBox("prompt", 3, () => this.#editPrompt());
    this.logits = textBox("logits", 6, tells("prompt"));
    this.system = textBox("system", 2, tells("prompt"));
    this.chat = h("input", { id: "chat", type: "checkbox", onchange: tells("prompt") });
    this.seed = h("input", { id: "seed", type: "number", min: 0, oninput: tells("setting") });
    this.length = h("input", { id: "length", type: "number", min: 1, value: 120, oninput: tells("setting") });
    this.compare = h("input", { id: "compare", type: "checkbox", onchange: () => this.#toggleComparison() });
  }

  #layOut() {
    const settingButtons = ["A", "B"].map((letter, n) => h("button", { onclick: () => this.#select(n) }, `Setting ${letter}`));
    this.promptField = field("Prompt", this.prompt);
    this.logitsField = field("A token and its logit on each line, or only logits", this.logits);
    this.systemField = field("System prompt", this.system);
    this.chatFields = h("div", { hidden: true }, h("label", { class: "check" }, this.chat, " Chat"), this.systemField);
    this.switcher = h("div", { class: "switch", hidden: true }, settingButtons);
    this.sliders = h("div");
    this.element = h(
      "aside",
      {},
      field("Source", this.source),
      this.promptField,
      this.logitsField,
      this.chatFields,
      h("div", { class: "pair" }, field("Seed", this.seed), field("Sample length", this.length)),
      h("label", {}, this.compare, " Compare two settings"),
      this.switcher,
      this.sliders,
      h("button", { onclick: () => this.#reset() }, "Reset the setting"),
    );
  }

  #changed(what) {
    this.#showFields();
    if (!this.#isReady) return;
    clearTimeout(this.#linkTimer);
    this.#linkTimer = setTimeout(() => this.#writeLink(), LINK_DELAY_MS);
    this.onChange(what);
  }

  #showFields() {
    this.promptField.hidden = this.isByHand;
    this.logitsField.hidden = !this.isByHand;
    this.systemField.hidden = !this.chat.checked;
  }

  #editPrompt() {
    this.#hasOwnPrompt = true;
    this.#changed("prompt");
  }

  #toggleComparison() {
    this.#select(this.compare.checked ? 1 : 0);
    this.#changed("setting");
  }

  #reset() {
    this.#settings[this.#editing] = {};
    this.#select(this.#editing);
    this.#changed("setting");
  }

  #select(n) {
    this.#editing = n;
    this.#edit(this.#settings[n]);
    this.switcher.hidden = !this.compare.checked;
    [...this.switcher.children].forEach((button, i) => button.setAttribute("aria-pressed", i === n));
    if (this.#isReady) this.onChange("letter");
  }

  // The chosen source stays on the list even if it is gone, so that the user gets a message and no other run.
  async #listSources() {
    const { runs, models } = await ask("sources");
    const sources = [...models.map((name) => `model:${name}`), ...runs.sort().map((name) => `run:${name}`), BY_HAND];
    const watched = `run:${document.getElementById("run")?.value}`;
    const usual = !models.length && sources.includes(watched) ? watched : sources[0];
    const chosen = this.source.value || readLink("source") || usual;
    if (!sources.includes(chosen)) sources.unshift(chosen);
    offer(this.source, sources.map((source) => [source, labelOf(source)]));
    this.source.value = chosen;
  }

  // For logits that are typed by hand, the link's prompt holds the logits.
  #readLink() {
    const prompt = readLink("prompt");
    const isByHand = readLink("source") === BY_HAND;
    this.#hasOwnPrompt = prompt !== null && !isByHand;
    this.prompt.value = this.#hasOwnPrompt ? prompt : "";
    this.logits.value = isByHand ? (prompt ?? LOGITS) : LOGITS;
    this.chat.checked = readLink("chat") === "true";
    this.system.value = readLink("system") ?? "";
    this.seed.value = readLink("seed") ?? 0;
    const settings = linkedSettings();
    this.#settings.splice(0, settings.length, ...settings);
    this.compare.checked = settings.length === 2;
    this.#showFields();
  }

  #writeLink() {
    const { source, prompt, logits, chat, system, settings, seed } = this.question();
    writeLink({
      source,
      prompt: logits ?? prompt,
      chat: chat ? "true" : null,
      system: system || null,
      settings: JSON.stringify(settings),
      seed,
    });
  }
}

function kindAndName(source) {
  const name = source.slice(source.indexOf(":") + 1);
  return [source.startsWith("run:") ? "run" : "model", name];
}

function labelOf(source) {
  if (source === BY_HAND) return "Logits typed by hand";
  const [, name] = kindAndName(source);
  return name === "." ? "this folder" : name;
}

// Returns the link's settings, or none if the link is damaged. The plugin checks their values.
function linkedSettings() {
  try {
    return JSON.parse(readLink("settings")).slice(0, 2).map((setting) => ({ ...setting }));
  } catch {
    return [];
  }
}
