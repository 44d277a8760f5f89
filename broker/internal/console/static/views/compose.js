// The fields of a message, for sending one and for trying out its way.

import { h } from "../lib/dom.js";
import { split } from "../lib/links.js";
import { choice, field, textBox } from "../lib/widgets.js";

/** @import { Property, Target } from "../lib/types.js" */

/** The JMS headers that a line of properties may set, by the API's names. */
const HEADERS = new Map(Object.entries({ JMSCorrelationID: "correlationId", JMSType: "type", JMSReplyTo: "replyTo", JMSXGroupID: "groupId" }));

/** So many copies of one message are worth a warning. */
export const MANY_COPIES = 20;

/** Makes the two controls of a destination. A name with a kind in front, such as /topic/news, sets the kind. */
export function destinationFields() {
  const kind = choice("Kind", { queue: "queue", topic: "topic", "temp-queue": "temp-queue", "temp-topic": "temp-topic" });
  const name = textBox({ required: true });
  const read = () => split(name.value.trim(), kind.value);
  name.addEventListener("input", () => (kind.value = read().kind));
  kind.addEventListener("input", () => (name.value = read().name));
  return { kind, name, read, element: h("div", { class: "fields" }, field("Kind", kind), field("Name", name)) };
}

/**
 * Reads lines of NAME=VALUE or NAME:TYPE=VALUE. A JMS header's name sets that header, as it is what a selector means by it.
 * @param {string} text
 */
export function parseHeaders(text) {
  /** @type {{properties: Property[]} & Record<string, unknown>} */
  const message = { properties: [] };
  text.split("\n").forEach((line, i) => {
    if (!line.trim()) return;
    const [, name = "", type, value] = /^([^=]*?)(?::\s*(string|boolean|byte|short|int|long|float|double)\s*)?=(.*)$/is.exec(line)?.map((part) => part?.trim()) ?? [];
    const header = HEADERS.get(name);
    if (!name) throw new Error(`Line ${i + 1} of the properties is not NAME=VALUE or NAME:TYPE=VALUE.`);
    if (name === "JMSPriority" && !/^\d$/.test(value)) throw new Error(`Line ${i + 1} of the properties has a priority that is not from 0 to 9.`);
    if (header) message[header] = value;
    else if (name === "JMSPriority") message.priority = Number(value);
    else message.properties.push({ name, type: type?.toLowerCase(), value });
  });
  return message;
}

/**
 * Reports whether a destination would keep a message that reaches it.
 * @param {Target} target
 */
export const wouldKeep = ({ destination, takers }) => split(destination).isQueue || takers.some((taker) => taker.takes);

export function propertiesBox() {
  return h("textarea", { rows: 3, spellcheck: "false", placeholder: "region=eu\ntotal:int=250" });
}
