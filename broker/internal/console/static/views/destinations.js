// All destinations, live.

import { get } from "../lib/api.js";
import { sparkline } from "../lib/chart.js";
import { h, redraw } from "../lib/dom.js";
import { bytes, duration, rate } from "../lib/format.js";
import { destinationLink, split } from "../lib/links.js";
import { Readings } from "../lib/readings.js";
import { mayChange, SOMEWHERE } from "../lib/rights.js";
import { Pager, table } from "../lib/table.js";
import { badge, button, card, choice, empty, figure, heading, searchBox } from "../lib/widgets.js";
import { askToCreate } from "./changes.js";
import { stuckBadge } from "./consumers.js";
import { runningChanges } from "./running.js";
import { sendButton } from "./send.js";
import { totalTiles } from "./totals.js";
import { exportLink, importButton } from "./transfer.js";

/** @import { Destination, OpenView, Page } from "../lib/types.js" */

/** Of the destinations on the screen. One's own view carries on with the readings that the list made. */
export const readings = new Readings();

/** @param {Destination[]} destinations */
export function recordDestinations(destinations) {
  readings.record(destinations.flatMap((d) => Object.entries({
    [`in ${d.destination}`]: d.enqueued,
    [`out ${d.destination}`]: d.dequeued,
    [`waiting ${d.destination}`]: d.waiting,
  })));
}

/** @type {import("../lib/table.js").Column<Destination>[]} */
const columns = [
  { title: "Name", kind: "wide", sort: "name", cell: (d) => [...destinationLink(d.destination), ...warnings(d)] },
  { title: "Waiting", kind: "number", sort: "waiting", cell: (d) => figure(d.waiting) },
  { title: "Backlog", kind: "chart", cell: (d) => sparkline(["warn", readings.levels(`waiting ${d.destination}`)]) },
  { title: "Oldest", kind: "number", sort: "age", cell: (d) => figure(d.oldestAgeSeconds, duration) },
  { title: "In flight", kind: "number", cell: (d) => figure(d.inFlight) },
  { title: "Consumers", kind: "number", cell: (d) => figure(d.consumers) },
  { title: "In/s", kind: "number", cell: (d) => figure(readings.rate(`in ${d.destination}`), rate) },
  { title: "Out/s", kind: "number", cell: (d) => figure(readings.rate(`out ${d.destination}`), rate) },
  { title: "Traffic", kind: "chart", cell: (d) => sparkline(["out", readings.rates(`out ${d.destination}`)], ["in", readings.rates(`in ${d.destination}`)]) },
  { title: "Total in", kind: "number", sort: "enqueued", cell: (d) => figure(d.enqueued) },
  { title: "Stored", kind: "number", sort: "stored", cell: (d) => figure(d.storedBytes, bytes) },
];

/** @param {Destination} d */
export function warnings(d) {
  const { name, isQueue } = split(d.destination);
  const unattended = isQueue && d.waiting > 0 && d.consumers === 0;
  return [
    d.paused && badge("paused", "warn"),
    Object.keys(d.blockedProducers ?? {}).length > 0 && badge("producers blocked", "bad"),
    stuckBadge(d),
    unattended && (/\bDLQ\b/.test(name) ? badge("dead letters", "bad") : badge("no consumer", "warn")),
  ];
}

/**
 * Takes a text with a wildcard for a pattern, as weirmq stats does, and any other for a part of a name.
 * @param {string} search
 * @param {string} kind
 */
function filter(search, kind) {
  const { name, destination } = split(search, kind || "queue");
  return name.split(".").some((word) => word === "*" || word === ">") ? { destination, kind } : { search: name, kind };
}

/** @type {OpenView} */
export function destinationsView(place) {
  const buttons = h("div", { class: "row" });
  const tiles = h("div", { class: "tiles" });
  const running = runningChanges(place.refresh);
  const pager = new Pager(place);
  const search = place.bind("search", searchBox("Filter by name or pattern"));
  const kind = place.bind("kind", choice("Kind", { "": "All kinds", queue: "Queues", topic: "Topics", "temp-queue": "Temporary queues", "temp-topic": "Temporary topics" }));
  return {
    title: "Destinations",
    content: [
      heading("Destinations", "The cluster's queues and topics, as far as you may read them.", buttons),
      tiles, running.element, card("Queues and topics", [search, kind], pager.element),
    ],
    async load(signal, overview, me) {
      const sorting = pager.sorting("name");
      /** @type {[Page<Destination>, void]} */
      const [{ total, items }] = await Promise.all([
        get("destinations", { ...filter(place.get("search"), place.get("kind")), sort: sorting.by, ...pager.query }, signal), running.load(signal, me),
      ]);
      recordDestinations(items);
      redraw(buttons, exportLink(""), importButton(place.refresh), mayChange(SOMEWHERE) && button("Create…", () => askToCreate(place.refresh)), sendButton("", place.refresh));
      redraw(tiles, totalTiles(overview));
      pager.show(total, table(columns, items, (d) => d.destination, sorting), place.get("search") || place.get("kind")
        ? empty("Nothing matches", "The filter looks for its text anywhere in a name, in any letter case. A pattern such as orders.> is for queues, unless another kind is chosen.")
        : empty("No destinations to show", "A queue or topic appears when a client first uses it."));
    },
  };
}
