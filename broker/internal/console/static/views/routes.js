// The routes between destinations, with their traffic.

import { get } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { History } from "../lib/history.js";
import { card, empty, heading, searchBox } from "../lib/widgets.js";
import { routeMap } from "./route-map.js";

/** @import { OpenView, Page, Route } from "../lib/types.js" */

const MOST_FETCHED = 1000;
const MOST_DRAWN = 150;

const readings = new History();

/** @param {Route} route */
const key = (route) => JSON.stringify([route.from, route.to, route.selector]);

/** @type {OpenView} */
export function routesView(_parameters, refresh) {
  const picture = h("div");
  const search = searchBox("Filter by name or selector", null);
  search.oninput = refresh;
  return {
    title: "Routes",
    content: [
      heading("Routes", "Where composite destinations, virtual topics and mirrors send messages. A thicker line carries more, and a dashed one has carried none."),
      card("Message flow", [search], picture),
    ],
    async load(signal) {
      /** @type {Page<Route>} */
      const { total, items } = await get("routes", { limit: MOST_FETCHED }, signal);
      readings.record(items.map((route) => [key(route), route.passed]));
      const wanted = search.value.trim().toLowerCase();
      const shown = items.filter((r) => [r.from, r.to, r.selector].some((text) => text?.toLowerCase().includes(wanted))).slice(0, MOST_DRAWN);
      if (total === 0) {
        redraw(picture, empty("No routes", "Messages go straight to the destination that they name. Routes are set under <virtualDestinations> in activemq.xml."));
        return;
      }
      redraw(picture,
        shown.length > 0
          ? routeMap(shown, picture.clientWidth, (route) => readings.rate(key(route)))
          : empty("Nothing matches", "No route has that text in a name or a selector."),
        shown.length < total && h("p", { class: "footnote" }, `${count(shown.length)} of ${count(total)} routes.`,
          total > items.length && ` The filter looks at the first ${count(items.length)}.`));
    },
  };
}
