// Draws routes as trees that grow to the right. A destination that is reached twice is drawn twice, so that no lines cross.

import { h, svg } from "../lib/dom.js";
import { count, rate, shorten } from "../lib/format.js";
import { address, split } from "../lib/links.js";

/** @import { Route } from "../lib/types.js" */

/** @typedef {{destination: string, x: number, y: number, branches: {route: Route, to: Stop}[]}} Stop */

const BOX_WIDTH = 250;
const BOX_HEIGHT = 44;
const GAP = 290; // between columns: a bend, then a straight line with labels
const BEND = 70;
const ROW = 58;
const MARGIN = 20;

/**
 * @param {Route[]} routes
 * @param {(route: Route) => number | undefined} rateOf
 */
export function routeMap(routes, rateOf) {
  const stops = layOut(routes);
  const width = Math.max(...stops.map((stop) => stop.x)) + BOX_WIDTH + MARGIN;
  const height = Math.max(...stops.map((stop) => stop.y)) + BOX_HEIGHT / 2 + MARGIN;
  return h("div", { class: "scroll" }, svg("svg", { class: "map", width, height, role: "group", "aria-label": "Routes" },
    stops.flatMap((stop) => [...stop.branches.map(({ route, to }) => line(route, stop, to, rateOf(route))), box(stop)])));
}

/** @param {Route[]} routes */
function layOut(routes) {
  const undrawn = Map.groupBy(routes, (route) => route.from);
  /** @type {Stop[]} */
  const stops = [];
  let nextY = MARGIN + BOX_HEIGHT / 2;

  /**
   * @param {string} destination
   * @param {number} x
   */
  function place(destination, x) {
    const onward = undrawn.get(destination) ?? [];
    undrawn.delete(destination);
    /** @type {Stop} */
    const stop = { destination, x, y: nextY, branches: [] };
    stops.push(stop);
    stop.branches = onward.map((route) => ({ route, to: place(route.to, x + BOX_WIDTH + GAP) }));
    if (onward.length === 0) nextY += ROW;
    else stop.y = (stop.branches[0].to.y + stop.branches[onward.length - 1].to.y) / 2;
    return stop;
  }

  // Sources come first. What is left after them is part of a circle.
  const reached = new Set(routes.map((route) => route.to));
  for (const from of [...undrawn.keys()].sort((a, b) => Number(reached.has(a)) - Number(reached.has(b)))) {
    if (!undrawn.has(from)) continue;
    place(from, MARGIN);
    nextY += MARGIN;
  }
  return stops;
}

/**
 * @param {Route} route
 * @param {Stop} from
 * @param {Stop} to
 * @param {number} [perSecond]
 */
function line({ selector, passed, refused }, from, to, perSecond) {
  const left = from.x + BOX_WIDTH;
  const straight = left + BEND;
  const middle = left + BEND / 2;
  const traffic = [perSecond && `${rate(perSecond)}/s`, passed > 0 && `${count(passed)} passed`, refused > 0 && `${count(refused)} refused`];
  return svg("g", { class: `route ${perSecond ? "tone-in" : "tone-idle"}` },
    svg("path", {
      d: `M${left},${from.y} C${middle},${from.y} ${middle},${to.y} ${straight},${to.y} H${to.x - 9}`,
      "stroke-width": Math.min(9, 1.5 + 2 * Math.log10(1 + (perSecond ?? 0))).toFixed(1),
      "stroke-dasharray": passed === 0 && "4 4",
    }),
    svg("polygon", { points: `${to.x - 10},${to.y - 6} ${to.x - 1},${to.y} ${to.x - 10},${to.y + 6}` }),
    selector && svg("text", { class: "selector", x: straight, y: to.y - 9 }, svg("title", {}, selector), shorten(selector, 29)),
    svg("text", { class: "detail", x: straight, y: to.y + 18 }, traffic.filter(Boolean).join(" · ")));
}

/** @param {Stop} stop */
function box({ destination, x, y, branches }) {
  const { kind, name, isQueue } = split(destination);
  const isPattern = /[*>]/.test(name);
  const rules = new Set(branches.map(({ route }) => route.rule.replace("-", " ")));
  return svg("a", { class: `stop ${isQueue ? "tone-in" : "tone-out"}`, href: !isPattern && address("destination", { name: destination }) },
    svg("title", {}, destination),
    svg("rect", { x, y: y - BOX_HEIGHT / 2, width: BOX_WIDTH, height: BOX_HEIGHT, rx: 8, "stroke-dasharray": isPattern && "4 3" }),
    svg("text", { x: x + 12, y: y - 3 }, shorten(name, 32)),
    svg("text", { class: "detail", x: x + 12, y: y + 13 }, [isPattern ? `any such ${kind}` : kind, ...rules].join(" · ")));
}
