// MQTT sessions, which may outlive their connections.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, time } from "../lib/format.js";
import { viewLink } from "../lib/links.js";
import { Pager, table } from "../lib/table.js";
import { badge, card, empty, figure, searchBox } from "../lib/widgets.js";

/** @import { MqttSession, Overview, Page } from "../lib/types.js" */

const FOR_EVER = 2 ** 32 - 1;

/** @type {import("../lib/table.js").Column<MqttSession>[]} */
const columns = [
  { title: "Client", kind: "wide", cell: (s) => [h("span", { class: "name" }, s.clientId), s.will && badge("has a will", "plain")] },
  { title: "User", cell: (s) => s.user },
  { title: "State", cell: (s) => (s.awaySince ? badge(`away since ${time(s.awaySince)}`, "warn") : badge("connected", "good")) },
  { title: "Kept while away", cell: ({ expirySeconds }) => (expirySeconds === FOR_EVER ? "for ever" : expirySeconds ? `for ${duration(expirySeconds)}` : "no") },
  {
    title: "Filters",
    kind: "wide",
    cell: (s) => [h("code", {}, s.filters.join(", ")), s.subscriptions > s.filters.length && ` and ${count(s.subscriptions - s.filters.length)} more`],
  },
  { title: "Waiting", kind: "number", cell: (s) => (s.waiting ? viewLink("subscriptions", { search: s.clientId }, count(s.waiting)) : figure(0)) },
  { title: "In flight", kind: "number", cell: (s) => figure(s.inFlight) },
];

/** @param {import("../lib/place.js").Place} place */
export function sessionList(place) {
  const pager = new Pager(place, "sessions");
  const element = card("MQTT sessions", [place.bind("session", searchBox("Filter sessions by client id"), "sessions")], pager.element);
  element.hidden = true;
  return {
    element,
    /**
     * @param {AbortSignal} signal
     * @param {Overview} overview
     */
    async load(signal, overview) {
      element.hidden = !overview.mqtt;
      if (element.hidden) return;
      /** @type {Page<MqttSession>} */
      const { total, items } = await get("mqtt/sessions", { search: place.get("session"), ...pager.query }, signal);
      pager.show(total, table(columns, items, (s) => s.clientId), empty("No sessions", "There is none that you may see, or none that fits the filter."));
    },
  };
}
