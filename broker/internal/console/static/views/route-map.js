// Draws routes as trees. A destination that is reached twice is drawn twice with all that follows it, so that no lines cross.

import { h } from "../lib/dom.js";
import { count, perSecond } from "../lib/format.js";
import { address, breakable, split } from "../lib/links.js";
import { badge } from "../lib/widgets.js";

/** @import { Route } from "../lib/types.js" */

/**
 * @typedef {object} Stop
 * @property {string} destination
 * @property {{route: Route, to: Stop}[]} branches
 * @property {number} [more] branches that are not drawn
 * @property {"circle" | "cut"} [ends] why its branches are not drawn
 */

/**
 * @typedef {object} Colouring
 * @property {(route: Route) => number | undefined} rateOf
 * @property {Set<string>} hiddenFrom sources with routes that the user may not see
 * @property {{taken: (route: Route) => boolean, keeps: (destination: string) => boolean}} [trial]
 */

// Widths on a page of 1,440 pixels, as in pictures.css.
const ROOM = 1350;
const STOP = 160;
const LINE = 114;
const FILTERED_LINE = 194;

/** Of a stop's routes without a selector. One wildcard must not push the other trees off the page. */
const MOST_ALIKE = 20;

/** @param {Route} route */
export const routeKey = ({ from, to, selector }) => JSON.stringify([from, to, selector ?? ""]);

/**
 * Returns where the trees begin: at the sources that nothing leads to, and then at those that only a circle does.
 * @param {Route[]} routes
 * @param {string[]} more sources that have no visible route
 */
export function roots(routes, more) {
  const onward = Map.groupBy(routes, (route) => route.from);
  const targets = new Set(routes.map((route) => route.to));
  /** @type {Set<string>} */
  const reached = new Set();
  return [...new Set([...onward.keys(), ...more])].sort((a, b) => Number(targets.has(a)) - Number(targets.has(b))).filter((source) => {
    if (reached.has(source)) return false;
    const tree = new Set([source]);
    for (const destination of tree) {
      reached.add(destination);
      for (const { to } of onward.get(destination) ?? []) if (!reached.has(to)) tree.add(to);
    }
    return true;
  });
}

/**
 * @param {string[]} sources
 * @param {Route[]} routes
 * @param {number} most stops in all, since chains that part and meet again multiply
 */
export function grow(sources, routes, most) {
  const onward = Map.groupBy(routes, (route) => route.from);
  /** @type {(destination: string, path: string[]) => Stop} */
  const place = (destination, path) => {
    const next = onward.get(destination) ?? [];
    if (path.includes(destination)) return { destination, branches: [], ends: "circle" };
    if (next.length > 0 && most <= 0) return { destination, branches: [], ends: "cut" };
    let alike = 0;
    const drawn = next.filter((route) => route.selector || alike++ < MOST_ALIKE);
    most -= drawn.length;
    return { destination, more: next.length - drawn.length, branches: drawn.map((route) => ({ route, to: place(route.to, [...path, destination]) })) };
  };
  return sources.map((source) => place(source, []));
}

/**
 * @param {Stop[]} trees
 * @param {Colouring} colouring
 */
export function routeMap(trees, colouring) {
  return h("div", { class: "scroll", tabindex: 0 },
    h("ul", { class: "map" }, trees.map((tree) =>
      h("li", { class: width(tree) <= ROOM ? "tree across" : "tree", "data-key": tree.destination }, branch(tree, colouring, Boolean(colouring.trial))))));
}

/** @param {Stop} stop */
const isFiltered = (stop) => stop.branches.some(({ route }) => route.selector);

/**
 * @param {Stop} stop
 * @returns {number}
 */
function width(stop) {
  const line = isFiltered(stop) ? FILTERED_LINE : LINE;
  return STOP + Math.max(0, ...stop.branches.map(({ to }) => line + width(to)));
}

/**
 * @param {Stop} stop
 * @param {Colouring} colouring
 * @param {boolean} lit the message that is being tried comes here
 * @returns {HTMLElement}
 */
function branch(stop, colouring, lit) {
  const lines = stop.branches.map(({ route, to }) => {
    const taken = lit && Boolean(colouring.trial?.taken(route));
    const rate = colouring.rateOf(route) ?? 0;
    const busy = colouring.trial ? taken : rate > 0;
    return h("li", { class: `route${busy ? " busy" : route.passed || route.rule === "wildcard" ? "" : " unused"}`, "data-key": routeKey(route) },
      h("div", { class: "label" },
        h("div", {}, route.selector ? h("code", {}, route.selector) : h("span", { class: "muted" }, route.rule === "wildcard" ? "matches" : route.rule.replace("-", " "))),
        h("div", { class: "muted" }, !lit ? traffic(route, rate) : taken ? badge("taken", "in") : [badge("passed over", "warn"), " ", route.refusal])),
      branch(to, colouring, taken));
  });
  if (stop.more) lines.push(omission(colouring.trial ? "More destinations" : `${count(stop.more)} more; filter to see them`));
  if (colouring.hiddenFrom.has(stop.destination)) lines.push(omission("Destinations that you may not read"));
  return h("div", { class: "branch" }, box(stop, colouring, lit), lines.length > 0 && h("ul", { class: isFiltered(stop) ? "onward filtered" : "onward" }, lines));
}

/** @param {string} text stands for branches that are not drawn */
function omission(text) {
  return h("li", { class: "route unused" }, h("div", { class: "label" }, h("div"), h("div")), h("div", { class: "branch" }, h("div", { class: "stop tone-plain muted" }, text)));
}

/**
 * @param {Route} route
 * @param {number} rate
 */
function traffic({ passed = 0, refused = 0 }, rate) {
  return [rate > 0 && perSecond(rate), passed > 0 && `${count(passed)}\u00a0passed`, refused > 0 && `${count(refused)}\u00a0refused`].filter(Boolean).join(" · ");
}

/**
 * @param {Stop} stop
 * @param {Colouring} colouring
 * @param {boolean} lit
 */
function box({ destination, branches, ends }, { trial }, lit) {
  const { kind, name, isQueue, isMany } = split(destination);
  const first = branches.find(({ route }) => route.rule !== "wildcard" && route.passed !== undefined)?.route; // only a listed route knows what its source keeps
  const copy = first && (first.forwardOnly ? "keeps no copy" : first.keepsUnmatched ? "keeps what no route takes" : "keeps a copy");
  const detail = [
    isMany ? `any such ${kind}` : kind,
    !lit && (isQueue ? copy : copy?.replace("keeps a copy", "subscribers too")),
    ends && (ends === "circle" ? "reached before, and not again" : "leads on; filter to see where"),
  ];
  return h("div", { class: `stop ${isQueue ? "tone-in" : "tone-out"}${isMany ? " pattern" : ""}${lit ? " lit" : ""}` },
    h(isMany ? "span" : "a", { class: "name", href: !isMany && address("destination", { name: destination }) }, breakable(name)),
    h("small", {}, detail.filter(Boolean).join(" · "), " ", lit && trial?.keeps(destination) && badge("gets a copy", "good")));
}
