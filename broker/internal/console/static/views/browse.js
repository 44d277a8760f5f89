// The messages of a queue, a durable subscription or the schedule.

import { get, refusedWith } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { count, counted, time } from "../lib/format.js";
import { traceLink } from "../lib/links.js";
import { Pace } from "../lib/pace.js";
import { learnRights, mayChange, none } from "../lib/rights.js";
import { Trail } from "../lib/table.js";
import { button, card, DANGER, empty, form, notice, searchBox, textOf } from "../lib/widgets.js";
import { askToMove, askToRemove, askToRetry } from "./changes.js";
import { deadLetterFilter } from "./dead-letters.js";
import { causeOf, messageRow } from "./message.js";
import { narrow, sampledTypeHint } from "./selector.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Place } from "../lib/place.js" */
/** @import { Message, Messages, Source } from "../lib/types.js" */

const PAGE = 25;

/**
 * Browsing may read the store, so the list is read again only when its figures have changed. While it is behind, it says so.
 * @param {Source} source
 * @param {Place} place
 */
export function browser(source, place) {
  const scheduled = source.path === "schedule";
  const search = searchBox("Selector, such as region = 'eu'", place.get("selector"));
  const letters = deadLetterFilter(place);
  const buttons = h("div", { class: "row" });
  const behind = h("div");
  const list = h("div", {}, empty("Reading…", ""));
  const trail = new Trail(place);
  const pace = new Pace();
  const selector = () => narrow(place.get("selector"), letters.conditions());
  const question = () => ({ ...source.query, selector: selector(), after: trail.after, limit: PAGE });
  /** @type {{question: string, figures: string, time: number} | undefined} */
  let shown;

  function apply() {
    shown = undefined;
    place.set({ selector: search.value.trim(), after: "" });
  }
  search.oninput = () => search.value.trim() || apply();

  function reload() {
    shown = undefined;
    place.refresh();
  }

  /** A selector that is typed and not yet browsed for must narrow a change too, and the list must agree. */
  function meant() {
    if (search.value.trim() !== place.get("selector")) apply();
    return { selector: selector() };
  }

  /** @param {AbortSignal} signal */
  async function read(signal) {
    /** @type {[Messages, Child]} */
    const [page, hint] = await Promise.all([get(source.path, question(), signal), sampledTypeHint(source.path, source.query, place.get("selector"), signal)])
      .catch((error) => {
        if (refusedWith(error, 404)) return [{ depth: 0, items: [] }, undefined];
        throw error;
      });
    if (scheduled) await learnRights(page.items.map((message) => message.destination), signal);
    return { page, hint };
  }

  /**
   * @param {Messages} page
   * @param {Child} hint
   * @param {boolean} changeable
   */
  function draw({ depth, items, next }, hint, changeable) {
    const retriable = "destination" in source.query && !scheduled;
    const rows = items.map((message) => messageRow(message, (maxBody) => refetch(message, maxBody), [
      traceLink(message.traceId ?? message.id ?? "", "Open its trace"),
      ...(!message.heldBy && (scheduled ? mayChange(message.destination) : changeable) ? [
        retriable && causeOf(message) !== undefined && button("Retry this one…", () => askToRetry(source, { message }, reload)),
        !scheduled && button("Move this one…", () => askToMove(source, { message }, reload)),
        button(scheduled ? "Unschedule this one…" : "Delete this one…", () => askToRemove(source, { message }, reload), DANGER),
      ] : []),
    ]));
    letters.learn(items);
    redraw(buttons, changeable && (depth > 0 || items.length > 0) && [
      retriable && !letters.element.hidden && button("Retry…", () => askToRetry(source, meant(), reload)),
      !scheduled && button("Move…", () => askToMove(source, meant(), reload)),
      button(scheduled ? "Unschedule…" : "Purge…", () => askToRemove(source, meant(), reload), DANGER),
    ]);
    redraw(list, hint, rows.length > 0 ? rows : nothing(depth, Boolean(next)),
      Boolean(rows.length > 0 || next) && trail.buttons(`${count(rows.length)}${depth ? ` of ${counted(depth, "message")}` : ""}, oldest first`, next));
  }

  /**
   * @param {number} depth
   * @param {boolean} more
   */
  function nothing(depth, more) {
    if (more) return empty("None so far", "There are more messages to look through: go to the next page.");
    return selector() && depth > 0 ? empty("Nothing matches", "No message here fits that filter.") : empty(scheduled ? none("messages") : "No messages", "");
  }

  /**
   * @param {Message} message
   * @param {number} maxBody
   */
  async function refetch({ entry }, maxBody) {
    return /** @type {Messages} */ (await get(source.path, { ...source.query, entry, maxBody })).items[0];
  }

  return {
    element: card("Messages", [form("inline", apply, search, h("button", {}, "Browse")), buttons], letters.element, behind, list),
    reload,
    /**
     * @param {AbortSignal} signal
     * @param {unknown[]} counters some of which change whenever the messages do
     * @param {import("../lib/rights.js").Where} where the rights on this decide what may be changed
     */
    async load(signal, counters, where) {
      const now = { question: JSON.stringify(question()), figures: JSON.stringify(counters), time: Date.now() };
      if (shown?.question === now.question) {
        if (shown.figures === now.figures) return;
        const reading = list.querySelector("details[open]");
        if (reading || !pace.due) {
          redraw(behind, notice("plain", `This list is as of ${time(shown.time)}.`,
            reading ? "It holds still while a message is open. " : "It is slow to read, so it is read less often. ", button("Refresh", reload)));
          return;
        }
      } else {
        list.ariaBusy = "true";
      }
      try {
        const { page, hint } = await pace.time(() => read(signal));
        if (page.items.length === 0 && !page.next && trail.after) {
          trail.back(); // this page has been emptied
          return;
        }
        draw(page, hint, mayChange(where));
      } catch (error) {
        if (!refusedWith(error, 400, 403)) throw error;
        redraw(buttons);
        redraw(list, notice("warn", "The messages cannot be listed.", textOf(error)));
      }
      shown = now;
      list.ariaBusy = null;
      redraw(behind);
    },
  };
}
