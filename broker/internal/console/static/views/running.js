// The purges, moves, retries and replays that are under way, whoever began them.

import { change, get } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h, redraw } from "../lib/dom.js";
import { count, time } from "../lib/format.js";
import { EVERYWHERE, mayChange } from "../lib/rights.js";
import { table } from "../lib/table.js";
import { badge, button, card, DANGER } from "../lib/widgets.js";

/** @import { Caller, Page, RunningChange } from "../lib/types.js" */

/**
 * Appears while there is one.
 * @param {() => void} refresh
 */
export function runningChanges(refresh) {
  const element = h("div");
  return {
    element,
    /**
     * @param {AbortSignal} signal
     * @param {Caller} me
     */
    async load(signal, me) {
      /** @type {Page<RunningChange>} */
      const { items } = await get("changes", {}, signal);
      const real = items.filter((one) => !one.dryRun);
      redraw(element, real.length > 0 && card("Changes under way", [], table(columns(me, refresh), real, (one) => one.id)));
    },
  };
}

/**
 * @param {Caller} me
 * @param {() => void} refresh
 * @returns {import("../lib/table.js").Column<RunningChange>[]}
 */
function columns(me, refresh) {
  return [
    { title: "Change", kind: "wide", cell: (c) => [badge(c.action, "warn", "kind"), h("code", {}, c.target)] },
    { title: "User", cell: (c) => c.user },
    { title: "Since", cell: (c) => time(c.started) },
    { title: "So far", kind: "number", cell: (c) => count(c.count) },
    { title: "Actions", kind: "actions", cell: (c) => (c.user === me.user || mayChange(EVERYWHERE)) && button("Stop…", () => askToStop(c, refresh), DANGER) },
  ];
}

/**
 * @param {RunningChange} running
 * @param {() => void} done
 */
function askToStop({ id, action, target }, done) {
  const summary = [h("code", {}, target), h("p", {}, "It ends after its current step. What it has done stays done.")];
  const act = () => change("DELETE", "changes", { id }).then(() => `Stopped the ${action}.`);
  ask({ title: `Stop this ${action}?`, verb: `Stop the ${action}`, destructive: true, done, plan: async () => ({ summary, act }) });
}
