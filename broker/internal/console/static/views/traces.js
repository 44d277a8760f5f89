// Recent traces, and the story of one message.

import { get, refusedWith } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { bytes, count, duration, time } from "../lib/format.js";
import { address, destinationLink, traceLink } from "../lib/links.js";
import { Pace } from "../lib/pace.js";
import { none } from "../lib/rights.js";
import { table } from "../lib/table.js";
import { badge, card, choice, empty, figure, form, heading, notice, searchBox, sentence, textOf } from "../lib/widgets.js";
import { life } from "./life.js";
import { attribute, describe, destinationOf, seconds } from "./span.js";
import { waterfall } from "./waterfall.js";

/** @import { Column } from "../lib/table.js" */
/** @import { OpenView, Span, Spans, Trace } from "../lib/types.js" */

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
const arrivalColumns = [
  traceColumn,
  { title: "Time", cell: (span) => time(span.start) },
  {
    title: "How it came",
    kind: "wide",
    cell: (span) => {
      const { step, subject, remark, tone } = describe(span);
      return [badge(step, tone), " ", h("span", { class: "name" }, subject), " ", h("span", { class: "muted" }, remark)];
    },
  },
  { title: "Correlation id", kind: "wide", cell: (span) => h("code", {}, attribute(span, "messaging.message.conversation_id")) },
  { title: "Instance", kind: "wide", cell: (span) => h("code", {}, span.instance) },
];

/** @type {Column<Span>[]} */
const workColumns = [
  traceColumn,
  { title: "Time", cell: (span) => time(span.start) },
  { title: "Work", kind: "wide", cell: (span) => [h("span", { class: "name" }, span.name), span.error && badge("failed", "bad")] },
  { title: "Instance", kind: "wide", cell: (span) => h("code", {}, span.instance) },
  { title: "Took", kind: "number", cell: (span) => duration(seconds(span.start, span.end)) },
];

/** @param {string} id */
function finder(id) {
  const search = searchBox("Trace, message or correlation id", id);
  search.required = true;
  return form("inline", () => location.assign(address("trace", { id: search.value.trim() })), search, h("button", { class: "solid" }, "Find"));
}

/** @param {Spans} reply */
function incomplete({ warning }) {
  return warning && notice("warn", "Some spans may be missing.", sentence(warning));
}

/** @type {OpenView} */
export function tracesView(place) {
  const destination = place.get("destination");
  const list = h("div");
  const of = place.bind("of", choice("Traces of", { "": "Messages", work: "The broker's own work" }));
  return {
    title: "Traces",
    content: [
      heading("Traces", "Where did my message go? The list holds still while you point at it.", finder("")),
      card(destination ? `Latest traces through ${destination}` : "Latest traces", [!destination && of], list),
    ],
    async load(signal) {
      /** @type {Spans} */
      const reply = await get("traces", { of: place.get("of"), destination, limit: MOST_LISTED }, signal);
      if (list.querySelector("tbody:hover, tbody :focus-visible") && list.dataset.of === of.value) return;
      list.dataset.of = of.value;
      redraw(list, incomplete(reply), reply.spans.length > 0
        ? table(of.value === "work" ? workColumns : destination ? arrivalColumns : messageColumns, reply.spans, (span) => span.spanId)
        : empty(none("recent traces"), "Instances keep only their latest spans, and under heavy traffic only a sample of messages is traced."));
    },
  };
}

/** @type {OpenView} */
export function traceView(place) {
  const id = place.get("id");
  const stories = h("div", { class: "stack" });
  const pace = new Pace(); // the history is in the bucket
  return {
    title: `Trace ${id}`,
    content: [heading("Trace", "What became of the message, and every recent step from all instances. Open a step for its details.", finder(id)), stories],
    async load(signal, overview) {
      if (!id || !pace.due) return;
      try {
        redraw(stories, story(await pace.time(() => get("traces", { id }, signal))), h("p", { class: "muted" }, `As of ${time(overview.time)}.`));
      } catch (error) {
        if (!refusedWith(error, 404)) throw error;
        redraw(stories, h("div", { class: "card" }, empty("No trace with this id", textOf(error))));
      }
    },
  };
}

/** @param {Trace} reply */
function story(reply) {
  const lives = [...Map.groupBy(reply.events ?? [], (event) => event.messageId).values()];
  const traces = [...Map.groupBy(reply.spans, (span) => span.traceId).values()];
  const most = Math.max(lives.length, traces.length);
  return [
    incomplete(reply),
    ...(reply.incomplete ?? []).map((why) => notice("plain", "This may not be all.", sentence(why))),
    most > MOST_DRAWN && notice("plain", `${count(most)} messages have this id.`, `These are the latest ${MOST_DRAWN}.`),
    ...lives.slice(-MOST_DRAWN).map((events) => life(events, reply.now ?? [])),
    ...traces.slice(-MOST_DRAWN).map(waterfall),
  ];
}
