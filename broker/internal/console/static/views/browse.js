// The messages of a queue or a durable subscription. Browsing may read the store, so it does not follow the refresh.

import { get, Refusal } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { count, counted, time } from "../lib/format.js";
import { card, empty, problem, searchBox } from "../lib/widgets.js";
import { askToDelete, askToPurge, askToRetry } from "./changes.js";
import { isDeadLetter, messageRow } from "./message.js";

/** @import { Messages, Source } from "../lib/types.js" */

const PAGE = 25;

/**
 * @param {Source} source
 * @param {string} name of the source, for questions
 * @param {() => void} refresh
 */
export function browser(source, name, refresh) {
  const list = h("div", {}, empty("Reading…", ""));
  const search = searchBox("Selector, such as region = 'eu'", null);
  const retry = h("button", { hidden: true, onclick: () => askToRetry(source, name, { selector: meant() }, changed) }, "Retry…");
  const purge = h("button", { class: "danger", onclick: () => askToPurge(source, name, meant(), changed) }, "Purge…");
  const form = h("form", { class: "inline", onsubmit: browse }, search, h("button", {}, "Browse"));

  let selector = "";
  /** @type {string[]} where each page after the first began */
  let trail = [];
  let reading = new AbortController();
  let wasEmpty = false;

  /** A selector that is typed but not yet browsed for must narrow a change too. */
  function meant() {
    return search.value.trim() || selector;
  }

  /** @param {Event} event */
  function browse(event) {
    event.preventDefault();
    selector = search.value.trim();
    turnTo([]);
  }

  function changed() {
    turnTo([]);
    refresh();
  }

  /** @param {string[]} pages */
  async function turnTo(pages) {
    trail = pages;
    reading.abort();
    const { signal } = (reading = new AbortController());
    try {
      draw(await get("messages", { ...source, selector, after: trail.at(-1), limit: PAGE }, signal));
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof Refusal && error.status === 404 && "destination" in source) draw({ depth: 0, items: [] });
      else redraw(list, problem(error));
    }
  }

  /** @param {Messages} page */
  function draw({ depth, items, next }) {
    const canRetry = "destination" in source;
    wasEmpty = depth === 0;
    retry.hidden = !canRetry || !items.some(isDeadLetter);
    const rows = items.map((message) => messageRow(message, !message.heldBy && [
      canRetry && isDeadLetter(message) && h("button", { onclick: () => askToRetry(source, name, { id: message.id }, changed) }, "Retry this one…"),
      h("button", { class: "danger", onclick: () => askToDelete(source, name, message.id ?? "", changed) }, "Delete this one…"),
    ]));
    redraw(list, rows.length > 0 ? rows : nothing(Boolean(next)),
      depth > 0 && h("div", { class: "pager" }, `${count(rows.length)} of ${counted(depth, "message")}, oldest first, as of ${time(Date.now())}`,
        h("button", { disabled: trail.length === 0, onclick: () => turnTo(trail.slice(0, -1)) }, "Previous"),
        h("button", { disabled: !next, onclick: () => next && turnTo([...trail, next]) }, "Next")));
  }

  /** @param {boolean} more */
  function nothing(more) {
    if (more) return empty("None so far", "There are more messages to look through: go to the next page.");
    return selector && !wasEmpty ? empty("Nothing matches", "No message here fits that selector.") : empty("No messages", "Nothing is waiting here.");
  }

  turnTo([]);
  return {
    element: card("Messages", [form, retry, purge], list),
    reload: () => turnTo(trail),
    /**
     * Keeps "No messages" from standing beside a figure that says otherwise.
     * @param {AbortSignal} _signal
     * @param {{waiting: number} | undefined} figures
     */
    async load(_signal, figures) {
      if (wasEmpty && figures?.waiting) await turnTo([]);
    },
  };
}
