// This module builds the Training view. It keeps the user's choice of runs and epoch, and follows a live run.
import { ask, newest } from "./api.js";
import { cards } from "./cards.js";
import { charts } from "./charts.js";
import { field, fill, h, offer } from "./dom.js";
import { History } from "./history.js";
import { readLink, writeLink } from "./link.js";

// The view asks for news of the chosen runs, and for the list of all runs, after this many milliseconds.
const NEWS_INTERVAL = 2000;
const LIST_INTERVAL = 5000;
const NO_RUNS = "There is no run in this folder yet. Start one with minigpt-train, or try the Playground.";

export const training = () => new TrainingView().element;

class TrainingView {
  constructor() {
    this.names = [];
    this.listProblem = "";
    this.run = this.follow(readLink("run"));
    this.versus = this.follow(readLink("versus"));
    // This is the {epoch, step} that the user chose. While it is null, the view follows the latest epoch.
    this.chosen = /^\d+$/.test(readLink("epoch")) ? { epoch: Number(readLink("epoch")) } : null;
    this.build();
    this.listRuns();
    this.poll();
    this.repeat(() => this.listRuns(), LIST_INTERVAL);
    this.repeat(() => this.poll(), NEWS_INTERVAL);
  }

  build() {
    this.runMenu = h("select", { id: "run", onchange: () => this.changeRun() });
    this.versusMenu = h("select", { id: "versus", onchange: () => this.chooseRun("versus", this.versusMenu.value) });
    this.slider = h("input", { id: "epoch", type: "range", min: 0, max: 0, oninput: () => this.chooseEpoch() });
    this.epochLabel = h("output", { for: "epoch" });
    this.message = h("p", { role: "alert" });
    this.cards = h("div");
    this.charts = h("div");
    const menus = [field("Run", this.runMenu), field("Compare with", this.versusMenu)];
    const toolbar = h("div", { class: "toolbar" }, menus, field("Epoch", this.slider), this.epochLabel);
    const header = h("header", {}, toolbar, this.message);
    this.element = h("section", { class: "training" }, header, this.cards, this.charts);
  }

  repeat(action, interval) {
    setInterval(() => {
      if (!this.element.hidden && !document.hidden) action();
    }, interval);
  }

  // Returns all that the view keeps about one run: its history, and the cards of the epoch that is shown.
  follow(name) {
    if (!name) return null;
    const run = { history: new History(name), epoch: null, answer: null, problem: "" };
    const show = (answer, problem) => {
      Object.assign(run, { answer, problem });
      this.drawCards();
    };
    run.load = newest("epoch", (answer) => show(answer, ""), (problem) => show(null, problem));
    return run;
  }

  get runs() {
    return this.run ? [this.run, this.versus].filter(Boolean) : [];
  }

  async listRuns() {
    try {
      this.names = (await ask("sources")).runs;
      this.listProblem = this.names.length ? "" : NO_RUNS;
    } catch (error) {
      this.listProblem = error.message;
    }
    if (!this.run && this.names.length) this.chooseRun("run", this.names[0]);
    this.drawMenus();
    this.drawMessage();
  }

  poll() {
    this.runs.forEach(async (run) => {
      const hasChanged = await run.history.poll();
      if (hasChanged || run.problem) this.draw();
    });
  }

  // Another run opens at its latest epoch.
  changeRun() {
    this.chosen = null;
    writeLink({ epoch: null });
    this.chooseRun("run", this.runMenu.value);
  }

  // The role is "run" or "versus".
  chooseRun(role, name) {
    this[role] = this.follow(name);
    writeLink({ [role]: name || null });
    this.draw();
    this.poll();
  }

  chooseEpoch() {
    const isLatest = this.slider.value === this.slider.max;
    this.chosen = isLatest ? null : this.run.history.epochs[this.slider.value];
    writeLink({ epoch: this.chosen?.epoch ?? null });
    this.draw();
  }

  // Returns the {epoch, step} to show. A run that validates within its epochs has several steps per epoch.
  currentEpoch() {
    const { history } = this.run;
    if (!this.chosen) return history.epochs.at(-1);
    const exact = history.epochs.find(({ epoch, step }) => epoch === this.chosen.epoch && step === this.chosen.step);
    return exact ?? history.find(this.chosen.epoch) ?? history.epochs.at(-1);
  }

  draw() {
    const current = this.currentEpoch();
    this.run.epoch = current;
    if (this.versus) this.versus.epoch = this.versus.history.find(current?.epoch);
    for (const run of this.runs) {
      if (run.epoch) run.load({ run: run.history.name, step: run.epoch.step });
    }
    this.drawSlider(current);
    this.drawCards();
    fill(this.charts, current && charts(this.runs));
  }

  // A chosen run stays in its menu after it is deleted, so that the view never moves to another by itself.
  drawMenus() {
    const names = new Set([...this.names, ...this.runs.map((run) => run.history.name)]);
    const options = [...names].sort().map((name) => [name, name === "." ? "this folder" : name]);
    offer(this.runMenu, options);
    offer(this.versusMenu, [["", "no other run"], ...options]);
    this.runMenu.value = this.run?.history.name ?? "";
    this.versusMenu.value = this.versus?.history.name ?? "";
  }

  drawSlider(current) {
    const { epochs, planned } = this.run.history;
    this.slider.disabled = !current;
    if (!current) return fill(this.epochLabel);
    this.slider.max = epochs.length - 1;
    this.slider.value = epochs.indexOf(current);
    const last = epochs.at(-1).epoch;
    const total = planned >= last ? ` of ${planned}` : "";
    const progress = planned > last ? ` (trained up to epoch ${last})` : "";
    fill(this.epochLabel, `${current.epoch}${total}, step ${current.step}${progress}`);
  }

  drawCards() {
    fill(this.cards, cards(this.runs));
    this.drawMessage();
  }

  drawMessage() {
    const problems = this.run ? this.runs.map((run) => this.problemOf(run)) : [this.listProblem];
    const text = [...new Set(problems)].filter(Boolean).join("\n");
    if (text !== this.message.textContent) fill(this.message, text);
  }

  problemOf(run) {
    const { history } = run;
    const wanted = run === this.run ? this.chosen : this.run.epoch;
    const lacksEpoch = wanted && history.epochs.length && !history.find(wanted.epoch);
    const problem = history.problem || run.problem || (lacksEpoch ? `This run has no epoch ${wanted.epoch}.` : "");
    return problem && this.versus ? `${history.name}: ${problem}` : problem;
  }
}
