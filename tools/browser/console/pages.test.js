// Every view and dialog, with something in it: in both themes and on a phone.

import assert from "node:assert/strict";
import { test } from "node:test";
import axe from "axe-core";
import { api, open } from "../chromium.js";
import { cluster, eventually, loaded, mqtt, press, reject, shows, stomp } from "./helpers.js";

/** @import { Page } from "playwright-core" */

const LONG = "customer.notifications.email.transactional.order-confirmations.europe";

await api("POST", "import", { subscription: { clientId: "billing-service-frankfurt-1", name: "nightly", destination: "topic://prices", selector: "currency IN ('EUR', 'GBP')" } });
await api("POST", "messages", { destination: "topic://prices", body: "<price>4</price>", properties: [{ name: "currency", value: "EUR" }] });
await api("POST", "messages", { destination: LONG, body: "later", properties: [{ name: "AMQ_SCHEDULED_DELAY", value: "3600000" }] });
const { id } = await api("POST", "messages", { destination: LONG, body: `{"to":"ann@example.com"}`, correlationId: "order-1017", properties: [{ name: "tenant", value: "7" }] });
await reject(LONG);
await api("POST", "messages", { destination: LONG, body: "held" });
await stomp(cluster[0].stomp, "mailer", `SUBSCRIBE\nid:1\ndestination:/queue/${LONG}\nack:client`);
await eventually(async () => (await api("GET", `history?destination=${LONG}&event=dead-lettered`)).items.length > 0);
await mqtt("valve-7", "valves/+/state");

/** @param {Page} page */
const openMessage = (page) => page.locator(".message summary").first().click();

/** @type {Record<string, [string, (page: Page) => Promise<unknown>]>} */
const views = {
  destinations: ["destinations?search=e", (page) => shows(page, LONG)],
  import: ["destinations?search=none", (page) => press(page, "Import…")],
  queue: [`destination?name=${LONG}`, (page) => shows(page, "mailer")],
  "dead-letters": ["destination?name=ActiveMQ.DLQ&selector=tenant<>7", openMessage],
  purge: ["destination?name=ActiveMQ.DLQ&selector=tenant<>7", (page) => press(page, "Purge…").then(() => shows(page, "Purge 1 message"))],
  topic: ["destination?name=topic://prices", (page) => shows(page, "nightly")],
  send: ["destination?name=topic://nobody", (page) => press(page, "Send a message…").then(() => shows(page, "Send anyway"))],
  subscriptions: ["subscriptions", (page) => shows(page, "nightly")],
  subscription: ["subscription?clientId=billing-service-frankfurt-1&name=nightly", openMessage],
  schedule: ["schedule", openMessage],
  connections: ["connections", (page) => shows(page, "valves/+/state")],
  routes: ["routes?to=orders&headers=region=eu%0Achannel=web%0Atotal:int=5000", (page) => shows(page, "taken")],
  bridges: ["bridges", (page) => shows(page, "to-far")],
  traces: [`traces?destination=${LONG}`, (page) => shows(page, "order-1017")],
  trace: [`trace?id=${encodeURIComponent(id)}`, (page) => shows(page, "dead-lettered").then(() => page.locator(".span summary").first().click())],
  history: [`history?destination=${LONG}`, (page) => shows(page, "order-1017")],
  replay: [`history?destination=${LONG}`, (page) => press(page, "Replay…").then(() => shows(page, /^Replay \d/))],
  instances: ["instances", (page) => shows(page, "standby")],
  store: ["store", (page) => shows(page, "S3 Standard")],
};

/** @param {Page} page */
function violations(page) {
  return page.evaluate(async () => {
    /** @type {typeof axe} */
    const checker = Reflect.get(window, "axe");
    const found = await checker.run({ preload: false, resultTypes: ["violations"] });
    return found.violations.filter(({ impact }) => impact === "serious" || impact === "critical")
      .map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
  });
}

/**
 * Finds what is off the screen or scrolls sideways, and a trace's step that is squeezed.
 * @param {Page} page
 */
function misfits(page) {
  return page.evaluate(() => [
    ...[...document.querySelectorAll("html, .scroll, .card, nav, dialog")].filter((element) => element.scrollWidth > element.clientWidth + 1),
    ...[...document.querySelectorAll(".step")].filter((element) => element.clientWidth < 300),
  ].map((element) => `${element.tagName}.${element.className}: ${element.textContent.slice(0, 200)}`));
}

test("no view has a serious fault of accessibility in either theme, or is cut at 390 px", async (t) => {
  const page = await open(t, "/#/bridges");
  await page.evaluate(axe.source);
  /** @param {string} name */
  const picture = (name) => process.env.SCREENSHOTS && page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png`, fullPage: true });
  for (const [name, [address, prepare]] of Object.entries(views)) {
    await t.test(name, async () => {
      await page.setViewportSize({ width: 1440, height: 900 });
      await page.emulateMedia({ colorScheme: "light" });
      await page.goto(`/#/${address}&${name}`.replace(/^([^?]*)&/, "$1?")); // another address, so that the view opens afresh
      await loaded(page);
      await prepare(page);
      await page.locator("[aria-busy]").first().waitFor({ state: "detached" });
      await picture(`${name}-light`);
      const faults = [...await violations(page), ...await misfits(page)];
      await page.emulateMedia({ colorScheme: "dark" });
      await picture(`${name}-dark`);
      await page.setViewportSize({ width: 390, height: 844 });
      await picture(`${name}-narrow`);
      assert.deepEqual([...faults, ...await violations(page), ...await misfits(page)], []);
    });
  }
});
