// Durable subscriptions, and the messages of one.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, time } from "../lib/format.js";
import { destinationLink, subscriptionLink } from "../lib/links.js";
import { Pager, table } from "../lib/table.js";
import { badge, card, empty, figure, heading } from "../lib/widgets.js";
import { browser } from "./browse.js";
import { askToUnsubscribe } from "./changes.js";

/** @import { OpenView, Page, Subscription } from "../lib/types.js" */

/**
 * @param {string} destination empty for all topics
 * @param {() => void} refresh
 */
export function subscriptionList(destination, refresh) {
  /** @type {import("../lib/table.js").Column<Subscription>[]} */
  const columns = [
    { title: "Name", kind: "wide", cell: (s) => subscriptionLink(s.clientId, s.name) },
    { title: "Client", kind: "wide", cell: (s) => s.clientId },
    { title: "Topic", kind: "wide", cell: (s) => destinationLink(s.destination) },
    { title: "Selector", kind: "wide", cell: (s) => h("code", {}, s.selector) },
    { title: "State", cell: (s) => (s.active ? badge("active", "good") : badge(s.offlineSince ? `offline since ${time(s.offlineSince)}` : "offline", "warn")) },
    { title: "Waiting", kind: "number", cell: (s) => figure(s.waiting) },
    { title: "In flight", kind: "number", cell: (s) => figure(s.inFlight) },
    { title: "Stored", kind: "number", cell: (s) => figure(s.storedBytes, bytes) },
    { title: "Actions", kind: "actions", cell: (s) => !s.active && h("button", { class: "danger", onclick: () => askToUnsubscribe(s, refresh) }, "Delete…") },
  ];
  const pager = new Pager(refresh);
  return {
    element: card("Durable subscriptions", [], pager.element),
    /** @param {AbortSignal} signal */
    async load(signal) {
      /** @type {Page<Subscription>} */
      const { total, items } = await get("subscriptions", { destination, ...pager.query }, signal);
      pager.show(total, table(columns, items),
        empty("No durable subscriptions", "A client makes one by subscribing to a topic with a client id and a subscription name."));
    },
  };
}

/** @type {OpenView} */
export function subscriptionsView(_parameters, refresh) {
  const { element, load } = subscriptionList("", refresh);
  return {
    title: "Subscriptions",
    content: [heading("Subscriptions", "A durable subscription keeps a topic's messages while its client is away."), element],
    load,
  };
}

/** @type {OpenView} */
export function subscriptionView(parameters, refresh) {
  const clientId = parameters.get("clientId") ?? "";
  const subscription = parameters.get("name") ?? "";
  return {
    title: subscription,
    content: [
      heading([subscription, badge("durable subscription", "out")], `Of the client ${clientId}`),
      browser({ clientId, subscription }, subscription, refresh).element,
    ],
    load: () => Promise.resolve(),
  };
}
