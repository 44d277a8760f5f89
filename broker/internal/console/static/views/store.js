// What the cluster asks of its store, and what that would cost.

import { get } from "../lib/api.js";
import { meter, sparkline } from "../lib/chart.js";
import { h, redraw } from "../lib/dom.js";
import { bytes, count, counted, dollars, duration, perSecond, rate } from "../lib/format.js";
import { destinationLink, subscriptionLink, viewLink } from "../lib/links.js";
import { none } from "../lib/rights.js";
import { Pager, table } from "../lib/table.js";
import { badge, card, commandList, empty, figure, heading, tile } from "../lib/widgets.js";
import { totals } from "./totals.js";

/** @import { Column } from "../lib/table.js" */
/** @import { Cost, Holding, OpenView, Overview, Page, StoreUse } from "../lib/types.js" */

/** @type {Column<StoreUse>[]} */
const requestColumns = [
  { title: "Operation", cell: (use) => h("span", { class: "name" }, use.operation) },
  { title: "Requests/s", kind: "number", cell: (use) => figure(totals.rate(`store ${use.operation}`), rate) },
  { title: "Trend", kind: "chart", cell: (use) => sparkline(["in", totals.rates(`store ${use.operation}`)]) },
  { title: "Requests", kind: "number", cell: (use) => figure(use.requests) },
  { title: "Failures", kind: "number", cell: (use) => (use.failures ? badge(count(use.failures), "bad") : figure(0)) },
  { title: "Transferred", kind: "number", cell: (use) => figure(use.bytes, bytes) },
];

/** @type {Column<Cost>[]} */
const costColumns = [
  { title: "Storage class", cell: (cost) => h("span", { class: "name" }, cost.class) },
  { title: "Requests", kind: "number", cell: (cost) => dollars(cost.requests) },
  { title: "Transfer", kind: "number", cell: (cost) => dollars(cost.transfer) },
  { title: "Storage", kind: "number", cell: (cost) => dollars(cost.storage) },
  { title: "A month", kind: "number", cell: (cost) => h("strong", {}, dollars(cost.total)) },
];

/**
 * @param {number} storedBytes
 * @returns {Column<Holding>[]}
 */
function holdingColumns(storedBytes) {
  return [
    { title: "Kept by", kind: "wide", cell: holder },
    { title: "Messages", kind: "number", cell: (holding) => figure(holding.messages) },
    { title: "Stored", kind: "number", cell: (holding) => figure(holding.storedBytes, bytes) },
    { title: "Share", kind: "chart", cell: (holding) => meter(holding.storedBytes / storedBytes, "in") },
  ];
}

/** @param {Holding} holding */
function holder({ kind, destination, clientId, name }) {
  if (kind === "queue" && destination) return destinationLink(destination);
  if (kind === "schedule") return viewLink("schedule", {}, "The schedule");
  return [
    badge(kind, "out", "kind"), clientId && name ? subscriptionLink(clientId, name) : name,
    clientId && [" of the client ", h("span", { class: "name" }, clientId)], destination && [" on ", ...destinationLink(destination)],
  ].flat();
}

/** @param {Overview} overview */
function storeTiles({ store, costs, history, storedBytes = 0 }) {
  const failures = store.reduce((sum, use) => sum + use.failures, 0);
  return [
    tile("Requests", perSecond(totals.rate("requests")), `${count(failures)} failed so far`, sparkline(["in", totals.rates("requests")])),
    tile("Stored", bytes(storedBytes), "in the bucket", sparkline(["out", totals.levels("storedBytes")])),
    history && tile("History", bytes(history.storedBytes), `in ${counted(history.files, "file")}, kept for ${duration(history.keepSeconds)}`),
    ...costs.map((cost) => tile(`On ${cost.class}`, dollars(cost.total), "a month, estimated")),
  ];
}

/** @type {OpenView} */
export function storeView(place) {
  const tiles = h("div", { class: "tiles" });
  const requests = h("div");
  const costs = h("div");
  const holdings = new Pager(place);
  return {
    title: "Store",
    content: [
      heading("Store", "What all instances ask of the bucket, and what that costs."),
      tiles,
      h("div", { class: "columns" },
        card("Requests", [], requests),
        card("Estimated monthly cost", [], costs, h("p", { class: "footnote" },
          "At AWS's prices in us-east-1, if the last minutes' traffic went on all month.", h("br"),
          "A longer ", h("code", {}, "--commit-interval"), " means fewer requests."))),
      card("What keeps the bytes", [], holdings.element),
      card("From the command line", [], commandList([
        ["weirmq backup STORE_URL", "Copies one committed state to another store. It needs that store's keys, which a browser should not have."],
        ["weirmq inspect --store URL", "Verifies every object that is still needed. It works on the bucket itself, also when no instance can start."],
        ["weirmq repair --store URL", "Gives up what a damaged store has lost."],
      ])),
    ],
    async load(signal, overview) {
      /** @type {Page<Holding> & {storedBytes: number}} */
      const { total, items, storedBytes } = await get("usage", holdings.query, signal);
      redraw(tiles, storeTiles(overview));
      redraw(requests, table(requestColumns, overview.store, (use) => use.operation));
      redraw(costs, table(costColumns, overview.costs, (cost) => cost.class));
      holdings.show(total, table(holdingColumns(storedBytes), items, (one) => [one.kind, one.destination, one.clientId, one.name]),
        empty(none("stored messages"), "A message keeps its bytes until it is consumed."));
    },
  };
}
