// One message: a line that opens to show all of it.

import { h } from "../lib/dom.js";
import { bytes, count, shorten, time } from "../lib/format.js";
import { split, traceLink } from "../lib/links.js";
import { badge, facts } from "../lib/widgets.js";
import { bodyPanel, isBinary } from "./body.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Message } from "../lib/types.js" */

export const CAUSE = "dlqDeliveryFailureCause";

/**
 * Returns why a dead letter died, and nothing for another message.
 * @param {Message} message
 */
export function causeOf(message) {
  return message.properties?.find(({ name }) => name === CAUSE)?.value;
}

/**
 * @param {Message} message
 * @param {import("./body.js").Refetch} refetch
 * @param {Child[]} buttons
 */
export function messageRow(message, refetch, buttons) {
  const { body, size = 0, due, timestamp } = message;
  const panel = bodyPanel(message, refetch);
  const cause = causeOf(message);
  const when = due ?? timestamp;
  return h("details", { class: "message", "data-key": message.entry ?? message.id, ontoggle: panel.complete },
    h("summary", {},
      h("span", { class: "muted" }, due && "due ", when ? time(when) : "–"),
      h("code", { class: !body && "muted" }, body ? shorten(body, 200) : isBinary(message) ? "(binary)" : "(empty)"),
      h("span", { class: "muted" }, message.heldBy && badge("in flight", "out"), " ", bytes(size)),
      due && h("span", { class: "remark" }, "for ", h("span", { class: "name" }, message.destination), repeats(message)),
      cause !== undefined && h("span", { class: "remark" },
        badge("dead letter", "bad"), " from ", h("span", { class: "name" }, split(message.originalDestination ?? "").name), `: ${shorten(cause, 300)}`)),
    h("div", {},
      panel.element,
      h("div", {},
        h("h3", {}, "Headers"), facts(headers(message)),
        message.properties && [h("h3", {}, "Properties"), facts(properties(message))]),
      h("div", { class: "row" }, buttons)));
}

/** @param {Message} message */
function repeats({ repeats = 0 }) {
  return repeats < 0 ? ", and again for ever" : repeats > 0 && `, and ${count(repeats)} more after that`;
}

/**
 * @param {Message} m
 * @returns {[string, Child][]}
 */
function headers(m) {
  return [
    ["texts", m.base64 && "as base64, since one is not UTF-8"],
    ["id", m.id],
    ["correlation id", m.correlationId && traceLink(m.correlationId, m.correlationId)],
    ["came from", m.originalDestination],
    ["reply to", m.replyTo],
    ["type", m.type],
    ["group", m.groupId],
    ["group sequence", m.groupSequence && String(m.groupSequence)],
    ["user", m.userId],
    ["priority", String(m.priority ?? 4)],
    ["persistent", m.persistent === false ? "no" : "yes"],
    ["sent", m.timestamp && time(m.timestamp)],
    ["expires", m.expiration && time(m.expiration)],
    ["deliveries", m.deliveries && String(m.deliveries)],
    ["held by", m.heldBy],
  ];
}

/**
 * @param {Message} m
 * @returns {[string, Child][]}
 */
function properties(m) {
  return (m.properties ?? []).map(({ name, value, type = "string", base64 }) =>
    [name, h("span", {}, h("span", {}, value), " ", badge(base64 ? `${type}, as base64` : type, "plain"))]);
}
