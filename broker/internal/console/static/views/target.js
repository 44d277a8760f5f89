// Where a move or a replay sends its messages.

import { consult } from "../lib/api.js";
import { count } from "../lib/format.js";
import { split } from "../lib/links.js";
import { notice } from "../lib/widgets.js";
import { MANY_COPIES } from "./compose.js";

/**
 * Warns of a name that multiplies the messages, keeps none, or may be a slip of the hand.
 * @param {string | undefined} name
 * @param {AbortSignal} signal
 */
export async function targetHint(name, signal) {
  if (!name) return false;
  /** @type {import("../lib/types.js").Explanation} */
  const { destination, hops, targets, copies = targets.length } = await consult("POST", "explain", {}, signal, { destination: name });
  if (copies >= MANY_COPIES) return notice("warn", `Each message becomes ${count(copies)} copies.`, "That many destinations get what is sent there.");
  if (hops.length > 0 || copies !== 1 || targets.length === 0) return false; // what routes do depends on each message
  const to = split(destination);
  if (to.isQueue) return !targets[0].exists && notice("plain", `There is no queue ${to.name} yet.`, "It will be created.");
  return targets[0].takers.length === 0 && notice("warn", `The topic ${to.name} has no subscriber.`, "Messages that nothing there would keep are left out.");
}
