// Asking before a change, and telling what came of it.

import { h, part, redraw } from "./dom.js";
import { problem } from "./widgets.js";

const TOAST_MILLISECONDS = 8000;

/** @typedef {import("./dom.js").Child} Child */

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Child[]} content
 * @property {string} verb names the button that goes ahead
 * @property {boolean} [destructive]
 * @property {() => Promise<Child | Child[]>} act makes the change and describes the outcome
 */

/**
 * Opens a dialog. It stays open, with what was typed, if the change fails.
 * @param {Question} question
 */
export function ask({ title, content, verb, destructive, act }) {
  const failure = h("div");
  const proceed = h("button", { class: destructive ? "danger solid" : "solid" }, verb);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-labelledby": "question" },
    h("form", { onsubmit: submit },
      h("h2", { id: "question" }, title), content, failure,
      h("div", { class: "buttons" },
        h("button", { type: "button", autofocus: destructive, onclick: () => dialog.close() }, "Cancel"), proceed)));

  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    proceed.disabled = true;
    try {
      toast(await act());
      dialog.close();
    } catch (error) {
      if (dialog.open) redraw(failure, problem(error));
      else toast(problem(error));
    }
    proceed.disabled = false;
  }

  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {Child | Child[]} content */
function toast(content) {
  const element = part("#toasts").appendChild(h("div", { class: "toast" }, content));
  setTimeout(() => element.remove(), TOAST_MILLISECONDS);
}
