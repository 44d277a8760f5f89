// The bridges to other brokers.

import { get } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { count, perSecond, time } from "../lib/format.js";
import { destinationLink } from "../lib/links.js";
import { Readings } from "../lib/readings.js";
import { table } from "../lib/table.js";
import { badge, card, commandList, empty, figure, heading, notice, sentence } from "../lib/widgets.js";

/** @import { Bridge, BridgedDestination, OpenView, Page } from "../lib/types.js" */

const readings = new Readings();
const directions = { in: "receives from", out: "forwards to", both: "forwards to and receives from" };

/** @param {Bridge} bridge */
const key = ({ name, instance, address }) => JSON.stringify([name, instance, address]);

/** @type {import("../lib/table.js").Column<BridgedDestination>[]} */
const columns = [
  { title: "Destination", kind: "wide", cell: (d) => [...destinationLink(d.destination), d.problem && [badge("held up", "bad"), h("small", {}, d.problem)]].flat() },
  { title: "Consumers there", kind: "number", cell: (d) => figure(d.demand) },
  { title: "In flight", kind: "number", cell: (d) => figure(d.inFlight) },
  { title: "Forwarded", kind: "number", cell: (d) => figure(d.forwarded) },
  { title: "Received", kind: "number", cell: (d) => figure(d.received) },
];

/** @type {OpenView} */
export function bridgesView() {
  const list = h("div", { class: "stack" });
  return {
    title: "Bridges",
    content: [
      heading("Bridges", "Links to other brokers, over which messages follow their consumers."),
      list,
      card("From the command line", [], commandList([
        ["weirmq migrate tcp://OLD:61616 --dry-run", "Moves what no consumer will pull from an ActiveMQ. It runs where both brokers can be reached, with logins for both."],
      ])),
    ],
    async load(signal) {
      /** @type {Page<Bridge> & {warning?: string}} */
      const { items, warning } = await get("bridges", {}, signal);
      readings.record(items.flatMap((bridge) => Object.entries({ [`out ${key(bridge)}`]: bridge.forwarded, [`in ${key(bridge)}`]: bridge.received })));
      redraw(list, warning && notice("warn", "Some bridges may be missing.", sentence(warning)), items.map(bridgeCard),
        items.length === 0 && h("div", { class: "card" }, empty("No bridges", "A <networkConnector> in this broker's activemq.xml, or in another's, makes one.")));
    },
  };
}

/** @param {Bridge} bridge */
function bridgeCard(bridge) {
  const { name, open, since, problem, broker, address, direction, dialled, instance, destinations } = bridge;
  /** @param {"in" | "out"} way */
  function rate(way) {
    const now = readings.rate(`${way} ${key(bridge)}`);
    return now ? ` (${perSecond(now)})` : "";
  }
  return h("div", { class: "card", "data-key": key(bridge) },
    h("header", {},
      h("h2", {}, h("span", { class: "name" }, name), open ? badge(since ? `open since ${time(since)}` : "open", "good") : badge("down", "bad")),
      h("span", { class: "muted" }, `${directions[direction]} ${broker ? `${broker} at ` : ""}${address}; configured ${dialled ? "here" : "there"}; runs on `, h("code", {}, instance))),
    problem && notice("warn", "It is not open.", sentence(problem)),
    destinations.length > 0 && table(columns, destinations, (d) => d.destination),
    open && h("p", { class: "footnote" },
      `${count(bridge.forwarded)} forwarded${rate("out")}, ${count(bridge.received)} received${rate("in")}, ${count(bridge.inFlight)} in flight; a demand of ${count(bridge.demand)}.`));
}
