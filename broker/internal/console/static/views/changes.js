// Changes to messages, destinations and subscriptions. Each says first how much it would touch, and then touches no more.

import { change, consult, get, randomId } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { count, counted } from "../lib/format.js";
import { split } from "../lib/links.js";
import { field, notice, sentence, textBox } from "../lib/widgets.js";
import { sampledTypeHint } from "./selector.js";
import { targetHint } from "./target.js";

/** @import { Method, Query } from "../lib/api.js" */
/** @import { Job } from "../lib/dialog.js" */
/** @import { Changed, Message, RunningChange, Source, Subscription } from "../lib/types.js" */

/** @typedef {{selector: string, message?: undefined} | {selector?: undefined, message: Message}} Which */

/**
 * @typedef {object} Order
 * @property {string} title
 * @property {string} verb
 * @property {string} did
 * @property {string} fate what will become of the messages
 * @property {[Method, string]} route
 * @property {HTMLInputElement} [target]
 */

const PROGRESS_MILLISECONDS = 400;

/**
 * @param {Source} source
 * @param {Which} which
 * @param {() => void} done
 */
export function askToRemove(source, which, done) {
  const forGood = "will be deleted for good";
  /** @type {Order} */
  const order = source.path === "schedule"
    ? { title: "Cancel what is scheduled?", verb: "Unschedule", did: "Unscheduled", fate: "will never be delivered", route: ["DELETE", "schedule"] }
    : which.message
      ? { title: `Delete a message from ${source.name}?`, verb: "Delete", did: "Deleted", fate: forGood, route: ["DELETE", "messages"] }
      : { title: `Purge ${source.name}?`, verb: "Purge", did: "Purged", fate: forGood, route: ["POST", "messages/purge"] };
  askToChange(source, which, order, done);
}

/**
 * @param {Source} source
 * @param {Which} which
 * @param {() => void} done
 */
export function askToRetry(source, which, done) {
  askToChange(source, which,
    { title: `Retry from ${source.name}?`, verb: "Retry", did: "Sent back", fate: "will go back to be delivered again", route: ["POST", "messages/retry"] }, done);
}

/**
 * @param {Source} source
 * @param {Which} which
 * @param {() => void} done
 */
export function askToMove(source, which, done) {
  const target = textBox({ required: true, autofocus: true, placeholder: "A queue's name, or topic://NAME" });
  askToChange(source, which,
    { title: `Move from ${source.name}?`, verb: "Move", did: "Moved", fate: "will be moved, through the target's routes", route: ["POST", "messages/move"], target }, done);
}

/**
 * @param {Source} source
 * @param {Which} which
 * @param {Order} order
 * @param {() => void} done
 */
function askToChange(source, { selector, message }, order, done) {
  const { title, verb, fate, route, target } = order;
  ask({
    title, verb, done, destructive: true, stoppable: true,
    content: [target && field("Move to", target)],
    inputs: target ? [target] : [],
    async plan(signal) {
      const to = target?.value.trim();
      if (to === "") return {};
      const query = { ...source.query, selector, entry: message?.entry, to, all: source.path === "schedule" && !message };
      /** @type {[Changed, ...import("../lib/dom.js").Child[]]} */
      const [would, ...hints] = await Promise.all([
        consult(...route, { ...query, dryRun: true }, signal),
        sampledTypeHint(source.path, source.query, selector ?? "", signal),
        targetHint(to, signal),
      ]);
      const scope = message ? [" with the id ", h("code", {}, message.id)] : selector ? [" matching ", h("code", {}, selector)] : [];
      return {
        summary: [
          h("p", {}, h("strong", {}, counted(would.count, "message")), scope, ` ${fate}.`, leftOver(would, "would stay")),
          ...hints,
        ],
        verb: `${verb} ${counted(would.count, "message")}`,
        act: would.count > 0 && ((job) => carryOut(order, { ...query, through: would.through }, would.count, job)),
      };
    },
  });
}

/**
 * Stops by telling the broker, since only its answer says how far the change had come.
 * @param {Order} order
 * @param {Query} query
 * @param {number} expected
 * @param {Job} job
 */
