import assert from "node:assert/strict";
import { test } from "node:test";
import { api, open, origin } from "./chromium.js";

/** @import { Page } from "playwright-core" */

/**
 * Waits until the page has an element with exactly this text, and checks that no markup came to life.
 * @param {Page} page
 * @param {string} text
 */
async function shows(page, text) {
  await page.getByText(text, { exact: true }).filter({ visible: true }).first().waitFor();
  assert.equal(await page.locator("main, dialog, #toasts").locator("img, script, iframe, b, [onerror], [onload]").count(), 0);
}

/**
 * @param {Page} page
 * @param {string} name
 */
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

/** @param {string} queue */
const bodies = async (queue) => (await api("GET", `messages?destination=${queue}`)).items.map((/** @type {{body: string}} */ m) => m.body);

test("a hostile name, header and body stay text from the send to the trace", async (t) => {
  const name = `"><img src=x onerror=alert(1)>&#x`;
  const header = "<b>note</b>";
  const value = `"><svg onload=alert(2)>`;
  const body = "</pre><script>alert(3)</script>\n<iframe src=javascript:alert(4)></iframe> &amp;";
  const correlationId = "<img src=x onerror=alert(5)>/?#%";

  const page = await open(t, "/");
  await press(page, "Send a message…");
  await page.getByLabel("Name", { exact: true }).fill(name);
  await page.getByLabel("Body").fill(body);
  await page.getByLabel("Correlation id").fill(correlationId);
  await page.getByLabel("Properties").fill("\nno equals sign");
  await press(page, "Send");
  await page.getByRole("alert").getByText("Line 2 of the properties").waitFor();
  await page.getByLabel("Properties").fill(`${header}=${value}`);
  await press(page, "Send");

  await page.getByRole("link", { name }).click();
  await shows(page, "no consumer");
  await page.locator(".message summary").press("Enter");
  await shows(page, header);
  await shows(page, value);
  assert.equal(await page.locator(".message pre").textContent(), body);

  await page.getByRole("link", { name: "Open its trace" }).click();
  await shows(page, "commit");
  await page.locator(".span summary", { hasText: "accept" }).click();
  await shows(page, name);
  await shows(page, correlationId);

  await page.getByRole("link", { name: "Traces" }).click();
  await page.getByRole("cell", { name: correlationId }).waitFor();
  await page.keyboard.press("/");
  await page.keyboard.insertText(correlationId);
  await page.keyboard.press("Enter");
  await shows(page, "accept");
});

test("the map and the trace show which filter refused a message", async (t) => {
  const { id } = await api("POST", "messages", { destination: "orders", properties: [{ name: "region", value: "eu" }] });
  const page = await open(t, "/#/routes");
  await page.locator(".route", { hasText: "region = 'eu'" }).getByText("1 passed").waitFor();
  await page.locator(".route", { hasText: "region = '<img src=x>'" }).getByText("1 refused").waitFor();

  await page.goto(`${origin}/#/trace?id=${encodeURIComponent(id)}`);
  await page.locator(".span summary", { hasText: "not routed" }).getByText("region = '<img src=x>'").waitFor();
  await shows(page, "orders.other");
});

test("a purge asks first, and takes only what the selector matches", async (t) => {
  for (const size of ["1", "20"]) {
    await api("POST", "messages", { destination: "parcels", body: `size ${size}`, properties: [{ name: "size", type: "int", value: size }] });
  }
  const page = await open(t, "/#/destination?name=parcels");
  await page.getByRole("searchbox").fill("size >");
  await press(page, "Browse");
  await page.getByRole("alert").waitFor();
  await page.getByRole("searchbox").fill("size > 10");
  await press(page, "Browse");
  await page.getByText("1 of 2 messages").waitFor();

  await press(page, "Purge…");
  await page.keyboard.press("Enter"); // the focus starts on Cancel
  await page.getByRole("dialog").waitFor({ state: "detached" });
  assert.deepEqual(await bodies("parcels"), ["size 1", "size 20"]);

  await press(page, "Purge…");
  await press(page, "Purge");
  await shows(page, "Purged 1 message.");
  assert.deepEqual(await bodies("parcels"), ["size 1"]);
});

test("a retry sends a dead letter back", async (t) => {
  await api("POST", "messages", { destination: "invoices", body: "unpaid" });
  const lease = (await fetch(`${origin}/api/message/invoices?lease=60000`)).headers.get("Weirmq-Lease") ?? "";
  await api("POST", `leases/${encodeURIComponent(lease)}/reject`);

  const page = await open(t, "/#/destination?name=ActiveMQ.DLQ");
  await press(page, "Retry…");
  await press(page, "Retry");
  await shows(page, "Sent back 1 message.");
  assert.deepEqual(await bodies("invoices"), ["unpaid"]);
});

test("a durable subscription is browsed, emptied and deleted", async (t) => {
  await api("POST", "import", { subscription: { clientId: "<b>till</b>", name: "<b>nightly</b>", destination: "topic://stock" } });
  await api("POST", "messages", { destination: "topic://stock", body: "low" });

  const page = await open(t, "/#/subscriptions");
  await page.getByRole("link", { name: "<b>nightly</b>" }).click();
  await page.locator(".message summary", { hasText: "low" }).click();
  await press(page, "Delete this one…");
  await press(page, "Delete");
  await shows(page, "No messages");

  await page.goBack();
  await press(page, "Delete…");
  await shows(page, "<b>till</b>");
  await press(page, "Delete");
  await shows(page, "No durable subscriptions");
});

test("a long list is paged and filtered, and a refresh keeps the focus", async (t) => {
  await Promise.all(Array.from({ length: 60 }, (_, i) => api("POST", `destinations?destination=many.${100 + i}`)));
  const page = await open(t, "/#/destinations?search=many");
  await press(page, "Next");
  await page.getByText("51–60 of 60").waitFor();
  await page.getByRole("searchbox").fill("MANY.107");
  await page.getByRole("link", { name: "many.107" }).focus();
  assert.equal(await page.getByRole("row").count(), 2);

  await api("POST", "messages", { destination: "many.107" });
  await shows(page, "no consumer");
  assert.equal(await page.locator(":focus").textContent(), "many.107");
});

test("the other views load, and the page says when the broker is out of reach", async (t) => {
  const page = await open(t, "/#/store");
  await shows(page, "S3 Standard");

  await page.route("**/api/v1/**", (route) => route.abort());
  await page.getByRole("link", { name: "Instances" }).click();
  await page.getByRole("alert").getByText("The broker does not answer.").waitFor();
  await page.unrouteAll();
  await shows(page, "owner");
  await page.getByRole("alert").waitFor({ state: "detached" });
});
