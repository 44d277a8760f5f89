// Opens the view that the address names, and keeps it up to date.

import { get, Refusal } from "./lib/api.js";
import { h, part, redraw } from "./lib/dom.js";
import { notice } from "./lib/widgets.js";
import { destinationView } from "./views/destination.js";
import { destinationsView } from "./views/destinations.js";
import { instancesView } from "./views/instances.js";
import { routesView } from "./views/routes.js";
import { storeView } from "./views/store.js";
import { subscriptionsView, subscriptionView } from "./views/subscriptions.js";
import { recordTotals } from "./views/totals.js";
import { tracesView, traceView } from "./views/traces.js";

/** @import { OpenView, Overview, View } from "./lib/types.js" */

const REFRESH_MILLISECONDS = 2000;
const PATIENCE_MILLISECONDS = 15_000;

/** @type {Map<string, OpenView>} */
const views = new Map(Object.entries({
  destinations: destinationsView,
  destination: destinationView,
  routes: routesView,
  traces: tracesView,
  trace: traceView,
  subscriptions: subscriptionsView,
  subscription: subscriptionView,
  instances: instancesView,
  store: storeView,
}));

const main = part("main");
const notices = h("div", { class: "stack" });
/** @type {View} */
let view;
let loading = new AbortController();
let timer = 0;

function open() {
  const [, asked = "", query] = /^#\/(\w*)\??(.*)/.exec(location.hash) ?? [];
  const name = views.has(asked) ? asked : "destinations";
  view = /** @type {OpenView} */ (views.get(name))(new URLSearchParams(query), refresh);
  document.title = `${view.title} · WeirMQ`;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href")?.startsWith(`#/${name}`) ? "page" : null;
  }
  document.querySelector("dialog")?.close();
  main.replaceChildren(notices, ...view.content.filter((node) => node !== false));
  refresh();
}

/** Loads the view now. A load that is under way is dropped, so that an old answer never covers a newer one. */
async function refresh() {
  clearTimeout(timer);
  loading.abort();
  const superseded = (loading = new AbortController()).signal;
  const signal = AbortSignal.any([superseded, AbortSignal.timeout(PATIENCE_MILLISECONDS)]);
  try {
    /** @type {Overview} */
    const overview = await get("overview", {}, signal);
    recordTotals(overview);
    await view.load(signal, overview);
    showState("good", `Live · ${overview.brokerName}`,
      overview.storeTrouble && notice("bad", "The store is in trouble.", overview.storeTrouble),
      overview.warning && notice("warn", "Some figures are missing.", overview.warning));
  } catch (error) {
    if (superseded.aborted) return;
    showState("bad", "Not live", notice("bad", "This page is not up to date.", error instanceof Error ? error.message : String(error)));
    if (error instanceof Refusal && error.status === 401) return; // each try would ask for the password again
  }
  if (!superseded.aborted && !document.hidden) timer = window.setTimeout(refresh, REFRESH_MILLISECONDS);
}

/**
 * @param {"good" | "bad"} tone
 * @param {string} text
 * @param {...import("./lib/dom.js").Child} trouble
 */
function showState(tone, text, ...trouble) {
  part("#pulse").className = `pulse tone-${tone}`;
  redraw(part("#pulse"), text);
  redraw(notices, trouble);
}

addEventListener("hashchange", () => {
  open();
  scrollTo(0, 0);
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
