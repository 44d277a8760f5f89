// Sending messages of the history again.

import { Doubt, doubt, follow } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { count, counted, time } from "../lib/format.js";
import { facts, field, notice, sentence, textBox, tick } from "../lib/widgets.js";
import { targetHint } from "./target.js";

/** @import { Query } from "../lib/api.js" */
/** @import { Tally } from "../lib/types.js" */

const SAFE_TO_REPEAT = " The same replay sends the rest, and nothing twice.";

/**
 * @param {{destination: string, since: string, until: string, event: string, selector: string}} filter
 * @param {() => void} done
 */
export function askToReplay(filter, done) {
  const to = textBox({ placeholder: "Where each was held" });
  const again = h("input", { type: "checkbox" });
  const opened = new Date().toISOString();
  /** @type {string | undefined} */
  let firstCounted;
  ask({
    title: "Replay messages?", verb: "Replay", destructive: true, stoppable: true, done,
    content: [
      facts([
        ["destination", filter.destination], ["event", filter.event || "accepted or unrouted"], ["since", filter.since ? time(filter.since) : "the history's start"],
        ["until", filter.until ? time(filter.until) : time(opened)], ["selector", filter.selector || undefined],
      ]),
      field("Send to", to),
      tick("Also those that an earlier replay has sent", again),
    ],
    inputs: [to, again],
    async plan(signal) {
      if (!filter.destination) return { summary: [notice("warn", "Name one destination in the search first.", "")] };
      /** @type {Query} */
      const order = { ...filter, to: to.value.trim(), again: again.checked && (firstCounted ?? "now") };
      const [would, hint] = await Promise.all([lastTally({ ...order, dryRun: true }, signal, () => {}), targetHint(to.value.trim(), signal)]);
      firstCounted ??= would.asOf; // so that a second try after a failure does not send once more what the first one did
      return {
        summary: [h("p", {}, h("strong", {}, counted(would.count, "message")), " will be sent again, in their first order and marked as replayed.", leftOut(would)), hint],
        verb: `Replay ${counted(would.count, "message")}`,
        act: would.count > 0 && ((job) => replay({ ...order, until: filter.until || would.asOf, again: again.checked && firstCounted }, would.count, job)),
      };
    },
  });
}

/**
 * @param {Query} order
 * @param {number} expected
 * @param {import("../lib/dialog.js").Job} job
 */
async function replay(order, expected, { stop, tell }) {
  let sent = 0;
  try {
    const tally = await lastTally(order, stop, (progress) => tell(`Replayed ${count((sent = progress.count))} of ${count(expected)}…`)).catch(doubt);
    const outcome = [`Replayed ${counted(tally.count, "message")}.`, leftOut(tally)];
    return tally.bodiless + tally.skipped > 0 ? notice("warn", "Partly done.", outcome) : outcome;
  } catch (error) {
    if (stop.aborted) return notice("warn", "Stopped.", `At least ${counted(sent, "message")} went.`, SAFE_TO_REPEAT);
    throw error;
  }
}

/**
 * @param {Query} order
 * @param {AbortSignal} signal
 * @param {(tally: Tally) => void} progress
 */
async function lastTally(order, signal, progress) {
  for await (const tally of /** @type {AsyncGenerator<Tally>} */ (follow("history/replay", order, signal))) {
    if (tally.error) throw new Error(`${sentence(tally.error)} It had come to ${counted(tally.count, "message")}.${SAFE_TO_REPEAT}`);
    if (tally.done) return tally;
    progress(tally);
  }
  throw new Doubt(`The answer broke off.${SAFE_TO_REPEAT}`);
}

/** @param {Tally} tally */
function leftOut({ earlier, bodiless, bodilessIds = [], skipped, reason, incomplete = [] }) {
  return [
    earlier > 0 && ` Left out: ${count(earlier)} that an earlier replay has sent.`,
    bodiless > 0 && ` Left out: ${count(bodiless)} whose bodies were not kept, such as ${bodilessIds[0]}.`,
    skipped > 0 && ` Left out: ${count(skipped)} with no place to go (${reason}).`,
    ...incomplete.map((why) => ` Something may be missing: ${why}.`),
  ].filter(Boolean).join("");
}
