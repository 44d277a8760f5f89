// One browsed message: a line that opens to show all of it.

import { h } from "../lib/dom.js";
import { bytes, shorten, time } from "../lib/format.js";
import { traceLink } from "../lib/links.js";
import { badge, facts } from "../lib/widgets.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Message } from "../lib/types.js" */

/** @param {Message} message */
export function isDeadLetter(message) {
  return message.properties?.some(({ name }) => name === "dlqDeliveryFailureCause") ?? false;
}

/**
 * @param {Message} message
 * @param {Child[] | false} buttons
 */
export function messageRow(message, buttons) {
  const { body, bodyBase64, size = 0, traceId } = message;
  const binary = body === undefined && bodyBase64 !== undefined;
  const form = [message.encoding ?? "text", binary && "as base64", message.truncated && `the start of ${bytes(size)}`];
  return h("details", { class: "message", "data-key": message.id },
    h("summary", {},
      h("span", { class: "muted" }, message.timestamp ? time(message.timestamp) : "–"),
      h("code", { class: !body && "muted" }, body ? shorten(body, 200) : binary ? "(binary)" : "(empty)"),
      h("span", {}, message.heldBy && badge("in flight", "out"), isDeadLetter(message) && badge("dead letter", "bad")),
      h("span", { class: "muted" }, bytes(size))),
    h("div", {},
      h("div", {},
        h("h3", {}, `Body (${form.filter(Boolean).join(", ")})`),
        h("pre", { tabindex: 0 }, body ?? bodyBase64),
        h("div", { class: "row" }, traceId ? traceLink(traceId, "Open its trace") : h("span", { class: "muted" }, "Not traced"), buttons)),
      h("div", {}, h("h3", {}, "Headers and properties"), facts([...headers(message), ...properties(message)]))));
}

/**
 * @param {Message} m
 * @returns {[string, Child][]}
 */
function headers(m) {
  return [
    ["id", m.id],
    ["correlation id", m.correlationId && traceLink(m.correlationId, m.correlationId)],
    ["came from", m.originalDestination],
    ["reply to", m.replyTo],
    ["type", m.type],
    ["group", m.groupId],
    ["user", m.userId],
    ["priority", String(m.priority ?? 4)],
    ["persistent", m.persistent === false ? "no" : "yes"],
    ["expires", m.expiration ? time(m.expiration) : undefined],
    ["deliveries", m.deliveries ? String(m.deliveries) : undefined],
    ["held by", m.heldBy],
  ];
}

/**
 * @param {Message} m
 * @returns {[string, Child][]}
 */
function properties(m) {
  return (m.properties ?? []).map(({ name, value, type = "string", base64 }) => {
    const form = base64 ? "base64" : type;
    return [name, h("span", {}, value, form !== "string" && h("span", { class: "muted" }, ` (${form})`))];
  });
}
