// Trying out where a message would go. Nothing is sent.

import { consult, Refusal, refusedWith } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { covers, destinationLink, split } from "../lib/links.js";
import { table } from "../lib/table.js";
import { badge, card, facts, field, notice, textBox, textOf } from "../lib/widgets.js";
import { parseHeaders, propertiesBox, wouldKeep } from "./compose.js";
import { grow, routeKey, routeMap } from "./route-map.js";

/** @import { Explanation, Hop, Route, Target } from "../lib/types.js" */

const MOST_DRAWN = 400;

/** @type {import("../lib/table.js").Column<Target>[]} */
const targetColumns = [
  { title: "Ends at", kind: "wide", cell: (t) => [...destinationLink(t.destination), !t.exists && badge("would be created", "plain")] },
  {
    title: "Who would take it",
    kind: "wide",
    cell: (t) => (t.takers.length === 0 ? (split(t.destination).isQueue ? "It would wait: there is no consumer." : "Nobody.") : t.takers.map((taker) =>
      h("div", {}, taker.takes ? badge("takes it", "good") : badge("does not", "plain"), ` ${taker.name} `, taker.selector && h("code", {}, taker.selector), taker.reason && ` (${taker.reason})`))),
  },
  { title: "Policy", kind: "wide", cell: (t) => h("details", {}, h("summary", {}, t.policy.entry), facts(Object.entries(t.policy))) },
];

/** @param {import("../lib/place.js").Place} place */
export function routeTrial(place) {
  const to = place.bind("to", textBox({ placeholder: "orders, or topic://news" }));
  const headers = place.bind("headers", propertiesBox());
  const outcome = h("div", { class: "trial" });
  return {
    element: card("Try a message", [], h("div", { class: "filters" }, field("Destination", to), field("Headers and properties, one a line", headers)), outcome),
    /**
     * @param {AbortSignal} signal
     * @param {Route[]} routes
     * @param {Set<string>} hiddenFrom
     */
    async load(signal, routes, hiddenFrom) {
      try {
        const destination = place.get("to");
        redraw(outcome, destination && draw(await consult("POST", "explain", {}, signal, { destination, ...parseHeaders(place.get("headers")) }), routes, hiddenFrom));
      } catch (error) {
        if (error instanceof Refusal && !refusedWith(error, 400, 403, 404)) throw error;
        redraw(outcome, notice("warn", "That cannot be tried.", textOf(error)));
      }
    },
  };
}

/**
 * @param {Explanation} explanation
 * @param {Route[]} routes for what lies beyond the ways that it does not take
 * @param {Set<string>} hiddenFrom
 */
function draw(explanation, routes, hiddenFrom) {
  const { destination, hops, targets, notes, due } = explanation;
  const decided = [...hops, ...wildcardHops(explanation)];
  const visited = new Set([destination, ...decided.filter((hop) => !hop.refusal).map((hop) => hop.to)]);
  const listed = new Map(routes.map((route) => [routeKey(route), route]));
  const edges = new Map([...routes.filter((route) => !visited.has(route.from)), ...decided].map((route) => [routeKey(route), { ...listed.get(routeKey(route)), ...route }]));
  const trial = {
    taken: (/** @type {Route} */ route) => !route.refusal,
    keeps: (/** @type {string} */ name) => targets.some((target) => target.destination === name && wouldKeep(target)),
  };
  return [
    routeMap(grow([destination], [...edges.values()], MOST_DRAWN), { rateOf: () => 0, hiddenFrom, trial }),
    due && notice("plain", "It would first wait in the schedule", `until ${time(due)}.`),
    ...notes.map((note) => notice("plain", "Note.", note)),
    targets.length > 0 && table(targetColumns, targets, (target) => target.destination),
  ];
}

/**
 * An explanation has no hop from a pattern or a list to the destinations that it stands for.
 * @param {Explanation} explanation
 * @returns {Hop[]}
 */
function wildcardHops({ destination, hops, targets }) {
  const reached = [...new Set([...hops.map((hop) => hop.from), ...targets.map((target) => target.destination)])];
  return [destination, ...hops.filter((hop) => !hop.refusal).map((hop) => hop.to)].filter((name) => split(name).isMany)
    .flatMap((from) => reached.filter((to) => to !== from && covers(from, to)).map((to) => ({ from, to, rule: "wildcard" })));
}
