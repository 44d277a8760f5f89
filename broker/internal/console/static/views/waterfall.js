// One trace as a waterfall: a line for each span, on one time axis.

import { h, svg } from "../lib/dom.js";
import { count, counted, duration, time } from "../lib/format.js";
import { traceLink } from "../lib/links.js";
import { badge, facts } from "../lib/widgets.js";
import { describe, seconds } from "./span.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Span } from "../lib/types.js" */

const MOST_SPANS = 500;

/** @param {Span[]} spans of one trace, by start */
export function waterfall(spans) {
  const { traceId, start } = spans[0];
  const total = spans.reduce((longest, span) => Math.max(longest, seconds(start, span.end)), 1e-6);
  const instances = new Set(spans.map((span) => span.instance));
  return h("div", { class: "card waterfall", "data-key": traceId },
    h("header", {},
      h("h2", {}, describe(spans[0]).subject),
      h("span", { class: "muted" }, `${time(start)} · ${duration(total)} · ${counted(spans.length, "step")} on ${counted(instances.size, "instance")}`),
      traceLink(traceId, h("code", {}, traceId))),
    h("div", { class: "axis" }, h("span", {}, "Step"), h("span", {}, "Instance"), h("span", {}, "At"),
      h("div", {}, h("span", {}, "0"), h("span", {}, duration(total / 2)), h("span", {}, duration(total))), h("span", {}, "Took")),
    inTreeOrder(spans).slice(0, MOST_SPANS).map(({ span, nested }) => row(span, nested, seconds(start, span.start), total)),
    spans.length > MOST_SPANS && h("p", { class: "footnote" }, `The first ${count(MOST_SPANS)} steps. The command weirmq trace prints all.`));
}

/**
 * Puts each span's descendants after it. One whose parent is not here, such as a producer's, is a root.
 * @param {Span[]} spans
 */
function inTreeOrder(spans) {
  const known = new Set(spans.map((span) => span.spanId));
  const children = Map.groupBy(spans, ({ parentSpanId = "" }) => (known.has(parentSpanId) ? parentSpanId : ""));
  /** @type {(parent: string) => {span: Span, nested: boolean}[]} */
  const under = (parent) => (children.get(parent) ?? []).flatMap((span) => [{ span, nested: parent !== "" }, ...under(span.spanId)]);
  return under("");
}

/**
 * @param {Span} span
 * @param {boolean} nested
 * @param {number} at seconds into the trace
 * @param {number} total
 */
function row(span, nested, at, total) {
  const { step, subject, remark, tone } = describe(span);
  const took = seconds(span.start, span.end);
  /** @param {number} part */
  const percent = (part) => `${(100 * part / total).toFixed(2)}%`;
  return h("details", { class: `span tone-${tone}`, "data-key": span.spanId },
    h("summary", {},
      h("span", { class: nested ? "step nested" : "step" },
        step && badge(step, tone), h("span", {}, h("span", { class: "name" }, subject), " ", h("span", { class: "muted" }, remark))),
      h("code", { class: "muted" }, span.instance),
      h("span", { class: "muted" }, duration(at)),
      svg("svg", { "aria-hidden": "true" },
        svg("line", { x1: percent(at), x2: percent(at + took), y1: "50%", y2: "50%" })),
      h("span", {}, took > 0 && duration(took))),
    facts(details(span)));
}

/**
 * @param {Span} span
 * @returns {[string, Child][]}
 */
function details(span) {
  /** @type {[string, Child][]} */
  const links = (span.links ?? []).map(({ traceId }) => ["linked trace", traceLink(traceId, traceId)]);
  /** @type {[string, Child][]} */
  const attributes = Object.entries(span.attributes).map(([key, value]) => [key, String(value)]);
  return [["error", span.error], ["instance", span.instance], ["start", span.start], ...links, ...attributes];
}
