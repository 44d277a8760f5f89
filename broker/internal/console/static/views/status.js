// What every view shows of the cluster: whether the page is live, who is logged in, and what is wrong.

import { h, part, redraw } from "../lib/dom.js";
import { duration, secondsSince } from "../lib/format.js";
import { viewLink } from "../lib/links.js";
import { button, notice, sentence } from "../lib/widgets.js";
import { describeDeparture } from "./instances.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Caller, Overview } from "../lib/types.js" */

/** How long an instance that was lost is news. */
const NEWS_SECONDS = 3600;
const SEEN = "weirmq-seen-departure";

export const notices = h("div", { class: "stack" });

/**
 * @param {Overview} overview
 * @param {Caller} me
 * @param {Child} refusal of what the view asked for
 */
export function showLive(overview, me, refusal) {
  const { storeTrouble, warning, history, brokerName } = overview;
  const trouble = [
    storeTrouble && notice("bad", "The store is in trouble.", sentence(storeTrouble)),
    warning && notice("warn", "Some figures are missing.", sentence(warning)),
    history?.problem && notice("warn", "The history is falling behind.", sentence(history.problem)),
    lossNotice(overview, () => showLive(overview, me, refusal)),
  ].filter(Boolean);
  showPulse(storeTrouble ? "bad" : trouble.length > 0 ? "warn" : "good", `Live · ${brokerName}${trouble.length > 0 ? " · needs a look" : ""}`);
  redraw(notices, trouble, refusal);
  const limited = !me.mayChange || !me.somewhere.admin;
  redraw(part("#user"), h("span", { title: [me.groups.length > 0 && `Groups: ${me.groups.join(", ")}`, me.whyNot].filter(Boolean).join("\n") || undefined },
    me.user ? h("strong", { class: "name" }, me.user) : "No login", limited && " (no changes)"));
}

/** @param {Child} [why] absent while the answer is only late */
export function showNotLive(why) {
  showPulse(why ? "bad" : "warn", why ? "Not live" : "Waiting for the broker");
  if (why) redraw(notices, why);
}

/**
 * @param {"good" | "warn" | "bad"} tone
 * @param {string} text
 */
function showPulse(tone, text) {
  part("#pulse").className = `pulse tone-${tone}`;
  redraw(part("#pulse"), text);
}

/**
 * @param {Overview} overview
 * @param {() => void} dismissed
 */
function lossNotice({ departures = [], time }, dismissed) {
  const loss = departures.find((departure) => !departure.graceful);
  if (!loss || secondsSince(loss.time, time) > NEWS_SECONDS) return false;
  const key = JSON.stringify([loss.instance, loss.epoch ?? loss.time]); // witnesses differ on a takeover's time
  const dismiss = () => {
    sessionStorage.setItem(SEEN, key);
    dismissed();
  };
  return sessionStorage.getItem(SEEN) !== key && notice("warn", `${loss.successor ? "The owner" : "An instance"} was lost ${duration(Math.max(1, secondsSince(loss.time, time)))} ago.`,
    h("code", {}, loss.instance), ` ${describeDeparture(loss)} `, viewLink("instances", {}, "See the instances"), " ", button("Dismiss", dismiss));
}
