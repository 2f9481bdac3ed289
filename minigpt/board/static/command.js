// This module shows a shell command, with a button that copies it.
import { h } from "./dom.js";

export function command(text) {
  const code = h("code", {}, text);
  async function copy() {
    getSelection().selectAllChildren(code);
    await navigator.clipboard?.writeText(text).catch(() => document.execCommand("copy"));
  }
  return h("div", { class: "command" }, code, h("button", { onclick: copy, "data-key": "copy" }, "Copy"));
}
