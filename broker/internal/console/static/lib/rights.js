// Who is logged in, and what they may do. The broker judges each request anyway: this only decides what is offered.

import { get } from "./api.js";

/** @import { Caller, Rights } from "./types.js" */

const REMEMBERED_MILLISECONDS = 30_000;

/** @type {Caller | undefined} */
let me;
/** @type {Map<string, Rights | undefined>} */
const known = new Map();
let forgetAt = 0;

/** @param {AbortSignal} signal */
export async function identify(signal) {
  return (me = /** @type {Caller} */ (await get("me", {}, signal)));
}

/**
 * Must come before the questions below are put about these destinations.
 * @param {string[]} destinations
 * @param {AbortSignal} signal
 */
export async function learnRights(destinations, signal) {
  if (me && Object.values(me.everywhere).every(Boolean)) return;
  if (performance.now() > forgetAt) {
    known.clear();
    forgetAt = performance.now() + REMEMBERED_MILLISECONDS;
  }
  await Promise.all([...new Set(destinations)].filter((destination) => !known.has(destination)).map(async (destination) => {
    known.set(destination, /** @type {Caller} */ (await get("me", { destination }, signal)).here);
  }));
}

/** Stands for a destination in the questions below. */
export const EVERYWHERE = Symbol();
/** Likewise. */
export const SOMEWHERE = Symbol();

/** @typedef {string | typeof EVERYWHERE | typeof SOMEWHERE} Where */

/**
 * @param {keyof Rights} right
 * @param {Where} where
 */
function has(right, where) {
  const there = typeof where === "string" ? known.get(where) : where === SOMEWHERE ? me?.somewhere : undefined;
  return Boolean(me?.everywhere[right] || there?.[right]);
}

/** @param {Where} where */
export const mayRead = (where) => has("read", where);

/** @param {Where} where */
export const maySend = (where) => has("write", where);

/** @param {Where} where */
export const mayChange = (where) => Boolean(me?.mayChange) && has("admin", where);

/**
 * Words that a listing is empty, which it may be only to this user.
 * @param {string} things
 */
export const none = (things) => `No ${things}${mayRead(EVERYWHERE) ? "" : " that you may see"}`;
