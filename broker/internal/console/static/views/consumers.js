// Consumers, of one destination or of all.

import { get } from "../lib/api.js";
import { meter } from "../lib/chart.js";
import { h } from "../lib/dom.js";
import { count, duration } from "../lib/format.js";
import { destinationLink, viewLink } from "../lib/links.js";
import { none } from "../lib/rights.js";
import { Pager, table } from "../lib/table.js";
import { badge, card, empty } from "../lib/widgets.js";
import { kickButton } from "./kick.js";

/** @import { Column } from "../lib/table.js" */
/** @import { Consumer, Page } from "../lib/types.js" */

/** A consumer that has had messages for this long, and has settled none, looks hung. */
const STUCK_SECONDS = 30;

/** @param {{heldSeconds?: number}} holder */
export function stuckBadge({ heldSeconds = 0 }) {
  return heldSeconds >= STUCK_SECONDS && badge(`consumer stuck for ${duration(heldSeconds)}`, "bad");
}

/**
 * @param {string} destination empty for all
 * @param {import("../lib/place.js").Place} place
 */
export function consumerList(destination, place) {
  /** @type {Column<Consumer>} */
  const destinationColumn = { title: "Destination", kind: "wide", cell: (c) => destinationLink(c.destination) };
  /** @type {Column<Consumer>[]} */
  const columns = [
    {
      title: "Client",
      kind: "wide",
      cell: (c) => [
        h("span", { class: "name", title: c.id }, viewLink("connections", { search: c.connection }, c.clientId ?? c.id)),
        c.subscription && badge("durable", "plain"), c.exclusive && badge("exclusive", "plain"), c.browser && badge("browser", "plain"), stuckBadge(c),
      ],
    },
    ...(destination ? [] : [destinationColumn]),
    { title: "Selector", kind: "wide", cell: (c) => c.selector && h("code", {}, c.selector) },
    { title: "Protocol", cell: (c) => c.protocol },
    { title: "From", kind: "address", cell: (c) => [c.user && `${c.user} at `, c.remote] },
    { title: "In flight of prefetch", kind: "number", cell: (c) => `${count(c.inFlight)} of ${count(c.prefetch)}` },
    { title: "Prefetch used", kind: "chart", cell: (c) => meter(c.inFlight / c.prefetch, c.inFlight >= c.prefetch ? "warn" : "in") },
    { title: "Actions", kind: "actions", cell: (c) => kickButton(c.connection, place.refresh) },
  ];
  const pager = new Pager(place, "consumers");
  return {
    element: card("Consumers", [], pager.element),
    /** @param {AbortSignal} signal */
    async load(signal) {
      /** @type {Page<Consumer>} */
      const { total, items } = await get("consumers", { destination, ...pager.query }, signal);
      pager.show(total, table(columns, items, (c) => [c.connection, c.id]), empty(destination ? "No consumers" : none("consumers"), destination && "No client is subscribed."));
    },
  };
}
