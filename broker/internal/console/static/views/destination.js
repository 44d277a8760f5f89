// One destination: its figures, why its messages wait, its consumers and its messages.

import { get } from "../lib/api.js";
import { meter, sparkline } from "../lib/chart.js";
import { h, redraw } from "../lib/dom.js";
import { bytes, count, duration, perSecond } from "../lib/format.js";
import { address, split } from "../lib/links.js";
import { Pager, table } from "../lib/table.js";
import { badge, card, empty, heading, notice, tile } from "../lib/widgets.js";
import { browser } from "./browse.js";
import { readings, recordDestinations } from "./destinations.js";
import { sendButton } from "./send.js";
import { subscriptionList } from "./subscriptions.js";

/** @import { Consumer, Destination, Diagnosis, OpenView, Page } from "../lib/types.js" */

/** @type {import("../lib/table.js").Column<Consumer>[]} */
const consumerColumns = [
  {
    title: "Client",
    kind: "wide",
    cell: (c) => [
      h("span", { class: "name", title: c.id }, c.clientId ?? c.id),
      c.subscription && badge("durable", "plain"), c.exclusive && badge("exclusive", "plain"), c.browser && badge("browser", "plain"),
    ],
  },
  { title: "Selector", kind: "wide", cell: (c) => h("code", {}, c.selector) },
  { title: "Protocol", cell: (c) => c.protocol },
  { title: "From", cell: (c) => [c.user && `${c.user} at `, c.remote] },
  { title: "Instance", cell: (c) => h("code", {}, c.instance) },
  { title: "In flight of prefetch", kind: "number", cell: (c) => `${count(c.inFlight)} of ${count(c.prefetch)}` },
  { title: "Prefetch used", kind: "chart", cell: (c) => meter(c.inFlight / c.prefetch, c.inFlight >= c.prefetch ? "warn" : "in") },
];

/** @type {OpenView} */
export function destinationView(parameters, refresh) {
  const { kind, name, isQueue } = split(parameters.get("name") ?? "");
  const destination = `${kind}://${name}`;
  const tiles = h("div", { class: "tiles" });
  const reasons = h("div", { class: "stack" });
  const consumers = new Pager(refresh);
  const messages = isQueue ? browser({ destination }, name, refresh) : undefined;
  const kept = messages ?? subscriptionList(destination, refresh);
  const sent = () => {
    messages?.reload();
    refresh();
  };

  return {
    title: name,
    content: [
      heading([name, badge(kind, isQueue ? "in" : "out")],
        h("a", { href: address("traces", { destination }) }, "Recent traces of messages sent here"),
        sendButton(destination, sent)),
      tiles, reasons, card("Consumers", [], consumers.element), kept.element,
    ],
    async load(signal) {
      /** @type {Page<Destination>} */
      const { items } = await get("destinations", { destination }, signal);
      const figures = items.find((d) => d.destination === destination);
      if (figures) recordDestinations([figures]);
      /** @type {[Page<Consumer>, Diagnosis | undefined, void]} */
      const [attached, why] = await Promise.all([
        get("consumers", { destination, ...consumers.query }, signal),
        figures && get("why", { destination }, signal),
        kept.load(signal, figures),
      ]);
      redraw(tiles, figures && figureTiles(figures));
      redraw(reasons, figures ? diagnosis(why) : notice("plain", `There is no such ${kind} now.`, "It appears when a client uses it."));
      consumers.show(attached.total, table(consumerColumns, attached.items), empty("No consumers", "No client is subscribed."));
    },
  };
}

/** @param {Destination} d */
function figureTiles(d) {
  const { destination, redelivered = 0, expired = 0, evicted = 0, deadLettered = 0 } = d;
  return [
    tile("Waiting", count(d.waiting), d.oldestAgeSeconds ? `the oldest for ${duration(d.oldestAgeSeconds)}` : `${count(d.inFlight)} in flight`,
      sparkline(["warn", readings.levels(`waiting ${destination}`)])),
    tile("Messages in", perSecond(readings.rate(`in ${destination}`)), `${count(d.enqueued)} in all`, sparkline(["in", readings.rates(`in ${destination}`)])),
    tile("Messages out", perSecond(readings.rate(`out ${destination}`)), `${count(d.dequeued)} in all`, sparkline(["out", readings.rates(`out ${destination}`)])),
    tile("Dead-lettered", count(deadLettered), `${count(redelivered)} redelivered, ${count(expired)} expired, ${count(evicted)} evicted`),
    tile("Stored", bytes(d.storedBytes ?? 0), `${bytes(d.memoryBytes ?? 0)} in memory`),
  ];
}

/** @param {Diagnosis | undefined} why */
function diagnosis(why) {
  if (!why?.reasons.length) return false;
  return card("Why messages wait", [], h("ul", { class: "reasons" },
    why.reasons.map(({ code, text }) => h("li", {}, badge(code.replaceAll("-", " "), "warn"), text))));
}
