// Starts Chromium for the tests of one file. browser_test.go says where it and the broker are.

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
const context = await browser.newContext();

/**
 * Opens a page, and fails the test if a script throws or runs alert, the
 * security policy is broken, or anything is asked of another origin.
 * @param {import("node:test").TestContext} t
 * @param {string} path
 */
export async function open(t, path) {
  const page = await context.newPage();
  /** @type {string[]} */
  const mishaps = [];
  page.on("pageerror", (error) => mishaps.push(String(error)));
  page.on("dialog", (dialog) => {
    mishaps.push(`a script opened a dialog: ${dialog.message()}`);
    dialog.dismiss();
  });
  page.on("console", (message) => /Content Security Policy|Trusted/.test(message.text()) && mishaps.push(message.text()));
  page.on("request", (request) => new URL(request.url()).origin !== origin && mishaps.push(`it asked for ${request.url()}`));
  t.after(async () => {
    await page.close();
    assert.deepEqual(mishaps, []);
  });
  await page.goto(origin + path);
  return page;
}

/**
 * Calls /api/v1 behind the console's back.
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 */
export async function api(method, path, body) {
  const response = await fetch(`${origin}/api/v1/${path}`, { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
  const text = await response.text();
  assert.ok(response.ok, `${method} ${path}: ${text}`);
  return text && JSON.parse(text);
}
