// This module builds elements. Text only ever goes in as text, never as markup.

// Returns a new element. A tag such as "svg:path" makes an SVG element, and an attribute such as onclick a listener.
export function h(tag, attributes = {}, ...children) {
  const [prefix, name] = tag.split(":");
  const element = name ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(prefix);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, ...children);
}

// Replaces an element's children. If one of them had the focus, so has the new one with the same data-key.
export function fill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  const keyed = key ? [...element.querySelectorAll("[data-key]")] : [];
  (keyed.find((each) => each.dataset.key === key) ?? keyed[0])?.focus();
  return element;
}

export const field = (name, control) => h("label", { class: "field" }, h("span", {}, name), control);

// Gives a <select> these [value, text] options, and keeps its choice if that is still there.
export function offer(select, options) {
  if (JSON.stringify([...select.options].map((each) => [each.value, each.textContent])) === JSON.stringify(options)) return;
  const chosen = select.value;
  fill(select, options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
}
