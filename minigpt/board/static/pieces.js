// This module shows a prompt, and the tokens that were written after it.
import { h } from "./dom.js";

// In a chat, the answer starts on a line of its own.
export function promptText({ prompt, chat }) {
  return h("span", { class: chat ? "prompt turn" : "prompt" }, prompt);
}

// A token that holds part of a character adds no text, so the style sheet shows its name in that place.
export function piece({ text, name }, attributes = {}) {
  const element = h("span", { ...attributes, "data-part": text === "" && name }, text.replaceAll("\n", "↵\n"));
  element.classList.add("piece");
  return element;
}
