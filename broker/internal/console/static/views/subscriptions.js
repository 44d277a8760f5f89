// Durable subscriptions, and the messages of one.

import { get } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { bytes, count, duration, time } from "../lib/format.js";
import { destinationLink, subscriptionLink } from "../lib/links.js";
import { learnRights, mayChange, none } from "../lib/rights.js";
import { Pager, table } from "../lib/table.js";
import { badge, button, card, DANGER, empty, figure, heading, notice, searchBox, tile } from "../lib/widgets.js";
import { browser } from "./browse.js";
import { askToUnsubscribe } from "./changes.js";
import { stuckBadge } from "./consumers.js";

/** @import { Place } from "../lib/place.js" */
/** @import { OpenView, Page, Subscription } from "../lib/types.js" */

/** @param {Subscription} s */
function state(s) {
  return [s.active ? badge("active", "good") : badge(s.offlineSince ? `offline since ${time(s.offlineSince)}` : "offline", "warn"), stuckBadge(s)];
}

/**
 * @param {Subscription} s
 * @param {string} label
 * @param {() => void} done
 */
function deleteButton(s, label, done) {
  return !s.active && mayChange(s.destination) && button(label, () => askToUnsubscribe(s, done), DANGER);
}

/**
 * @param {string} destination empty for all topics
 * @param {Place} place
 */
export function subscriptionList(destination, place) {
  /** @type {import("../lib/table.js").Column<Subscription>[]} */
  const columns = [
    { title: "Client and name", kind: "wide", sort: "name", cell: (s) => [subscriptionLink(s.clientId, s.name), h("small", {}, s.clientId)] },
    { title: "Topic", kind: "wide", cell: (s) => destinationLink(s.destination) },
    { title: "Selector", kind: "wide", cell: (s) => s.selector && h("code", {}, s.selector) },
    { title: "State", cell: state },
    { title: "Waiting", kind: "number", sort: "waiting", cell: (s) => figure(s.waiting) },
    { title: "Oldest", kind: "number", sort: "age", cell: (s) => figure(s.oldestAgeSeconds, duration) },
    { title: "In flight", kind: "number", cell: (s) => figure(s.inFlight) },
    { title: "Stored", kind: "number", sort: "stored", cell: (s) => figure(s.storedBytes, bytes) },
    { title: "Actions", kind: "actions", cell: (s) => deleteButton(s, "Delete…", place.refresh) },
  ];
  const pager = new Pager(place);
  return {
    element: card("Durable subscriptions", [place.bind("search", searchBox("Filter by name, client or topic"))], pager.element),
    /** @param {AbortSignal} signal */
    async load(signal) {
      const sorting = pager.sorting("name");
      /** @type {Page<Subscription>} */
      const { total, items } = await get("subscriptions", { destination, search: place.get("search"), sort: sorting.by, ...pager.query }, signal);
      await learnRights(items.map((s) => s.destination), signal);
      pager.show(total, table(columns, items, (s) => [s.clientId, s.name], sorting), place.get("search")
        ? empty("Nothing matches", "The filter looks for its text in any letter case.")
        : empty(none("durable subscriptions"), "A client makes one by subscribing to a topic with a client id and a subscription name."));
    },
  };
}

/** @type {OpenView} */
export function subscriptionsView(place) {
  const { element, load } = subscriptionList("", place);
  return {
    title: "Subscriptions",
    content: [heading("Subscriptions", "A durable subscription keeps a topic's messages while its client is away."), element],
    load,
  };
}

/** @type {OpenView} */
export function subscriptionView(place) {
  const query = { clientId: place.get("clientId"), subscription: place.get("name") };
  const messages = browser({ name: query.subscription, path: "messages", query }, place);
  const about = h("span");
  const buttons = h("div", { class: "row" });
  const figures = h("div", { class: "stack" });
  return {
    title: query.subscription,
    content: [heading([query.subscription, badge("durable subscription", "out")], about, buttons), figures, messages.element],
    async load(signal, overview) {
      /** @type {Page<Subscription>} */
      const { items } = await get("subscriptions", query, signal);
      const s = items.find(({ clientId, name }) => clientId === query.clientId && name === query.subscription);
      if (s) await learnRights([s.destination], signal);
      messages.element.hidden = !s;
      redraw(about, "Of the client ", h("span", { class: "name" }, query.clientId),
        s && [", on ", ...destinationLink(s.destination), ...(s.selector ? [" where ", h("code", {}, s.selector)] : []), " ", ...state(s)]);
      redraw(buttons, s && deleteButton(s, "Delete the subscription…", place.refresh));
      redraw(figures, s ? figureTiles(s) : notice("plain", "There is no such subscription now.", "It may have been deleted, or be one that you may not read."));
      if (s) await messages.load(signal, [s.waiting, s.inFlight, overview.enqueued], s.destination);
    },
  };
}

/** @param {Subscription} s */
function figureTiles({ waiting = 0, inFlight = 0, storedBytes = 0, oldestAgeSeconds, heldSeconds, dropped = {} }) {
  const { expired = 0, rejected = 0, deleted = 0 } = dropped;
  return h("div", { class: "tiles" },
    tile("Waiting", count(waiting), oldestAgeSeconds ? `the oldest ${duration(oldestAgeSeconds)} old` : "for the client"),
    tile("In flight", count(inFlight), heldSeconds ? `none settled for ${duration(heldSeconds)}` : "not yet acknowledged"),
    tile("Dropped", count(expired + rejected + deleted), `${count(expired)} expired, ${count(rejected)} rejected, ${count(deleted)} deleted`),
    tile("Stored", bytes(storedBytes), "in the bucket"));
}
