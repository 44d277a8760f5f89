// The routes between destinations, with their traffic.

import { get } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { count, counted } from "../lib/format.js";
import { Pace } from "../lib/pace.js";
import { Readings } from "../lib/readings.js";
import { card, empty, heading, notice, searchBox } from "../lib/widgets.js";
import { grow, roots, routeKey, routeMap } from "./route-map.js";
import { routeTrial } from "./route-trial.js";

/** @import { OpenView, Route, Routes } from "../lib/types.js" */

const PAGE = 1000;
const MOST_FETCHED = 10_000;
const MOST_DRAWN = 400;

const readings = new Readings();

/** @type {OpenView} */
export function routesView(place) {
  const picture = h("div");
  const trial = routeTrial(place);
  const pace = new Pace();
  /** @type {Routes | undefined} */
  let routes;
  return {
    title: "Routes",
    content: [
      heading("Routes", "Where composite destinations, virtual topics and mirrors send messages. A coloured line is busy, and a dashed one has carried nothing."),
      trial.element,
      card("Message flow", [place.bind("search", searchBox("Filter by name or selector"))], picture),
    ],
    async load(signal) {
      if (!routes || pace.due) {
        routes = await pace.time(() => fetchRoutes(signal));
        readings.record(routes.items.map((route) => [routeKey(route), route.passed ?? 0]));
      }
      const { total, items, hidden = 0, hiddenFrom = [] } = routes;
      const wanted = place.get("search").toLowerCase();
      const shown = wanted ? onPathsWith(wanted, items) : items;
      const trees = grow(roots(shown, hiddenFrom.filter((name) => name.toLowerCase().includes(wanted))), shown, MOST_DRAWN);
      redraw(picture,
        hidden > 0 && notice("plain", `${counted(hidden, "route is", "routes are")} not shown.`, "You may not read where they begin or end."),
        trees.length > 0
          ? routeMap(trees, { rateOf: (route) => readings.rate(routeKey(route)), hiddenFrom: new Set(hiddenFrom) })
          : total > 0 ? empty("Nothing matches", "No route has that text in a name or a selector.")
            : hidden === 0 && empty("No routes", "Messages go straight to the destination that they name. Routes are set under <virtualDestinations> in activemq.xml."),
        total > items.length && h("p", { class: "footnote" }, `The first ${count(items.length)} of ${count(total)} routes. Try a message to see the way of any.`));
      await trial.load(signal, items, new Set(hiddenFrom));
    },
  };
}

/** @param {AbortSignal} signal */
async function fetchRoutes(signal) {
  /** @type {Routes} */
  const routes = await get("routes", { limit: PAGE }, signal);
  for (let offset = PAGE; offset < Math.min(routes.total, MOST_FETCHED); offset += PAGE) {
    routes.items.push(.../** @type {Routes} */ (await get("routes", { offset, limit: PAGE }, signal)).items);
  }
  return routes;
}

/**
 * Keeps the routes that have a text, with all that leads to them and on from them.
 * @param {string} text
 * @param {Route[]} routes
 */
function onPathsWith(text, routes) {
  const matching = routes.filter((route) => [route.from, route.to, route.selector].some((part) => part?.toLowerCase().includes(text)));
  /**
   * @param {"from" | "to"} near
   * @param {"from" | "to"} far
   */
  function spread(near, far) {
    const adjoining = Map.groupBy(routes, (route) => route[near]);
    const found = new Set(matching);
    for (const route of found) adjoining.get(route[far])?.forEach((next) => found.add(next));
    return found;
  }
  const [after, before] = [spread("from", "to"), spread("to", "from")];
  return routes.filter((route) => after.has(route) || before.has(route));
}