async function carryOut({ route, did }, query, expected, { stop, tell }) {
  const id = randomId();
  const cancel = () => change("DELETE", "changes", { id }).catch(() => {}); // it may not have begun, so it is told again
  stop.addEventListener("abort", cancel);
  let ended = false;
  const watching = setInterval(async () => {
    if (stop.aborted) cancel();
    /** @type {{items: RunningChange[]}} */
    const { items } = await get("changes", {}).catch(() => ({ items: [] }));
    const progress = items.find((one) => one.id === id);
    if (progress && !ended) tell(`${stop.aborted ? "Stopping at" : did} ${count(progress.count)} of ${count(expected)}…`);
  }, PROGRESS_MILLISECONDS);
  try {
    /** @type {Changed} */
    const changed = await change(...route, { ...query, change: id });
    const outcome = [`${did} ${counted(changed.count, "message")}.`, leftOver(changed, "stayed")];
    if (changed.cancelled) return notice("warn", "Stopped.", outcome, " The rest is untouched.");
    return changed.skipped ? notice("warn", "Partly done.", outcome) : outcome;
  } finally {
    ended = true;
    clearInterval(watching);
    stop.removeEventListener("abort", cancel);
  }
}

/**
 * @param {Changed} changed
 * @param {string} stay
 */
function leftOver({ skipped, reason, inFlight }, stay) {
  return [
    skipped ? ` ${count(skipped)} ${stay}: ${reason}.` : reason && ` ${sentence(reason)}`,
    inFlight && ` Consumers hold ${count(inFlight)} more, which only disconnecting them brings back.`,
  ].filter(Boolean).join("");
}

/**
 * @param {string} destination
 * @param {() => void} done
 */
export function askToDeleteDestination(destination, done) {
  const { kind, name, isQueue } = split(destination);
  askToDelete(`the ${kind} ${name}`, "destinations", { destination }, [isQueue ? "It" : "It and its durable subscriptions"], done);
}

/**
 * @param {Subscription} subscription
 * @param {() => void} done
 */
export function askToUnsubscribe({ clientId, name }, done) {
  askToDelete(`the subscription ${name}`, "subscriptions", { clientId, subscription: name }, ["This subscription of the client ", h("code", {}, clientId)], done);
}

/**
 * @param {string} what
 * @param {string} path
 * @param {Query} query
 * @param {import("../lib/dom.js").Child[]} subject
 * @param {() => void} done
 */
function askToDelete(what, path, query, subject, done) {
  ask({
    title: `Delete ${what}?`, verb: "Delete", destructive: true, done,
    async plan(signal) {
      /** @type {Changed} */
      const would = await consult("DELETE", path, { ...query, dryRun: true }, signal);
      return {
        summary: [h("p", {}, subject, " will be deleted for good, with ", h("strong", {}, counted(would.count, "message")), ".")],
        act: () => change("DELETE", path, query).then(() => `Deleted ${what}.`),
      };
    },
  });
}

/**
 * @param {string} destination
 * @param {() => void} done
 */
export function askToPause(destination, done) {
  const { name } = split(destination);
  const act = () => change("POST", "destinations/pause", { destination }).then(() => `Paused ${name}.`);
  const summary = [h("p", {}, "Consumers get no more messages until it is resumed, also after a restart. They keep what they have, and producers go on.")];
  ask({ title: `Pause ${name}?`, verb: "Pause", done, plan: async () => ({ summary, act }) });
}

/**
 * @param {string} destination
 * @param {() => void} done
 */
export function askToResume(destination, done) {
  const { name } = split(destination);
  const act = () => change("POST", "destinations/resume", { destination }).then(() => `Resumed ${name}.`);
  ask({ title: `Resume ${name}?`, verb: "Resume", done, plan: async () => ({ summary: [h("p", {}, "Consumers get its messages again.")], act }) });
}

/** @param {() => void} done */
export function askToCreate(done) {
  const box = textBox({ required: true, autofocus: true, placeholder: "A queue's name, or topic://NAME" });
  ask({
    title: "Create a destination", verb: "Create", done, content: [field("Name", box)], inputs: [box],
    async plan() {
      const { kind, name, destination } = split(box.value.trim());
      if (!name) return {};
      return { verb: `Create the ${kind}`, act: () => change("POST", "destinations", { destination }).then(() => `The ${kind} ${name} exists.`) };
    },
  });
}
