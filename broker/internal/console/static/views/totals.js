// The whole broker's figures. They are recorded on every view, so their charts have no holes.

import { meter, sparkline } from "../lib/chart.js";
import { bytes, count, counted, perSecond } from "../lib/format.js";
import { Readings } from "../lib/readings.js";
import { tile } from "../lib/widgets.js";

/** @import { Overview } from "../lib/types.js" */

export const totals = new Readings();

/** @param {Overview} overview */
export function recordTotals({ waiting, connections, enqueued = 0, dequeued = 0, storedBytes = 0, store, mqtt }) {
  const requests = store.reduce((sum, use) => sum + use.requests, 0);
  const byOperation = Object.fromEntries(store.map((use) => [`store ${use.operation}`, use.requests]));
  totals.record(Object.entries({ waiting, connections, enqueued, dequeued, storedBytes, requests, devices: mqtt?.clients ?? 0, ...byOperation }));
}

/** @param {Overview} overview */
export function totalTiles(overview) {
  const { memoryUsed = 0, memoryLimit = 0, blockedProducers = 0, deadLettered = 0, unrouted, prepared, mqtt } = overview;
  return [
    tile("Messages in", perSecond(totals.rate("enqueued")),
      blockedProducers ? `${counted(blockedProducers, "producer")} blocked` : `${count(overview.enqueued ?? 0)} in all${unrouted ? `, ${count(unrouted)} unrouted` : ""}`,
      sparkline(["in", totals.rates("enqueued")])),
    tile("Messages out", perSecond(totals.rate("dequeued")), `${count(deadLettered)} dead-lettered`, sparkline(["out", totals.rates("dequeued")])),
    tile("Waiting", count(overview.waiting), `${count(overview.inFlight)} in flight, ${count(overview.scheduled ?? 0)} scheduled${prepared ? `, ${count(prepared)} prepared` : ""}`,
      sparkline(["warn", totals.levels("waiting")])),
    tile("Connections", count(overview.connections), `${counted(overview.consumers ?? 0, "consumer")}, ${counted(overview.instances, "instance")}`,
      sparkline(["plain", totals.levels("connections")])),
    ...(mqtt ? [tile("MQTT clients", count(mqtt.clients), `${counted(mqtt.sessions, "session")}, ${count(mqtt.away)} away, ${count(mqtt.retained)} retained`,
      sparkline(["plain", totals.levels("devices")]))] : []),
    tile("Message memory", bytes(memoryUsed), `of ${bytes(memoryLimit)}`, meter(memoryUsed / memoryLimit, memoryUsed > 0.9 * memoryLimit ? "warn" : "in")),
  ];
}
