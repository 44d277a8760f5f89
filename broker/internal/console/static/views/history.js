// Searching what has happened to messages.

import { get, refusedWith } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { bytes, counted, duration, shorten, time } from "../lib/format.js";
import { split, traceLink } from "../lib/links.js";
import { mayChange, SOMEWHERE } from "../lib/rights.js";
import { table, Trail } from "../lib/table.js";
import { button, card, choice, empty, field, form, heading, notice, sentence, textBox, textOf } from "../lib/widgets.js";
import { eventColumns, eventKey, eventTones } from "./life.js";
import { askToReplay } from "./replay.js";
import { typeHint } from "./selector.js";

/** @import { HistoryStatus, OpenView, PastEvent, PastEvents } from "../lib/types.js" */

const PAGE = 50;
/** @type {Record<string, number>} */
const SECONDS = { s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };

/** @type {import("../lib/table.js").Column<PastEvent>} */
const messageColumn = {
  title: "Message",
  kind: "wide",
  cell: (e) => [traceLink(e.messageId, h("code", {}, e.correlationId ?? e.messageId)), e.message?.body && h("small", {}, shorten(e.message.body, 100))],
};

/**
 * Pins a time down: the broker would read a date in UTC, and "2d" anew at each request. Other forms are left to it.
 * @param {string} text
 * @param {string} now by the broker's clock
 */
function moment(text, now) {
  const [, amount, unit] = /^(\d{1,5}(?:\.\d+)?)\s*([smhdw])(?:\s+ago)?$/i.exec(text) ?? [];
  if (amount) return new Date(Date.parse(now) - Number(amount) * SECONDS[unit.toLowerCase()] * 1000).toISOString();
  const [whole, date, clock] = /^(\d{4}-\d\d-\d\d)?[T\s]*(\d\d?:\d\d(?::\d\d)?)?$/i.exec(text) ?? [];
  const today = new Date(now).toLocaleDateString("sv"); // Swedish writes dates as ISO does
  return (whole && new Date(`${date ?? today}T${(clock ?? "00:00").replace(/^\d:/, "0$&")}`).toJSON()) || text;
}

/** @type {OpenView} */
export function historyView(place) {
  const controls = {
    destination: textBox({ placeholder: "All, or a name or pattern" }),
    since: textBox({ placeholder: "2d, 14:30, 2026-03-01" }),
    until: textBox({ placeholder: "Now" }),
    event: choice("Event", { "": "Any", ...Object.fromEntries(Object.keys(eventTones).map((event) => [event, event])) }),
    selector: textBox({ type: "search", placeholder: "orderId = '1017'" }),
    order: choice("Order", { "": "Newest first", oldest: "Oldest first" }),
  };
  for (const [name, control] of Object.entries(controls)) control.value = place.get(name);
  const about = h("span");
  const buttons = h("div", { class: "row" });
  const found = h("div", {}, empty("Searching…", ""));
  const trail = new Trail(place);
  let shown = "";
  let now = "";

  function search() {
    shown = "";
    place.set({ ...Object.fromEntries(Object.entries(controls).map(([name, { value }]) => [name, value.trim()])), after: "" });
  }

  const filter = () => ({
    destination: place.get("destination") && split(place.get("destination")).destination,
    since: moment(place.get("since"), now), until: moment(place.get("until"), now), event: place.get("event"), selector: place.get("selector"),
  });

  function replay() {
    search(); // what is typed counts, and the list must agree
    askToReplay(filter(), search);
  }

  /** @param {PastEvents} page */
  function results({ items, next, incomplete = [] }) {
    return [
      typeHint(place.get("selector"), items.flatMap((event) => event.message ?? [])),
      ...incomplete.map((why) => notice("warn", "Something may be missing.", sentence(why))),
      items.length > 0 ? table(eventColumns.toSpliced(2, 0, messageColumn), items, eventKey)
        : next ? empty("None so far", "There is more to look through: go to the next page.")
          : empty("Nothing found", "The history has persistent messages only, of destinations that you may read. A property sent as text needs quotes in a selector."),
      trail.buttons(`${counted(items.length, "event")}, as of ${time(now)}`, next),
    ];
  }

  const finder = card("Search", [buttons],
    form("filters", search, field("Destination", controls.destination), field("Since", controls.since), field("Until", controls.until),
      field("Event", controls.event), field("Selector", controls.selector), field("Order", controls.order), h("button", { class: "solid" }, "Search")),
    found);
  const off = h("div", { class: "card", hidden: true },
    empty("No history is kept", "Start every instance with --history 7d to keep each persistent message and its fate for a week, for search and replay."));
  return {
    title: "History",
    content: [heading("History", about), finder, off],
    async load(signal, overview) {
      now = overview.time;
      redraw(about, describe(overview.history));
      redraw(buttons, mayChange(SOMEWHERE) && button("Replay…", replay));
      // A search reads the bucket, so it is not repeated unasked.
      const question = location.hash + Boolean(overview.history);
      if (shown === question) return;
      let isOff = false;
      found.ariaBusy = "true";
      try {
        redraw(found, results(await get("history", { ...filter(), order: place.get("order") || "newest", after: trail.after, limit: PAGE, maxBody: 200 }, signal)));
      } catch (error) {
        if (!refusedWith(error, 400, 403, 409) && !overview.history?.waiting) throw error;
        isOff = refusedWith(error, 409);
        redraw(found, notice("warn", "That cannot be searched for.", textOf(error)));
      }
      [shown, found.ariaBusy, finder.hidden, off.hidden] = [question, null, isOff, !isOff];
    },
  };
}

/** @param {HistoryStatus | undefined} status */
function describe(status) {
  const kept = status?.keepSeconds && ` It is kept for ${duration(status.keepSeconds)}, and takes ${bytes(status.storedBytes)} in ${counted(status.files, "file")}.`;
  return `Every persistent message and its fate. Times are in your zone.${kept || ""}`;
}
