// This module is the tab's entry point. It switches between the two views, and follows TensorBoard's theme.
import { h } from "./dom.js";
import { readLink, writeLink } from "./link.js";
import { playground } from "./playground.js";
import { training } from "./training.js";

export function render() {
  document.documentElement.lang = "en";
  for (const file of ["style.css", "training.css", "playground.css"]) {
    document.head.append(h("link", { rel: "stylesheet", href: new URL(file, import.meta.url) }));
  }
  followTheme();

  const views = { Training: training, Playground: playground };
  const panels = {};
  const main = h("main");
  const tabs = Object.keys(views).map((name) => h("button", { onclick: () => show(name) }, name));
  function show(name) {
    writeLink({ view: name });
    panels[name] ??= main.appendChild(views[name]());
    for (const [other, panel] of Object.entries(panels)) panel.hidden = other !== name;
    for (const tab of tabs) tab.setAttribute("aria-pressed", tab.textContent === name);
  }
  document.body.append(h("nav", { "aria-label": "Views" }, tabs), main);
  show(Object.hasOwn(views, readLink("view")) ? readLink("view") : "Training");
}

function followTheme() {
  const outer = window.parent.document.body;
  const apply = () => document.documentElement.classList.toggle("dark", outer.classList.contains("dark-mode"));
  new MutationObserver(apply).observe(outer, { attributeFilter: ["class"] });
  apply();
}
