// All destinations, live.

import { get } from "../lib/api.js";
import { sparkline } from "../lib/chart.js";
import { h, redraw } from "../lib/dom.js";
import { bytes, duration, rate } from "../lib/format.js";
import { History } from "../lib/history.js";
import { address, destinationLink, split } from "../lib/links.js";
import { Pager, table } from "../lib/table.js";
import { badge, card, choice, empty, figure, heading, searchBox } from "../lib/widgets.js";
import { sendButton } from "./send.js";
import { totalTiles } from "./totals.js";

/** @import { Destination, OpenView, Page } from "../lib/types.js" */

/** Of the destinations on the screen. One's own view carries on with the readings that the list made. */
export const readings = new History();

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
  { title: "Name", kind: "wide", sort: "name", cell: (d) => [...destinationLink(d.destination), warning(d)] },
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
function warning(d) {
  const { name, isQueue } = split(d.destination);
  if (Object.keys(d.blockedProducers ?? {}).length > 0) return badge("producers blocked", "bad");
  if (!isQueue || d.waiting === 0 || d.consumers > 0) return false;
  return /\bDLQ\b/.test(name) ? badge("dead letters", "bad") : badge("no consumer", "warn");
}

/** @type {OpenView} */
export function destinationsView(parameters, refresh) {
  const tiles = h("div", { class: "tiles" });
  const pager = new Pager(refresh);
  const search = searchBox("Filter by name", parameters.get("search"));
  const kind = choice("Kind", { "": "All kinds", queue: "Queues", topic: "Topics", "temp-queue": "Temporary queues", "temp-topic": "Temporary topics" },
    parameters.get("kind"));
  let sort = parameters.get("sort") ?? "name";
  const filter = () => ({ search: search.value.trim(), kind: kind.value, sort });

  /** @param {string} by */
  function choose(by) {
    sort = by;
    history.replaceState(null, "", address("destinations", filter()));
    pager.turnTo(0);
  }
  search.oninput = kind.onchange = () => choose(sort);

  return {
    title: "Destinations",
    content: [
      heading("Destinations", "Every queue and topic of the cluster.", sendButton("", refresh)),
      tiles,
      card("Queues and topics", [search, kind], pager.element),
    ],
    async load(signal, overview) {
      /** @type {Page<Destination>} */
      const { total, items } = await get("destinations", { ...filter(), ...pager.query }, signal);
      recordDestinations(items);
      redraw(tiles, totalTiles(overview));
      pager.show(total, table(columns, items, { by: sort, choose }), search.value || kind.value
        ? empty("Nothing matches", "The filter looks for its text anywhere in a name, in any letter case.")
        : empty("No destinations yet", "A queue or topic appears when a client first uses it. Send a message to make one."));
    },
  };
}
