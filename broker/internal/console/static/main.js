// Opens the view that the address names, and keeps it up to date.

import { get, refusedWith } from "./lib/api.js";
import { part } from "./lib/dom.js";
import { Place } from "./lib/place.js";
import { identify } from "./lib/rights.js";
import { notice, textOf } from "./lib/widgets.js";
import { bridgesView } from "./views/bridges.js";
import { connectionsView } from "./views/connections.js";
import { destinationView } from "./views/destination.js";
import { destinationsView } from "./views/destinations.js";
import { historyView } from "./views/history.js";
import { instancesView } from "./views/instances.js";
import { routesView } from "./views/routes.js";
import { scheduleView } from "./views/schedule.js";
import { notices, showLive, showNotLive } from "./views/status.js";
import { storeView } from "./views/store.js";
import { subscriptionsView, subscriptionView } from "./views/subscriptions.js";
import { recordTotals } from "./views/totals.js";
import { tracesView, traceView } from "./views/traces.js";

/** @import { Caller, OpenView, Overview, View } from "./lib/types.js" */

const REFRESH_MILLISECONDS = 2000;
const OVERDUE_MILLISECONDS = 5000;
const PATIENCE_MILLISECONDS = 30_000;

/** @type {Map<string, OpenView>} */
const views = new Map(Object.entries({
  destinations: destinationsView,
  destination: destinationView,
  subscriptions: subscriptionsView,
  subscription: subscriptionView,
  schedule: scheduleView,
  connections: connectionsView,
  routes: routesView,
  bridges: bridgesView,
  traces: tracesView,
  trace: traceView,
  history: historyView,
  instances: instancesView,
  store: storeView,
}));

const main = part("main");
/** @type {View} */
let view;
let loading = new AbortController();
let timer = 0;

async function open() {
  const [, asked = "", query = ""] = /^#\/(\w*)\??(.*)/.exec(location.hash) ?? [];
  const name = views.has(asked) ? asked : "destinations";
  const { hash } = location;
  const scrolled = history.state?.scrolled;
  view = /** @type {OpenView} */ (views.get(name))(new Place(name, query, refresh));
  document.title = `${view.title} · WeirMQ`;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href")?.startsWith(`#/${name}`) ? "page" : null;
  }
  document.querySelector("dialog")?.close();
  main.replaceChildren(notices, ...view.content);
  main.ariaBusy = "true";
  scrollTo(0, 0);
  await refresh();
  if (scrolled && location.hash === hash) scrollTo(0, scrolled);
}

/** Loads the view now. A load that is under way is dropped, so that an old answer never covers a newer one. */
async function refresh() {
  clearTimeout(timer);
  loading.abort();
  const superseded = (loading = new AbortController()).signal;
  const signal = AbortSignal.any([superseded, AbortSignal.timeout(PATIENCE_MILLISECONDS)]);
  timer = window.setTimeout(showNotLive, OVERDUE_MILLISECONDS);
  let again = true;
  try {
    /** @type {[Overview, Caller]} */
    const [overview, me] = await Promise.all([get("overview", {}, signal), identify(signal)]);
    recordTotals(overview);
    const refusal = await view.load(signal, overview, me).catch(explainRefusal);
    superseded.throwIfAborted();
    showLive(overview, me, refusal || undefined);
  } catch (error) {
    if (superseded.aborted) return;
    showNotLive(notice("bad", "This page is not up to date.", textOf(error)));
    again = !refusedWith(error, 401); // each try would ask for the password
  }
  main.ariaBusy = null;
  clearTimeout(timer);
  if (again && !document.hidden) timer = window.setTimeout(refresh, REFRESH_MILLISECONDS);
}

/**
 * A broker that refuses what the address asks for is not out of reach.
 * @param {unknown} error
 */
function explainRefusal(error) {
  if (refusedWith(error, 400, 403, 404)) return notice("warn", "That cannot be shown.", textOf(error));
  throw error;
}

history.scrollRestoration = "manual"; // the browser would do it before the view has its content
addEventListener("scrollend", () => main.ariaBusy || history.replaceState({ scrolled: scrollY }, ""));
addEventListener("hashchange", () => {
  open();
  main.focus({ preventScroll: true });
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key === "/" && search instanceof HTMLInputElement && !document.activeElement?.closest("input, textarea, select, dialog")) {
    event.preventDefault();
    search.focus();
  }
});
open();
