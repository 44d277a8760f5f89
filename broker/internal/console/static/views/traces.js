// Recent traces, and the story of one message.

import { get, Refusal } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { bytes, count, duration, time } from "../lib/format.js";
import { address, destinationLink, traceLink } from "../lib/links.js";
import { table } from "../lib/table.js";
import { badge, card, choice, empty, figure, heading, notice, searchBox } from "../lib/widgets.js";
import { attribute, destinationOf, seconds } from "./span.js";
import { waterfall } from "./waterfall.js";

/** @import { Column } from "../lib/table.js" */
/** @import { OpenView, Span, Spans } from "../lib/types.js" */

const MOST_LISTED = 50;
const MOST_DRAWN = 20;

/** @type {Column<Span>} */
const traceColumn = { title: "Trace", cell: (span) => traceLink(span.traceId, h("code", {}, span.traceId.slice(0, 16))) };

/** @type {Column<Span>[]} */
const messageColumns = [
  traceColumn,
  { title: "Time", cell: (span) => time(span.start) },
  { title: "Sent to", kind: "wide", cell: (span) => [...destinationLink(destinationOf(span)), span.error && badge("refused", "bad")] },
  { title: "Correlation id", kind: "wide", cell: (span) => h("code", {}, attribute(span, "messaging.message.conversation_id")) },
  { title: "Client", kind: "wide", cell: (span) => attribute(span, "messaging.client.id") },
  { title: "Protocol", cell: (span) => attribute(span, "network.protocol.name") },
  { title: "Size", kind: "number", cell: (span) => figure(Number(attribute(span, "messaging.message.body.size")), bytes) },
  { title: "Accepted in", kind: "number", cell: (span) => duration(seconds(span.start, span.end)) },
];

/** @type {Column<Span>[]} */
const workColumns = [
  traceColumn,
  { title: "Time", cell: (span) => time(span.start) },
  { title: "Work", kind: "wide", cell: (span) => [h("span", { class: "name" }, span.name), span.error && badge("failed", "bad")] },
  { title: "Instance", cell: (span) => h("code", {}, span.instance) },
  { title: "Took", kind: "number", cell: (span) => duration(seconds(span.start, span.end)) },
];

/** @param {string} id */
function finder(id) {
  const search = searchBox("Trace, message or correlation id", id);
  search.required = true;
  /** @param {Event} event */
  function find(event) {
    event.preventDefault();
    location.hash = address("trace", { id: search.value.trim() });
  }
  return h("form", { class: "inline", role: "search", onsubmit: find }, search, h("button", { class: "solid" }, "Find"));
}

/** @param {Spans} reply */
function incomplete({ warning }) {
  return warning && notice("warn", "Some spans may be missing.", warning);
}

/** @type {OpenView} */
export function tracesView(parameters, refresh) {
  const destination = parameters.get("destination") ?? "";
  const list = h("div");
  const of = choice("Traces of", { messages: "Messages", work: "The broker's own work" }, null);
  of.onchange = refresh;
  return {
    title: "Traces",
    content: [
      heading("Traces", "Where did my message go? The list holds still while you point at it.", finder("")),
      card(destination ? `Latest traces of ${destination}` : "Latest traces", [!destination && of], list),
    ],
    async load(signal) {
      /** @type {Spans} */
      const reply = await get("traces", { of: of.value, destination, limit: MOST_LISTED }, signal);
      if (list.querySelector("tbody:hover, tbody :focus-visible") && list.dataset.of === of.value) return;
      list.dataset.of = of.value;
      redraw(list, incomplete(reply), reply.spans.length > 0
        ? table(of.value === "work" ? workColumns : messageColumns, reply.spans)
        : empty("No traces yet", "Send a message, and its trace appears here. Under heavy traffic only a sample is traced."));
    },
  };
}

/** @type {OpenView} */
export function traceView(parameters) {
  const id = parameters.get("id") ?? "";
  const stories = h("div", { class: "stack" });
  return {
    title: `Trace ${id}`,
    content: [heading("Trace", "Every step, from all instances. Open a step for its details.", finder(id)), stories],
    async load(signal) {
      /** @type {Spans} */
      const reply = await get(`traces/${encodeURIComponent(id)}`, {}, signal).catch((error) => {
        if (error instanceof Refusal && error.status === 404) return { spans: [] };
        throw error;
      });
      const traces = [...Map.groupBy(reply.spans, (span) => span.traceId).values()];
      redraw(stories, incomplete(reply), traces.slice(-MOST_DRAWN).map(waterfall),
        traces.length > MOST_DRAWN && notice("plain", `${count(traces.length)} traces have this id.`, `These are the latest ${MOST_DRAWN}.`),
        traces.length === 0 && h("div", { class: "card" },
          empty("No trace with this id", "Instances keep only their latest spans, and under heavy traffic only a sample of messages is traced.")));
    },
  };
}
