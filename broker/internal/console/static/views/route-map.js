// Draws routes as trees that grow to the right. A destination that is reached twice is drawn twice, so that no lines cross.

import { h, svg } from "../lib/dom.js";
import { count, perSecond, shorten } from "../lib/format.js";
import { address, split } from "../lib/links.js";

/** @import { Route } from "../lib/types.js" */

/** @typedef {{destination: string, column: number, y: number, branches: {route: Route, to: Stop}[]}} Stop */

const BOX_HEIGHT = 44;
const NARROWEST_BOX = 230;
const WIDEST_BOX = 340;
const GAP = 1.3; // between columns, in box widths: a bend, then a straight line with labels
const LETTER = 7.3;
const ROW = 58;
const MARGIN = 20;

/**
 * @param {Route[]} routes
 * @param {number} room in pixels, beyond which the map scrolls
 * @param {(route: Route) => number | undefined} rateOf
 */
export function routeMap(routes, room, rateOf) {
  const stops = layOut(routes);
  const boxesAcross = 1 + (1 + GAP) * Math.max(...stops.map((stop) => stop.column));
  const boxWidth = Math.max(NARROWEST_BOX, Math.min(WIDEST_BOX, Math.floor((room - 2 * MARGIN) / boxesAcross)));
  const width = boxesAcross * boxWidth + 2 * MARGIN;
  const height = Math.max(...stops.map((stop) => stop.y)) + BOX_HEIGHT / 2 + MARGIN;
  return h("div", { class: "scroll" }, svg("svg", { class: "map", width, height, role: "group", "aria-label": "Routes" },
    stops.flatMap((stop) => [...stop.branches.map(({ route, to }) => line(route, stop, to, boxWidth, rateOf(route))), box(stop, boxWidth)])));
}

/**
 * @param {Stop} stop
 * @param {number} boxWidth
 */
function leftEdge(stop, boxWidth) {
  return MARGIN + stop.column * (1 + GAP) * boxWidth;
}

/** @param {Route[]} routes */
function layOut(routes) {
  const undrawn = Map.groupBy(routes, (route) => route.from);
  /** @type {Stop[]} */
  const stops = [];
  let nextY = MARGIN + BOX_HEIGHT / 2;

  /**
   * @param {string} destination
   * @param {number} column
   */
  function place(destination, column) {
    const onward = undrawn.get(destination) ?? [];
    undrawn.delete(destination);
    /** @type {Stop} */
    const stop = { destination, column, y: nextY, branches: [] };
    stops.push(stop);
    stop.branches = onward.map((route) => ({ route, to: place(route.to, column + 1) }));
    if (onward.length === 0) nextY += ROW;
    else stop.y = (stop.branches[0].to.y + stop.branches[onward.length - 1].to.y) / 2;
    return stop;
  }

  // Sources come first. What is left after them is part of a circle.
  const reached = new Set(routes.map((route) => route.to));
  for (const from of [...undrawn.keys()].sort((a, b) => Number(reached.has(a)) - Number(reached.has(b)))) {
    if (!undrawn.has(from)) continue;
    place(from, 0);
    nextY += MARGIN;
  }
  return stops;
}

/**
 * @param {Route} route
 * @param {Stop} from
 * @param {Stop} to
 * @param {number} boxWidth
 * @param {number} [rate]
 */
function line({ selector, passed, refused }, from, to, boxWidth, rate = 0) {
  const left = leftEdge(from, boxWidth) + boxWidth;
  const right = leftEdge(to, boxWidth);
  const straight = right - boxWidth;
  const middle = (left + straight) / 2;
  const traffic = [rate > 0 && perSecond(rate), passed > 0 && `${count(passed)} passed`, refused > 0 && `${count(refused)} refused`];
  return svg("g", { class: `route ${rate > 0 ? "tone-in" : "tone-idle"}` },
    svg("path", {
      d: `M${left},${from.y} C${middle},${from.y} ${middle},${to.y} ${straight},${to.y} H${right - 9}`,
      "stroke-width": Math.min(9, 1.5 + 2 * Math.log10(1 + rate)).toFixed(1),
      "stroke-dasharray": passed === 0 && "4 4",
    }),
    svg("polygon", { points: `${right - 10},${to.y - 6} ${right - 1},${to.y} ${right - 10},${to.y + 6}` }),
    selector && svg("text", { class: "selector", x: straight, y: to.y - 9 }, svg("title", {}, selector), shorten(selector, Math.floor(boxWidth / LETTER) - 2)),
    svg("text", { class: "detail", x: straight, y: to.y + 18 }, traffic.filter(Boolean).join(" · ")));
}

/**
 * @param {Stop} stop
 * @param {number} width
 */
function box(stop, width) {
  const { destination, y, branches } = stop;
  const x = leftEdge(stop, width);
  const { kind, name, isQueue } = split(destination);
  const isPattern = /[*>]/.test(name);
  const rules = new Set(branches.map(({ route }) => route.rule.replace("-", " ")));
  return svg("a", { class: `stop ${isQueue ? "tone-in" : "tone-out"}`, href: !isPattern && address("destination", { name: destination }) },
    svg("title", {}, destination),
    svg("rect", { x, y: y - BOX_HEIGHT / 2, width, height: BOX_HEIGHT, rx: 8, "stroke-dasharray": isPattern && "4 3" }),
    svg("text", { x: x + 12, y: y - 3 }, shorten(name, Math.floor(width / LETTER) - 1)),
    svg("text", { class: "detail", x: x + 12, y: y + 13 }, [isPattern ? `any such ${kind}` : kind, ...rules].join(" · ")));
}
