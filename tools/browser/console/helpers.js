// What the console's tests have in common.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout } from "node:timers/promises";
import { api, login, origin, PATIENCE_MILLISECONDS } from "../chromium.js";

/** @import { Locator, Page } from "playwright-core" */

/** @type {{http: string, stomp: string, mqtt: string, pid: number}[]} */
export const cluster = JSON.parse(process.env.CLUSTER ?? "[]");

/**
 * Waits until there is an element with exactly this text, and checks that no markup came to life.
 * @param {Page | Locator} within
 * @param {string | RegExp} text
 */
export async function shows(within, text) {
  await within.getByText(text, { exact: true }).filter({ visible: true }).first().waitFor();
  assert.equal(await within.locator("main, dialog, #toasts").locator("img, script, iframe, b, [onerror], [onload]").count(), 0);
}

/**
 * @param {Page | Locator} within
 * @param {string} name
 */
export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();

/**
 * Waits until a view has been loaded. Back and reload need this first: Playwright may return from a click or from
 * goBack before the address has changed, since a page that notes its scroll position also seems to navigate.
 * @param {Page} page
 * @param {string} [heading]
 */
export const loaded = (page, heading) => page.locator("main:not([aria-busy]) h1", { hasText: heading }).waitFor();

/** @param {string} query */
export async function bodies(query) {
  /** @type {{items: {body: string}[]}} */
  const { items } = await api("GET", `messages?limit=1000&destination=${query}`);
  return items.map(({ body }) => body);
}

/**
 * Fills a queue in one request.
 * @param {string} destination
 * @param {number} count
 */
export function fill(destination, count) {
  const line = (/** @type {number} */ i) => JSON.stringify({ message: { destination, body: `m${i}`, properties: [{ name: "n", type: "int", value: String(i) }] } });
  return api("POST", "import", Array.from({ length: count }, (_, i) => line(i)).join("\n"));
}

/**
 * Takes a queue's next message and rejects it.
 * @param {string} queue
 */
export async function reject(queue) {
  const response = await fetch(`${origin}/api/message/${queue}?lease=600000&readTimeout=${PATIENCE_MILLISECONDS}`, { headers: login("root") });
  await api("POST", `leases/${encodeURIComponent(response.headers.get("Weirmq-Lease") ?? "")}/reject`);
}

/**
 * Waits for what gives no event.
 * @param {() => Promise<unknown>} holds
 */
export async function eventually(holds) {
  for (const giveUp = Date.now() + PATIENCE_MILLISECONDS; !(await holds()); await setTimeout(100)) assert.ok(Date.now() < giveUp, `still false: ${holds}`);
}

/**
 * Opens a socket that does not keep the process alive.
 * @param {string} address
 */
export function dial(address) {
  const [host, port] = address.split(":");
  const socket = connect(Number(port), host).setEncoding("latin1").unref();
  let received = "";
  socket.on("data", (text) => (received += text)).on("error", () => {}); // a test sees the socket close
  return {
    socket,
    /** @param {string} text */
    async receives(text) {
      while (!received.includes(text)) await once(socket, "data", { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
    },
  };
}

/**
 * Logs in over STOMP and sends frames, each a command with its headers. It acknowledges nothing.
 * @param {string} address
 * @param {string} clientId
 * @param {...string} frames
 */
export async function stomp(address, clientId, ...frames) {
  const client = dial(address);
  client.socket.write(`CONNECT\naccept-version:1.2\nhost:x\nlogin:root\npasscode:root\nclient-id:${clientId}\n\n\0`);
  frames.forEach((frame, i) => client.socket.write(`${frame}\nreceipt:r${i}.\n\n\0`));
  await client.receives(`r${frames.length - 1}.`);
  return client;
}

/**
 * Subscribes over MQTT, with a session that lasts.
 * @param {string} clientId
 * @param {string} filter
 */
export async function mqtt(clientId, filter) {
  const client = dial(cluster[0].mqtt);
  const text = (/** @type {string} */ s) => `\0${String.fromCharCode(s.length)}${s}`;
  const packet = (/** @type {number} */ type, /** @type {string} */ rest) => String.fromCharCode(type, rest.length) + rest;
  client.socket.write(packet(0x10, `${text("MQTT")}\x04\xc0\0\0${text(clientId)}${text("root")}${text("root")}`) + packet(0x82, `\0\x01${text(filter)}\x01`), "latin1");
  await client.receives("\x90\x03");
  return client;
}
