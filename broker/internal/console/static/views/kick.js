// Closing clients' connections.

import { change, consult } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { count, counted } from "../lib/format.js";
import { EVERYWHERE, mayChange, mayRead } from "../lib/rights.js";
import { button, choice, DANGER, field, textBox } from "../lib/widgets.js";

/** @import { Query } from "../lib/api.js" */
/** @import { Changed, Connection } from "../lib/types.js" */

/** @typedef {Changed & {connections: Connection[]}} Kicked */

const MOST_NAMED = 10;

const mayKick = () => mayChange(EVERYWHERE) && mayRead(EVERYWHERE);

/**
 * @param {string | undefined} id of a connection
 * @param {() => void} done
 */
export function kickButton(id, done) {
  const open = () => ask({ title: "Disconnect this client?", verb: "Disconnect", destructive: true, done, plan: (signal) => planKick({ id }, signal) });
  return Boolean(id) && mayKick() && button("Disconnect…", open, DANGER);
}

/** @param {() => void} done */
export function kickManyButton(done) {
  return mayKick() && button("Disconnect by user or client id…", () => {
    const by = choice("By", { user: "user", clientId: "client id" });
    const name = textBox({ required: true, autofocus: true });
    ask({
      title: "Disconnect clients?", verb: "Disconnect", destructive: true, done,
      content: [h("div", { class: "fields" }, field("By", by), field("Name", name))],
      inputs: [by, name],
      plan: async (signal) => (name.value.trim() ? planKick({ [by.value]: name.value.trim() }, signal) : {}),
    });
  }, DANGER);
}

/**
 * @param {Query} which
 * @param {AbortSignal} signal
 * @returns {Promise<import("../lib/dialog.js").Plan>}
 */
async function planKick(which, signal) {
  /** @type {Kicked} */
  const would = await consult("DELETE", "connections", { ...which, dryRun: true }, signal);
  return {
    summary: [
      h("p", {}, h("strong", {}, counted(would.count, "connection")), " will be closed, and ", counted(would.inFlight ?? 0, "message"),
        " in flight will come back. A client may connect again.", skipped(would)),
      h("ul", {}, would.connections.slice(0, MOST_NAMED).map((c) => h("li", {}, h("span", { class: "name" }, c.clientId ?? c.id), ` ${c.protocol} from ${c.remote}`))),
    ],
    verb: `Disconnect ${counted(would.count, "client")}`,
    act: would.count > 0 && (async () => {
      /** @type {Kicked} */
      const kicked = await change("DELETE", "connections", which);
      return [`Closed ${counted(kicked.count, "connection")}.`, skipped(kicked)];
    }),
  };
}

/** @param {Changed} changed */
function skipped({ skipped = 0, reason }) {
  return skipped > 0 && ` ${count(skipped)} stay: ${reason}.`;
}
