// This module is the tab's entry point. It switches between the two views, and follows TensorBoard's theme.
import { h } from "./dom.js";
import { playground } from "./playground.js";
import { training } from "./training.js";

export function render() {
  document.documentElement.lang = "en";
  document.head.append(h("link", { rel: "stylesheet", href: new URL("style.css", import.meta.url) }));
  followTheme();

  const views = { Training: training, Playground: playground };
  const panels = {};
  const main = h("main");
  const tabs = Object.keys(views).map((name) => h("button", { onclick: () => show(name) }, name));
  function show(name) {
    panels[name] ??= main.appendChild(views[name]());
    for (const [other, panel] of Object.entries(panels)) panel.hidden = other !== name;
    for (const tab of tabs) tab.setAttribute("aria-pressed", tab.textContent === name);
  }
  document.body.append(h("nav", { "aria-label": "Views" }, tabs), main);
  show("Training");
}

function followTheme() {
  const outer = window.parent.document.body;
  const apply = () => document.documentElement.classList.toggle("dark", outer.classList.contains("dark-mode"));
  new MutationObserver(apply).observe(outer, { attributeFilter: ["class"] });
  apply();
}
