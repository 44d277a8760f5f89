// One destination: its figures, why its messages wait, its consumers and its messages.

import { get, refusedWith } from "../lib/api.js";
import { sparkline } from "../lib/chart.js";
import { h, redraw } from "../lib/dom.js";
import { bytes, count, duration, perSecond } from "../lib/format.js";
import { breakable, split, viewLink } from "../lib/links.js";
import { learnRights, mayChange, mayRead } from "../lib/rights.js";
import { badge, button, card, DANGER, heading, notice, tile } from "../lib/widgets.js";
import { browser } from "./browse.js";
import { askToDeleteDestination, askToPause, askToResume } from "./changes.js";
import { consumerList } from "./consumers.js";
import { readings, recordDestinations, warnings } from "./destinations.js";
import { kickButton } from "./kick.js";
import { sendButton } from "./send.js";
import { subscriptionList } from "./subscriptions.js";
import { exportLink } from "./transfer.js";

/** @import { Destination, Diagnosis, OpenView, Page } from "../lib/types.js" */

/** @type {OpenView} */
export function destinationView(place) {
  const { kind, name, destination, isQueue } = split(place.get("name"));
  const state = h("span");
  const buttons = h("div", { class: "row" });
  const tiles = h("div", { class: "tiles" });
  const reasons = h("div", { class: "stack" });
  const consumers = consumerList(destination, place);
  const messages = isQueue ? browser({ name, path: "messages", query: { destination } }, place) : undefined;
  const subscriptions = isQueue ? undefined : subscriptionList(destination, place);
  const lists = h("div", { class: "stack" }, consumers.element, messages?.element, subscriptions?.element);
  const changed = messages?.reload ?? place.refresh;

  /** @param {Destination | undefined} figures */
  function actions(figures) {
    const lasting = figures && !kind.startsWith("temp");
    return [
      lasting && exportLink(destination),
      lasting && isQueue && mayChange(destination) && (figures.paused
        ? button("Resume…", () => askToResume(destination, changed), { "data-key": "pause" })
        : button("Pause…", () => askToPause(destination, changed), { "data-key": "pause" })),
      lasting && mayChange(destination) && button(`Delete the ${kind}…`, () => askToDeleteDestination(destination, changed), DANGER),
      sendButton(destination, changed),
    ];
  }

  return {
    title: name,
    content: [
      heading([...breakable(name), badge(kind, isQueue ? "in" : "out"), state], [
        viewLink("traces", { destination }, "Recent traces"), " · ", viewLink("history", { destination }, "Its history"), " · ",
        viewLink("schedule", { destination }, "Scheduled for it"), " · ", viewLink("routes", { to: destination }, "Where a message would go"),
      ], buttons),
      tiles, reasons, lists,
    ],
    async load(signal, overview) {
      /** @type {[Page<Destination>, void]} */
      const [{ items }] = await Promise.all([get("destinations", { destination }, signal), learnRights([destination], signal)]);
      const figures = items.find((d) => d.destination === destination);
      if (figures) recordDestinations([figures]);
      redraw(buttons, actions(figures));
      redraw(state, figures && warnings(figures));
      redraw(tiles, figures && figureTiles(figures));
      lists.hidden = !mayRead(destination);
      if (lists.hidden) {
        redraw(reasons, notice("plain", `You may not read this ${kind}.`, "So this page cannot say whether it exists, or what it holds."));
        return;
      }
      const [why] = await Promise.all([
        diagnose(destination, signal), consumers.load(signal), subscriptions?.load(signal),
        messages?.load(signal, [overview.epoch, figures?.waiting, figures?.inFlight, figures?.enqueued, figures?.dequeued], destination),
      ]);
      redraw(reasons, !figures && notice("plain", `There is no such ${kind} now.`, "It appears when a client uses it."), diagnosis(why, place.refresh));
    },
  };
}

/** @param {Destination} d */
function figureTiles(d) {
  const { destination, redelivered = 0, expired = 0, evicted = 0, deadLettered = 0 } = d;
  return [
    tile("Waiting", count(d.waiting), `${count(d.inFlight)} in flight${d.oldestAgeSeconds ? `; oldest of all: ${duration(d.oldestAgeSeconds)}` : ""}`,
      sparkline(["warn", readings.levels(`waiting ${destination}`)])),
    tile("Messages in", perSecond(readings.rate(`in ${destination}`)), `${count(d.enqueued)} in all`, sparkline(["in", readings.rates(`in ${destination}`)])),
    tile("Messages out", perSecond(readings.rate(`out ${destination}`)), `${count(d.dequeued)} in all`, sparkline(["out", readings.rates(`out ${destination}`)])),
    tile("Dead-lettered", count(deadLettered), `${count(redelivered)} redelivered, ${count(expired)} expired, ${count(evicted)} evicted`),
    tile("Stored", bytes(d.storedBytes ?? 0), `${bytes(d.memoryBytes ?? 0)} in memory`),
  ];
}

/**
 * @param {string} destination
 * @param {AbortSignal} signal
 * @returns {Promise<Diagnosis>}
 */
function diagnose(destination, signal) {
  return get("why", { destination }, signal).catch((error) => {
    if (refusedWith(error, 404)) return { reasons: [] };
    throw error;
  });
}

/**
 * @param {Diagnosis} why
 * @param {() => void} refresh
 */
function diagnosis({ reasons }, refresh) {
  return reasons.length > 0 && card("Why messages wait", [], h("ul", { class: "reasons" }, reasons.map(({ code, text, connection }) =>
    h("li", { "data-key": `${code} ${connection}` }, badge(code.replaceAll("-", " "), "warn"), h("span", {}, text), code === "consumer-holds" && kickButton(connection, refresh)))));
}
