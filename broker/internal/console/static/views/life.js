// A message's whole life, as the history has it.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, time } from "../lib/format.js";
import { destinationLink, traceLink } from "../lib/links.js";
import { table } from "../lib/table.js";
import { badge, notice } from "../lib/widgets.js";
import { messageRow } from "./message.js";
import { quote } from "./selector.js";

/** @import { Column } from "../lib/table.js" */
/** @import { Keeper, PastEvent, PastEvents, Whereabouts } from "../lib/types.js" */

/** @type {Record<string, import("../lib/widgets.js").Tone>} */
export const eventTones = {
  accepted: "in", unrouted: "bad", acknowledged: "good", redelivered: "warn", expired: "bad", "dead-lettered": "bad", moved: "out", purged: "bad", replayed: "out",
};

/** @param {Keeper} keeper */
function keeperName({ destination, subscription }) {
  return [...(destination ? destinationLink(destination) : []), subscription && ` ${subscription}`];
}

/** @type {Column<PastEvent>[]} */
export const eventColumns = [
  { title: "Time", cell: (e) => h("time", { datetime: e.time, title: e.time }, time(e.time)) },
  { title: "Event", cell: (e) => badge(e.event, eventTones[e.event] ?? "plain") },
  { title: "Where", kind: "wide", cell: keeperName },
  { title: "Who", kind: "wide", cell: (e) => e.actor },
  {
    title: "Why",
    kind: "wide",
    cell: (e) => [
      ...(e.reason ?? "").split("\n").filter(Boolean).map((line) => h("div", {}, line)),
      e.holders && h("div", {}, "kept by ", e.holders.map((holder) => [holder.destination, holder.subscription].filter(Boolean).join(" ")).join(", ")),
      e.replayOf && h("div", {}, "a replay of ", traceLink(e.replayOf, e.replayOf)),
    ],
  },
];

/** @param {PastEvent} event */
export const eventKey = ({ time, event, messageId, destination, subscription }) => [time, event, messageId, destination, subscription];

/**
 * @param {PastEvent[]} events of one message
 * @param {Whereabouts[]} now
 */
export function life(events, now) {
  const { messageId } = events[0];
  const arrival = events.find((event) => event.message);
  const here = now.filter((place) => place.messageId === messageId && place.state);
  return h("div", { class: "card life", "data-key": messageId },
    h("header", {}, h("h2", {}, "The life of ", h("span", { class: "name" }, messageId))),
    arrival?.message && messageRow(arrival.message, (maxBody) => refetch(arrival, maxBody), []),
    arrival?.bodyDropped && notice("plain", "Its body was not kept.", "--history-bodies leaves this destination out."),
    table(eventColumns, events, eventKey),
    h("div", { class: "footnote" }, here.length === 0 ? "Nothing that you may read holds it now." : here.map((place) =>
      h("div", {}, "Now ", badge(place.state, "warn"), " in ", keeperName(place), place.consumer && ` with ${place.consumer}`,
        place.due && ` until ${time(place.due)}`, place.deliveries && `, after ${counted(place.deliveries, "delivery", "deliveries")}`))));
}

/**
 * @param {PastEvent} arrival
 * @param {number} maxBody
 */
async function refetch({ time, event, messageId }, maxBody) {
  const until = new Date(Date.parse(time) + 1).toISOString();
  /** @type {PastEvents} */
  const { items } = await get("history", { since: time, until, event, selector: `JMSMessageID = ${quote(messageId)}`, limit: 1, maxBody });
  return items[0]?.message;
}
