// The form that sends a message.

import { change } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { split, traceLink } from "../lib/links.js";
import { choice, field } from "../lib/widgets.js";

/**
 * @param {string} destination may be empty
 * @param {() => void} sent
 */
export function sendButton(destination, sent) {
  return h("button", { class: "solid", onclick: () => askToSend(destination, sent) }, "Send a message…");
}

/**
 * @param {string} destination
 * @param {() => void} sent
 */
function askToSend(destination, sent) {
  const to = split(destination);
  const kind = choice("Kind", { queue: "queue", topic: "topic", [to.kind]: to.kind }, to.kind);
  const name = h("input", { required: true, value: to.name, spellcheck: "false", autofocus: !to.name });
  const body = h("textarea", { rows: 6, spellcheck: "false", autofocus: Boolean(to.name) });
  const properties = h("textarea", { rows: 3, spellcheck: "false", placeholder: "region=eu\ntotal:int=250" });
  const priority = h("input", { type: "number", required: true, min: 0, max: 9, value: 4 });
  const correlationId = h("input", { spellcheck: "false" });
  const persistent = h("input", { type: "checkbox", checked: true });
  ask({
    title: "Send a message",
    content: [
      h("div", { class: "fields" }, field("Kind", kind), field("Name", name)),
      field("Body", body),
      field("Properties, one a line", properties),
      h("div", { class: "fields" }, field("Priority", priority), field("Correlation id", correlationId)),
      h("label", { class: "row" }, persistent, "Persistent"),
    ],
    verb: "Send",
    async act() {
      /** @type {{traceId?: string}} */
      const { traceId } = await change("POST", "messages", {}, {
        destination: `${kind.value}://${name.value.trim()}`,
        body: body.value,
        properties: parseProperties(properties.value),
        priority: priority.valueAsNumber,
        correlationId: correlationId.value.trim(),
        persistent: persistent.checked,
      });
      sent();
      return ["Sent. ", traceId && traceLink(traceId, "See where it went")];
    },
  });
}

/** @param {string} text lines of NAME=VALUE or NAME:TYPE=VALUE */
function parseProperties(text) {
  return text.split("\n").flatMap((line, i) => {
    if (!line.trim()) return [];
    const [, name, type, value] = /^([^=]*?)(?::\s*(string|boolean|byte|short|int|long|float|double)\s*)?=(.*)$/is.exec(line) ?? [];
    if (!name?.trim()) throw new Error(`Line ${i + 1} of the properties is not NAME=VALUE or NAME:TYPE=VALUE.`);
    return { name: name.trim(), type: type?.toLowerCase(), value: value.trim() };
  });
}
