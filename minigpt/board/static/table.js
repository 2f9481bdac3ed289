// This module lays bars out in a table. All its columns are equally wide, so that equal probabilities get equal bars.
import { h } from "./dom.js";

// Returns a setting's label with its letter, as in "A: top_k=2".
export function lettered(letters, label) {
  return letters ? `${[...letters].join(" and ")}: ${label}` : label;
}

// Returns a label in parts, so that a line can break after each of its commas.
export function breakable(label) {
  return label.split(/(?<=,)(?!\d)/).map((part) => [part, h("wbr")]);
}

// Returns the class that gives a setting's bars their colour.
export function colourOf(letters) {
  return letters === "B" ? "setting-1" : "setting-0";
}

// Each row is a <tr> that starts with its name. `nameLength` is the number of characters in the longest name.
export function barTable({ id, corner, headings, nameLength, rows }) {
  const head = h("tr", {}, h("th", {}, corner), headings.map((heading) => h("th", { scope: "col" }, breakable(heading))));
  const style = `--columns: ${headings.length}; --name-length: ${nameLength}`;
  return h("div", { class: "scroll" }, h("table", { id, class: "bar-table", style }, head, rows));
}
