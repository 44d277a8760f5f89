// What a span says, in words.

/** @import { Span } from "../lib/types.js" */
/** @import { Tone } from "../lib/widgets.js" */

/** @type {Record<string, Tone | undefined>} */
const tones = {
  accept: "in", route: "in", commit: "in",
  deliver: "out", settle: "good",
  hold: "warn", schedule: "warn", redeliver: "warn",
  drop: "bad", expire: "bad", evict: "bad", "dead-letter": "bad",
};

/**
 * @param {Span} span
 * @param {string} key
 */
export function attribute(span, key) {
  return String(span.attributes[key] ?? "");
}

/** @param {Span} span */
export function destinationOf(span) {
  return `${attribute(span, "weirmq.destination.kind")}://${attribute(span, "messaging.destination.name")}`;
}

/**
 * Returns the time between two RFC 3339 times, of which Date alone would keep only milliseconds.
 * @param {string} from
 * @param {string} to
 */
export function seconds(from, to) {
  /** @param {string} time */
  const fraction = (time) => Number(/\.\d+/.exec(time)?.[0] ?? 0);
  /** @param {string} time */
  const whole = (time) => Math.floor(Date.parse(time) / 1000);
  return whole(to) - whole(from) + fraction(to) - fraction(from);
}

/**
 * @param {Span} span
 * @returns {{step: string, subject: string, remark: string, tone: Tone}}
 */
export function describe(span) {
  /**
   * @param {string} key
   * @param {string} [prefix]
   */
  const said = (key, prefix = "") => attribute(span, key) && prefix + attribute(span, key);
  const step = said("messaging.operation.name");
  const refused = span.attributes["weirmq.route.matched"] === false;
  const client = said("messaging.client.id") || said("weirmq.consumer.id");
  const remarks = [
    span.error,
    client && `${step === "deliver" ? "to" : step === "redeliver" ? "from" : "by"} ${client}`,
    said("weirmq.consumer.instance", "connected to "),
    said("network.protocol.name", "over "),
    said("weirmq.route.from", "from "),
    Number(said("weirmq.delivery.count")) > 1 && said("weirmq.delivery.count", "delivery "),
    said("weirmq.selector") || said("weirmq.route.rule"),
    said("weirmq.limit", "limit "),
    said("weirmq.target", "to "),
    said("weirmq.reason"),
    said("weirmq.due", "until "),
    said("weirmq.segment", "segment "),
    said("weirmq.standby", "by the standby "),
    said("weirmq.standby.fallback", "not by a standby: "),
    said("weirmq.store.key"),
  ];
  return {
    step: refused ? "not routed" : step,
    subject: step ? said("messaging.destination.name") : span.name,
    remark: remarks.filter(Boolean).join(" · "),
    tone: span.error ? "bad" : refused ? "plain" : step ? tones[step] ?? "plain" : "in",
  };
}
