// The form that sends a message. It says where the message would go before, and what became of it after.

import { change, consult } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { count, counted, shorten, time } from "../lib/format.js";
import { split, traceLink, viewLink } from "../lib/links.js";
import { maySend, SOMEWHERE } from "../lib/rights.js";
import { button, field, notice, textBox } from "../lib/widgets.js";
import { destinationFields, MANY_COPIES, parseHeaders, propertiesBox, wouldKeep } from "./compose.js";

/** @import { Explanation, Receipt } from "../lib/types.js" */

/** What was typed and not sent outlives Escape and a reload, but not the tab. */
const DRAFT = "weirmq-draft";
const MOST_NAMED = 5;

/**
 * @param {string} destination may be empty
 * @param {() => void} done
 */
export function sendButton(destination, done) {
  return maySend(destination || SOMEWHERE) && button("Send a message…", () => askToSend(destination, done), { class: "solid" });
}

/** @param {import("../lib/dom.js").Attributes} [attributes] */
const numberBox = (attributes) => h("input", { type: "number", min: 0, ...attributes });

/**
 * @param {string} destination
 * @param {() => void} done
 */
function askToSend(destination, done) {
  const to = destinationFields();
  const controls = {
    kind: to.kind, name: to.name, properties: propertiesBox(), body: h("textarea", { rows: 5, spellcheck: "false" }),
    correlationId: textBox(), type: textBox(), replyTo: textBox(), groupId: textBox(), groupSequence: numberBox({ min: -1 }),
    priority: numberBox({ required: true, max: 9, value: 4 }), timeToLive: numberBox({ step: "any" }), delay: numberBox({ step: "any" }),
    mode: h("select", {}, h("option", {}, "persistent"), h("option", {}, "non-persistent")),
  };
  keepDraft(controls);
  if (destination) ({ kind: to.kind.value, name: to.name.value } = split(destination));
  (to.name.value ? controls.body : to.name).autofocus = true;

  function compose() {
    const { properties, ...headers } = parseHeaders(controls.properties.value);
    const { correlationId, type, replyTo, groupId, groupSequence, priority, timeToLive, delay, mode } = controls;
    if (delay.valueAsNumber > 0) properties.push({ name: "AMQ_SCHEDULED_DELAY", type: "long", value: (delay.valueAsNumber * 1000).toFixed(0) });
    return {
      destination: to.read().destination, properties, persistent: mode.value === "persistent",
      correlationId: correlationId.value.trim(), type: type.value.trim(), replyTo: replyTo.value.trim(), groupId: groupId.value.trim(),
      groupSequence: groupSequence.valueAsNumber || 0, priority: priority.valueAsNumber,
      ...(timeToLive.valueAsNumber > 0 && { expiration: Math.round(Date.now() + timeToLive.valueAsNumber * 1000) }),
      ...headers,
    };
  }

  async function act() {
    /** @type {Receipt} */
    const receipt = await change("POST", "messages", {}, { ...compose(), body: controls.body.value });
    sessionStorage.removeItem(DRAFT);
    return describeReceipt(receipt);
  }

  ask({
    title: "Send a message", verb: "Send", done,
    content: [
      to.element,
      field("Body", controls.body),
      field("Properties, one a line", controls.properties),
      h("div", { class: "grid" },
        field("Correlation id", controls.correlationId), field("Type", controls.type), field("Reply to", controls.replyTo),
        field("Group", controls.groupId), field("Group sequence", controls.groupSequence), field("Priority", controls.priority),
        field("Delivery mode", controls.mode), field("Time to live, in seconds", controls.timeToLive), field("Delay, in seconds", controls.delay)),
    ],
    inputs: Object.values(controls).filter((control) => control !== controls.body),
    async plan(signal) {
      if (!to.read().name) return {};
      return { ...foresee(await consult("POST", "explain", {}, signal, compose())), act };
    },
  });
}

/** @param {Record<string, HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement>} controls */
function keepDraft(controls) {
  const draft = JSON.parse(sessionStorage.getItem(DRAFT) ?? "{}");
  const save = () => {
    try {
      sessionStorage.setItem(DRAFT, JSON.stringify(Object.fromEntries(Object.entries(controls).map(([name, { value }]) => [name, value]))));
    } catch {
      sessionStorage.removeItem(DRAFT); // too large to keep, and an older draft would mislead
    }
  };
  for (const [name, control] of Object.entries(controls)) {
    control.value = draft[name] ?? control.value;
    control.addEventListener("input", save);
  }
}

/**
 * @param {Explanation} explanation
 * @returns {import("../lib/dialog.js").Plan}
 */
function foresee({ destination, due, targets, copies = targets.length, notes }) {
  const names = targets.slice(0, MOST_NAMED).map((target) => shorten(target.destination, 100) + (target.exists ? "" : " (new)"));
  const where = [...names, ...(copies > names.length ? [`${count(copies - names.length)} ${names.length > 0 ? "more" : "that you may not read"}`] : [])].join(", ");
  const kept = copies > targets.length || targets.some(wouldKeep);
  const literal = targets.find((target) => split(target.destination).isMany);
  const remarks = h("p", { class: "muted" }, due && `It waits in the schedule until ${time(due)}. `, notes.join(" "));
  if (literal) {
    return { summary: [notice("warn", "No queue matches that pattern.", `It would go to a queue named ${split(literal.destination).name}.`), remarks], verb: "Send anyway" };
  }
  if (!kept) return { summary: [notice("warn", "Nobody would keep it now.", ""), remarks], verb: "Send anyway" };
  if (copies >= (split(destination).isMany ? 2 : MANY_COPIES)) {
    return { summary: [notice("warn", `This name stands for ${count(copies)} destinations.`, `Each gets a copy: ${where}.`), remarks], verb: `Send ${count(copies)} copies` };
  }
  return { summary: [h("p", {}, `It goes to ${where}.`), remarks] };
}

/** @param {Receipt} receipt */
function describeReceipt({ id, traceId, reached }) {
  const trace = traceLink(traceId ?? id, "See where it went");
  if (!reached) return ["The broker has accepted it. ", trace];
  if (reached.scheduled) return ["Scheduled. ", viewLink("schedule", {}, "See the schedule")];
  if (reached.holders > 0) return [`Sent, and kept by ${counted(reached.holders, "queue or subscriber", "queues or subscribers")}. `, trace];
  if (reached.retained) return ["Sent. No subscriber took it, but the topic keeps it for later ones. ", trace];
  return notice("warn", "Nobody kept it.", "No queue or subscriber took the message, so it is gone. ", trace);
}
