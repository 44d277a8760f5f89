// The changes that cannot be undone. Each asks first.

import { change } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { count, counted } from "../lib/format.js";

/** @import { Changed, Source, Subscription } from "../lib/types.js" */

/**
 * @param {Source} source
 * @param {string} name
 * @param {string} selector
 * @param {() => void} done
 */
export function askToPurge(source, name, selector, done) {
  ask({
    title: `Purge ${name}?`,
    content: [h("p", {}, scope({ selector }), " will be deleted for good. Messages that consumers hold stay.")],
    verb: "Purge",
    destructive: true,
    act: () => outcome("Purged", change("POST", "messages/purge", { ...source, selector }), done),
  });
}

/**
 * @param {Source} source
 * @param {string} name
 * @param {string} id
 * @param {() => void} done
 */
export function askToDelete(source, name, id, done) {
  ask({
    title: `Delete a message from ${name}?`,
    content: [h("p", {}, scope({ id }), " will be deleted for good.")],
    verb: "Delete",
    destructive: true,
    act: () => outcome("Deleted", change("DELETE", "messages", { ...source, id }), done),
  });
}

/**
 * @param {Source} source
 * @param {string} name
 * @param {{selector?: string, id?: string}} which
 * @param {() => void} done
 */
export function askToRetry(source, name, which, done) {
  ask({
    title: `Retry from ${name}?`,
    content: [h("p", {}, scope(which), " will go back to where it came from, to be delivered again.")],
    verb: "Retry",
    destructive: true,
    act: () => outcome("Sent back", change("POST", "messages/retry", { ...source, ...which }), done),
  });
}

/**
 * @param {Subscription} subscription
 * @param {() => void} done
 */
export function askToUnsubscribe({ clientId, name, waiting = 0 }, done) {
  ask({
    title: `Delete the subscription ${name}?`,
    content: [h("p", {}, "The client ", h("code", {}, clientId), ` will lose it for good, with ${counted(waiting, "waiting message")}.`)],
    verb: "Delete",
    destructive: true,
    async act() {
      await change("DELETE", "subscriptions", { clientId, subscription: name });
      done();
      return `Deleted the subscription ${name}.`;
    },
  });
}

/** @param {{selector?: string, id?: string}} which */
function scope({ selector, id }) {
  if (id) return ["The message ", h("code", {}, id)];
  return selector ? ["Every waiting message that matches ", h("code", {}, selector)] : "Every waiting message";
}

/**
 * @param {string} verb
 * @param {Promise<Changed>} call
 * @param {() => void} done called after a failure too, which may have come half way
 */
async function outcome(verb, call, done) {
  const changed = await call.finally(done);
  return [
    `${verb} ${counted(changed.count, "message")}.`,
    changed.skipped ? ` ${count(changed.skipped)} stayed: ${changed.reason}.` : "",
    changed.inFlight ? ` Consumers hold ${count(changed.inFlight)} more.` : "",
  ];
}
