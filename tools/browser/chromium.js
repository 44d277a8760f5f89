// Starts Chromium for the tests of one file. The Go tests say where it and the broker are.

import assert from "node:assert/strict";
import { after } from "node:test";
import { chromium } from "playwright-core";

export const origin = `http://${process.env.BROKER}`;

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  chromiumSandbox: process.getuid?.() !== 0, // Chromium refuses to sandbox root
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
after(() => browser.close());

/** Only keeps a failing test from hanging: nothing waits this long on purpose. */
export const PATIENCE_MILLISECONDS = 90_000;

/** @param {string} user also the password; a broker without users ignores it */
export const login = (user) => ({ Authorization: `Basic ${btoa(`${user}:${user}`)}` });

/**
 * Opens a page, and fails the test if a script throws or runs alert, the
 * security policy is broken, or anything is asked of another origin. A test that fails tells what its page showed.
 * @param {import("node:test").TestContext} t
 * @param {string} path
 * @param {{user?: string, at?: string}} options
 */
export async function open(t, path, { user = "root", at = origin } = {}) {
  const context = await browser.newContext({ baseURL: at, httpCredentials: { username: user, password: user }, viewport: { width: 1440, height: 900 } });
  context.setDefaultTimeout(Number(process.env.PATIENCE ?? PATIENCE_MILLISECONDS));
  const page = await context.newPage();
  /** @type {string[]} */
  const mishaps = [];
  page.on("pageerror", (error) => mishaps.push(String(error)));
  page.on("dialog", (dialog) => {
    mishaps.push(`a script opened a dialog: ${dialog.message()}`);
    dialog.dismiss();
  });
  page.on("console", (message) => /Content Security Policy|Trusted/.test(message.text()) && mishaps.push(message.text()));
  page.on("request", (request) => new URL(request.url()).origin !== at && mishaps.push(`it asked for ${request.url()}`));
  t.after(async () => {
    if (!Reflect.get(t, "passed")) { // which Node's types leave out
      const text = await page.locator("body").innerText().catch(String);
      t.diagnostic(`${page.url()} shows: ${text.replace(/\s+/g, " ").slice(0, 2000)}`);
    }
    await context.close();
    assert.deepEqual(mishaps, []);
  });
  await page.goto(path);
  return page;
}

/**
 * Calls /api/v1 behind the console's back.
 * @param {string} method
 * @param {string} path
 * @param {object | string} [body]
 */
export async function api(method, path, body) {
  const response = await fetch(`${origin}/api/v1/${path}`, { method, headers: login("root"), body: typeof body === "string" ? body : JSON.stringify(body) });
  const text = await response.text();
  assert.ok(response.ok, `${method} ${path}: ${text}`);
  return text && JSON.parse(text);
}
