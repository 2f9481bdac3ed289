// This module holds the page's copy of one run's epochs and curves. Each poll fetches only what the copy lacks.
import { ask } from "./api.js";

export class History {
  constructor(name) {
    this.name = name;
    this.problem = "";
    this.isPolling = false;
    this.startAgain(null, []);
  }

  startAgain(id, scores) {
    this.id = id;
    this.scores = scores;
    this.known = 0;
    this.epochs = [];
    // This maps a score's name to a map from each setting's label to its points.
    this.curves = new Map();
  }

  // Returns whether anything has changed. After an error, all that was fetched is kept.
  async poll() {
    if (this.isPolling) return false;
    const summary = () => JSON.stringify([this.id, this.known, this.planned, this.problem]);
    const before = summary();
    this.isPolling = true;
    try {
      this.receive(await ask("training", { run: this.name, history: this.id, known: this.known }));
    } catch (error) {
      this.problem = error.message;
    }
    this.isPolling = false;
    return summary() !== before;
  }

  receive({ history, scores, news, planned, warnings }) {
    if (history !== this.id) this.startAgain(history, scores);
    for (const item of news) {
      if (item.score) this.addPoint(item);
      else this.epochs.push(item);
    }
    this.epochs.sort((a, b) => a.step - b.step);
    this.known += news.length;
    this.planned = planned;
    this.problem = warnings.join(" ");
    if (!this.epochs.length) this.problem ||= "This run has written no samples yet.";
  }

  addPoint(point) {
    if (!this.curves.has(point.score)) this.curves.set(point.score, new Map());
    const byLabel = this.curves.get(point.score);
    if (!byLabel.has(point.label)) byLabel.set(point.label, []);
    byLabel.get(point.label).push(point);
  }

  // Returns the {epoch, step} with this epoch's number, if the run has it.
  find(number) {
    return this.epochs.findLast(({ epoch }) => epoch === number);
  }
}
