// This module builds a control for each field of a sampler that Python declares.
// A control is an element, a function that shows a setting's value in it, and the name of that value.
import { field, h } from "./dom.js";

const TEXTS = {
  ban: { hint: "One text on each line", isList: true },
  regex: { hint: "melon|pear" },
  json_schema: { hint: '{"type": "integer"}' },
  logit_bias: { hint: "TOKEN=-2 on each line", isList: true },
};

// Returns an element, and a function that makes it show and edit a setting.
export function controls({ sliders, texts, orders, engines }, changed) {
  let setting = {};

  function set(name, value) {
    if (value === null) delete setting[name];
    else setting[name] = value;
    if (name === "engine") changeEngine();
    changed();
  }
  function changeEngine() {
    const defaults = engines[setting.engine];
    const belongs = (name) => (defaults ? name === "engine" || name in defaults : name !== "do_sample");
    for (const name of Object.keys(setting)) {
      if (!belongs(name)) delete setting[name];
    }
    edit(setting);
  }
  function edit(next) {
    setting = next;
    for (const control of Object.values(groups).flat()) control.show(setting[control.name], engines[setting.engine]);
  }

  const slidersOf = (group) => sliders.filter((each) => each.group === group).map((each) => slider(each, set));
  const groups = {
    common: [engineMenu(Object.keys(engines), set), doSampleBox(set), ...slidersOf("common")],
    "Bans and patterns": Object.keys(TEXTS).map((name) => textBox(name, texts[name], set)),
    Searches: slidersOf("searches"),
    "More stages": [...slidersOf("stages"), orderMenu(orders, set)],
  };
  return [h("div", {}, Object.entries(groups).map(section)), edit];
}

function section([title, members]) {
  const elements = members.map(({ element }) => element);
  return title === "common" ? elements : h("details", {}, h("summary", {}, title), elements);
}

function slider(option, set) {
  const { name, help, low, high, step } = option;
  const range = h("input", { type: "range", name, min: low, max: high, step, "aria-label": name });
  const box = h("input", { type: "number", step: "any", placeholder: "off", "aria-label": `${name}, exactly` });
  const element = h("div", { class: "control", title: help }, h("span", {}, name), box, range);
  let usual = option.default;
  let hasEngine = false;

  function mark(value) {
    range.value = value ?? usual ?? low;
    element.classList.toggle("on", value != null);
  }
  function takeFromBox() {
    const typed = box.value === "" ? null : box.valueAsNumber;
    // Under an engine a default is sent too, because a model's own file may give another.
    const value = typed === usual && !hasEngine ? null : typed;
    mark(value);
    set(name, value);
  }
  function takeFromRange() {
    box.value = usual === null && range.valueAsNumber === low ? "" : range.value;
    takeFromBox();
  }
  function show(value, engine) {
    hasEngine = Boolean(engine);
    usual = engine ? (engine[name] ?? null) : option.default;
    element.hidden = hasEngine && !(name in engine);
    box.value = value ?? usual ?? "";
    box.placeholder = usual ?? "off";
    mark(value);
  }
  box.oninput = takeFromBox;
  range.oninput = takeFromRange;
  return { name, element, show };
}

function textBox(name, help, set) {
  const { hint, isList } = TEXTS[name];
  const box = h("textarea", { id: name, rows: 2, spellcheck: "false", placeholder: hint, title: help });
  box.oninput = () => {
    const value = isList ? box.value.split("\n").filter(Boolean) : box.value;
    set(name, value.length ? value : null);
  };
  function show(value) {
    box.value = [value ?? []].flat().join("\n");
  }
  return { name, element: field(name, box), show };
}

function engineMenu(names, set) {
  const menu = h("select", { id: "engine" }, h("option", { value: "" }, "none"), names.map((name) => h("option", {}, name)));
  menu.onchange = () => set("engine", menu.value || null);
  function show(value) {
    menu.value = value ?? "";
  }
  return { name: "engine", element: field("Engine", menu), show };
}

function doSampleBox(set) {
  const box = h("input", { id: "do_sample", type: "checkbox", onchange: () => set("do_sample", box.checked) });
  const element = h("label", { class: "check" }, box, " do_sample");
  function show(value, engine) {
    element.hidden = !engine || !("do_sample" in engine);
    box.checked = Boolean(value);
    box.indeterminate = value === undefined; // The model's own file then decides.
  }
  return { name: "do_sample", element, show };
}

function orderMenu(orders, set) {
  const menu = h("select", { onchange: () => set("order", menu.value) }, orders.map((name) => h("option", {}, name)));
  const element = field("order", menu);
  function show(value, engine) {
    element.hidden = Boolean(engine); // An engine has its own order.
    menu.value = value ?? orders[0];
  }
  return { name: "order", element, show };
}
