// The clients of all instances, their consumers, and what is kept for MQTT's.

import { get } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { counted, duration, rate, secondsSince } from "../lib/format.js";
import { Pager, table } from "../lib/table.js";
import { badge, card, choice, empty, figure, heading, searchBox } from "../lib/widgets.js";
import { consumerList, stuckBadge } from "./consumers.js";
import { kickButton, kickManyButton } from "./kick.js";
import { sessionList } from "./mqtt.js";

/** @import { Connection, OpenView, Page } from "../lib/types.js" */

/**
 * @param {string} now
 * @param {() => void} refresh
 * @returns {import("../lib/table.js").Column<Connection>[]}
 */
function columns(now, refresh) {
  return [
    {
      title: "Client",
      kind: "wide",
      cell: (c) => [
        h("span", { class: "name", title: c.id }, c.clientId ?? c.id),
        c.peer && badge("bridge", "plain"), c.blockedProducers && badge(`${counted(c.blockedProducers, "producer")} blocked`, "bad"), stuckBadge(c),
        h("small", {}, [c.lastSentTo && `last sent to ${c.lastSentTo}`, c.holds?.length && `holds messages of ${c.holds.join(", ")}`].filter(Boolean).join(" · ")),
      ],
    },
    { title: "From", kind: "address", cell: (c) => [c.user && `${c.user} at `, c.remote] },
    { title: "Protocol", cell: (c) => c.protocol },
    { title: "Instance", kind: "wide", cell: (c) => h("code", {}, c.instance) },
    { title: "Age", kind: "number", sort: "age", cell: (c) => c.since && duration(Math.max(1, secondsSince(c.since, now))) },
    { title: "Sends/s", kind: "number", sort: "sendRate", cell: (c) => figure(c.sendRate, rate) },
    { title: "Gets/s", kind: "number", sort: "deliveryRate", cell: (c) => figure(c.deliveryRate, rate) },
    { title: "Consumers", kind: "number", cell: (c) => figure(c.consumers) },
    { title: "In flight", kind: "number", sort: "inFlight", cell: (c) => figure(c.inFlight) },
    { title: "Held for", kind: "number", sort: "held", cell: (c) => figure(c.heldSeconds, duration) },
    { title: "Actions", kind: "actions", cell: (c) => !c.id.startsWith("http:") && kickButton(c.id, refresh) }, // such a row sums up requests
  ];
}

/** @type {OpenView} */
export function connectionsView(place) {
  const pager = new Pager(place);
  const search = place.bind("search", searchBox("Filter by client, user or address"));
  const protocol = place.bind("protocol", choice("Protocol", { "": "All protocols", openwire: "OpenWire", stomp: "STOMP", amqp: "AMQP", mqtt: "MQTT", http: "HTTP", bridge: "Bridges" }));
  const buttons = h("div", { class: "row" });
  const consumers = consumerList("", place);
  const sessions = sessionList(place);
  return {
    title: "Connections",
    content: [
      heading("Connections", "The clients of all instances. Sort by sends to find a flood, and by time held to find a hung consumer.", buttons),
      card("Clients", [search, protocol], pager.element),
      sessions.element, consumers.element,
    ],
    async load(signal, overview) {
      const sorting = pager.sorting("age");
      const filter = { search: place.get("search"), protocol: place.get("protocol") };
      /** @type {[Page<Connection>, ...unknown[]]} */
      const [{ total, items }] = await Promise.all([
        get("connections", { ...filter, sort: sorting.by, ...pager.query }, signal), consumers.load(signal), sessions.load(signal, overview),
      ]);
      redraw(buttons, kickManyButton(place.refresh));
      pager.show(total, table(columns(overview.time, place.refresh), items, (c) => c.id, sorting),
        filter.search || filter.protocol ? empty("Nothing matches", "No such client is connected.") : empty("No connections", "No client that you may see is connected."));
    },
  };
}
