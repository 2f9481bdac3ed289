// This module builds a slider and a number box for each sampler option that Python declares.
import { field, h } from "./dom.js";

// Returns an element, and a function that makes it show and edit a setting. Options at their default are left out of that.
export function controls({ controls: options, orders }, changed) {
  let setting = {};
  const rows = options.map((option) => {
    const { name, help, low, high, step } = option;
    function set(value) {
      if (value === null || value === option.default) delete setting[name];
      else setting[name] = value;
      changed();
    }
    const slider = h("input", { type: "range", name, min: low, max: high, step, "aria-label": name });
    const box = h("input", { type: "number", step: "any", placeholder: "off", "aria-label": `${name}, exactly` });
    slider.oninput = () => {
      box.value = option.default === null && slider.valueAsNumber === low ? "" : slider.value;
      box.oninput();
    };
    box.oninput = () => {
      set(box.value === "" ? null : box.valueAsNumber);
      slider.value = setting[name] ?? option.default ?? low;
      element.classList.toggle("on", name in setting);
    };
    const element = h("div", { class: "control", title: help }, h("span", {}, name), box, slider);
    function show() {
      box.value = setting[name] ?? option.default ?? "";
      slider.value = setting[name] ?? option.default ?? low;
      element.classList.toggle("on", name in setting);
    }
    return { element, show, common: option.common };
  });
  function changeOrder() {
    setting.order = order.value;
    changed();
  }
  const order = h("select", { onchange: changeOrder }, orders.map((name) => h("option", {}, name)));
  const rowsWhere = ({ common }) => rows.filter((row) => row.common === common).map((row) => row.element);
  const element = h("div", {}, rowsWhere({ common: true }), h("details", {}, h("summary", {}, "More stages"), rowsWhere({ common: false }), field("order", order)));
  function edit(next) {
    setting = next;
    order.value = setting.order ?? orders[0];
    rows.forEach((row) => row.show());
  }
  return [element, edit];
}
