// Asking before a change, and telling what came of it.

import { h, part, redraw } from "./dom.js";
import { button, form, notice, problem, textOf } from "./widgets.js";

const TOAST_MILLISECONDS = 15_000;
const TYPING_MILLISECONDS = 250;

/** @typedef {import("./dom.js").Child} Child */

/**
 * A change that is under way.
 * @typedef {object} Job
 * @property {AbortSignal} stop
 * @property {(progress: string) => void} tell
 */

/**
 * What going ahead would do.
 * @typedef {object} Plan
 * @property {Child[]} [summary]
 * @property {string} [verb] in place of the question's
 * @property {false | ((job: Job) => Promise<Child | Child[]>)} [act] makes the change and describes the outcome, if there is one to make
 */

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Child[]} [content]
 * @property {string} verb names the button that goes ahead
 * @property {boolean} [destructive]
 * @property {boolean} [stoppable] its act heeds the job's stop
 * @property {(signal: AbortSignal) => Promise<Plan>} plan
 * @property {HTMLElement[]} [inputs] the plan is made again when one of these changes
 * @property {() => void} done is called after a failure too, which may have come half way
 */

/**
 * Opens a dialog, which offers to go ahead once it can say what that would do.
 * It stays open while the change runs, and with what was typed if that fails.
 * @param {Question} question
 */
export function ask({ title, content = [], verb, destructive, stoppable, plan, inputs = [], done }) {
  const summary = h("div", { class: "stack", role: "status" }, h("p", { class: "muted" }, "Looking…"));
  const outcome = h("div", { role: "status" });
  const cancel = button("Cancel", leave, { autofocus: destructive && inputs.length === 0 });
  const proceed = h("button", { class: destructive ? "danger solid" : "solid", disabled: true }, verb);
  const fields = h("fieldset", { class: "stack" }, content);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-labelledby": "question" },
    form("stack", submit, h("h2", { id: "question" }, title), fields, summary, outcome, h("div", { class: "buttons" }, cancel, proceed)));

  /** @type {Plan["act"]} */
  let act;
  let planning = new AbortController();
  /** @type {AbortController | undefined} */
  let running;

  /** @param {number} wait milliseconds */
  async function replan(wait) {
    planning.abort();
    const { signal } = (planning = new AbortController());
    act = undefined;
    proceed.disabled = true;
    summary.ariaBusy = "true";
    await new Promise((resolve) => setTimeout(resolve, wait));
    if (signal.aborted) return;
    /** @type {Plan} */
    const made = await plan(signal).catch((error) => ({ summary: [notice("warn", "Not possible.", textOf(error))] }));
    if (signal.aborted) return;
    redraw(summary, made.summary);
    summary.ariaBusy = null;
    act = made.act;
    proceed.disabled = !act;
    proceed.textContent = made.verb ?? verb;
  }

  async function submit() {
    if (!act || running) return;
    running = new AbortController();
    showRunning(true);
    /** @param {string} progress */
    const tell = (progress) => redraw(outcome, h("p", {}, progress));
    tell("Under way…");
    try {
      toast(await act({ stop: running.signal, tell }));
      dialog.close();
    } catch (error) {
      if (dialog.open) redraw(outcome, problem(error));
      else toast(problem(error));
    }
    running = undefined;
    showRunning(false);
    if (dialog.open) replan(0);
    done();
  }

  /** @param {boolean} yes */
  function showRunning(yes) {
    fields.disabled = proceed.disabled = yes;
    cancel.disabled = yes && !stoppable;
    cancel.textContent = yes && stoppable ? "Stop" : "Cancel";
    window.onbeforeunload = yes ? (event) => event.preventDefault() : null; // leaving would cut the change short
    if (yes) cancel.focus();
  }

  function leave() {
    if (running) running.abort();
    else dialog.close();
  }

  for (const input of inputs) input.addEventListener("input", () => replan(TYPING_MILLISECONDS));
  dialog.oncancel = (event) => {
    if (running) event.preventDefault();
    running?.abort();
  };
  dialog.onclose = () => {
    planning.abort();
    running?.abort(); // a second Escape, or Back, closes a dialog whatever it says
    dialog.remove();
  };
  document.body.append(dialog);
  dialog.showModal();
  replan(0);
}

/**
 * Tells of an outcome. One that needs a second look stays until it is dismissed.
 * @param {Child | Child[]} content
 */
export function toast(content) {
  /** @type {HTMLElement} */
  const element = h("div", { class: "toast" }, h("div", {}, content), button("×", () => element.remove(), { "aria-label": "Dismiss" }));
  part("#toasts").append(element);
  if (!element.querySelector(".notice")) setTimeout(() => element.remove(), TOAST_MILLISECONDS);
}
