// Sending, reading and changing messages.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { api, open } from "../chromium.js";
import { bodies, cluster, fill, loaded, press, reject, shows, stomp } from "./helpers.js";

/**
 * @param {import("playwright-core").Page} page
 * @param {import("playwright-core").Locator} control
 */
async function download(page, control) {
  const [file] = await Promise.all([page.waitForEvent("download"), control.click()]);
  return readFile(await file.path());
}

test("a hostile name, header and body stay text from the send to the trace", async (t) => {
  const name = `"><img src=x onerror=alert(1)>&#x`;
  const header = "<b>note</b>";
  const value = `"><svg onload=alert(2)>`;
  const body = "</pre><script>alert(3)</script>\n<iframe src=javascript:alert(4)></iframe> &amp;";
  const correlationId = "<img src=x onerror=alert(5)>/?#%";

  const page = await open(t, "/#/destinations?search=onerror");
  await press(page, "Send a message…");
  await page.getByLabel("Name", { exact: true }).fill(name);
  await page.getByLabel("Body").fill(body);
  await page.getByLabel("Correlation id").fill(correlationId);
  await page.getByLabel("Properties").fill("\nno equals sign");
  await shows(page, /Line 2 of the properties/);
  await page.getByLabel("Properties").fill(`${header}=${value}`);
  await press(page, "Send");

  await page.getByRole("link", { name }).click();
  await page.locator(".message summary").press("Enter");
  await shows(page, header);
  await shows(page, value);
  assert.equal(await page.locator(".message pre").textContent(), body);

  await page.getByRole("link", { name: "Open its trace" }).click();
  await page.locator(".span summary", { hasText: "accept" }).click();
  await shows(page, name);
  await shows(page, correlationId);

  await page.getByRole("searchbox").fill(".");
  await press(page, "Find");
  await shows(page, "No trace with this id");
  assert.equal(await page.locator("[role=alert], #pulse.tone-bad").count(), 0);
  await page.keyboard.press("/");
  await page.getByRole("searchbox").fill(correlationId);
  await page.keyboard.press("Enter");
  await shows(page, "accept");
});

test("a send has the JMS headers and a delay, keeps its draft, and what is scheduled can be read and cancelled", async (t) => {
  const page = await open(t, "/#/schedule?destination=reminders");
  await press(page, "Send a message…");
  const typed = { "Name": "/queue/reminders", "Body": "wake up", "Type": "alarm", "Reply to": "/topic/replies", "Group": "g1", "Priority": "8", "Time to live, in seconds": "7200", "Delay, in seconds": "3600" };
  for (const [label, text] of Object.entries(typed)) await page.getByLabel(label, { exact: true }).fill(text);
  await page.keyboard.press("Escape");
  await page.reload();
  await press(page, "Send a message…");
  assert.equal(await page.getByLabel("Body").inputValue(), "wake up");
  await page.getByLabel("Name", { exact: true }).fill("/queue/reminders");
  await press(page, "Send");
  await shows(page, "See the schedule");

  const [{ destination, type, replyTo, groupId, priority, expiration, timestamp, due }] = (await api("GET", "schedule?destination=reminders")).items;
  assert.deepEqual([destination, type, replyTo, groupId, priority], ["queue://reminders", "alarm", "topic://replies", "g1", 8]);
  assert.deepEqual([expiration - timestamp, Date.parse(due) - timestamp].map((ms) => Math.round(ms / 3.6e6)), [2, 1]);

  await page.locator(".message summary", { hasText: "wake up" }).click();
  await shows(page, "alarm");
  await press(page, "Unschedule this one…");
  await press(page, "Unschedule 1 message");
  await shows(page, "No messages");
});

test("a send says when nobody keeps it, when it makes many copies, and when only its answer is lost", async (t) => {
  await Promise.all(["a", "b", "c"].map((name) => api("POST", `destinations?destination=svc.${name}`)));
  const page = await open(t, "/");
  /** @param {string} name */
  const address = async (name) => {
    await press(page, "Send a message…");
    await page.getByLabel("Name", { exact: true }).fill(name);
  };
  await address("/topic/void");
  await press(page, "Send anyway");
  await shows(page, "Nobody kept it.");

  await address("svc.>");
  await shows(page, "This name stands for 3 destinations.");
  await press(page, "Send 3 copies");
  await shows(page, /kept by 3 queues/);

  await page.route("**/api/v1/messages", async (route) => {
    await api("POST", "messages", route.request().postDataJSON());
    await route.abort();
  });
  await address("svc.a");
  await press(page, "Send");
  await shows(page, "It is not known whether that took effect.");
  assert.equal((await bodies("svc.a")).length, 2);
});

test("the JMS client's bodies are whole, laid out and can be downloaded, and its properties have types", async (t) => {
  const page = await open(t, "/#/destination?name=jms.samples");
  const [json, xml, bytes, map] = [0, 1, 2, 3].map((i) => page.locator(".message").nth(i));
  for (const message of [json, xml, bytes, map]) await message.locator("summary").click();

  await shows(json, /laid out as JSON/);
  const pad = "x".repeat(9000);
  assert.equal(await json.locator("pre").textContent(), `{\n  "id": 9007199254740993,\n  "note": "a, {b}: \\"c\\"",\n  "none": [],\n  "pad": "${pad}",\n  "last": true\n}`);
  await shows(json, "7 int");
  await shows(json, "eu string");
  await press(json, "Show as sent");
  assert.equal(String(await download(page, json.getByText("Download the body"))), await json.locator("pre").textContent());

  assert.equal(await xml.locator("pre").textContent(), `<order id="1>2">\n  <item>tea</item>\n  <gift/>\n</order>`);
  assert.equal(await map.locator("pre").textContent(), `{\n  "total": 250\n}`);
  assert.match(await bytes.locator("pre").innerText(), /^000000 {2}00 01 02/);
  const file = await download(page, bytes.getByText("Download the body"));
  assert.deepEqual([file.length, file.findIndex((byte, i) => byte !== i % 251)], [100_000, -1]);
});

test("a purge counts first, warns of text compared with a number, and takes no more than it counted", async (t) => {
  await stomp(cluster[0].stomp, "tenants", ...[7, 7, 8].map((tenant) => `SEND\ndestination:/queue/tenants\npersistent:true\ntenant:${tenant}`));
  const page = await open(t, "/#/destination?name=tenants");
  const dialog = page.getByRole("dialog");
  const selector = page.getByRole("searchbox");
  await selector.fill("tenant <> 7");
  await press(page, "Purge…");
  await shows(dialog, "Purge 3 messages");
  await shows(dialog, "The selector compares text with a number.");
  await page.keyboard.press("Enter"); // the focus starts on Cancel
  await dialog.waitFor({ state: "detached" });

  await selector.fill("tenant >");
  await press(page, "Browse");
  await shows(page, "The messages cannot be listed.");
  await selector.fill("tenant <> '7'");
  await press(page, "Browse");
  await shows(page, /^1 of 3 messages/);
  await selector.clear();
  await shows(page, /^3 of 3 messages/);

  await selector.fill("tenant <> '7'");
  await press(page, "Purge…");
  await shows(dialog, "Purge 1 message");
  await api("POST", "messages", { destination: "tenants", body: "later", properties: [{ name: "tenant", value: "9" }] });
  await press(page, "Purge 1 message");
  await shows(page, "Purged 1 message.");
  assert.deepEqual(await bodies("tenants"), [undefined, undefined, "later"]);
});

test("a change that is under way keeps its dialog open, and Stop tells the broker", async (t) => {
  await fill("stopped", 3);
  const page = await open(t, "/#/destination?name=stopped");
  await press(page, "Purge…");
  // A real purge is over too soon, so the broker's part is played: it answers once this very change is cancelled.
  await page.route(/purge\?.*change=/, async (route) => {
    const id = new URL(route.request().url()).searchParams.get("change");
    await page.waitForRequest((request) => request.method() === "DELETE" && request.url().endsWith(`changes?id=${id}`));
    await route.fulfill({ json: { count: 2, cancelled: true } });
  });
  await press(page, "Purge 3 messages");
  await shows(page.getByRole("dialog"), "Under way…");
  await press(page, "Stop");
  await shows(page, "Stopped. Purged 2 messages. The rest is untouched.");
});

test("somebody else's change is listed while it runs, and can be stopped", async (t) => {
  const page = await open(t, "/#/destinations?search=none");
  const running = { id: "theirs", action: "move", target: "destination=big&to=parked", user: "ann", started: new Date().toISOString(), count: 4000 };
  let items = [running];
  await page.route("**/api/v1/changes", (route) => route.fulfill({ json: { total: items.length, items } }));
  await page.route("**/api/v1/changes?id=theirs", (route) => {
    if (route.request().method() === "DELETE") items = [];
    return route.fulfill({ status: 204 });
  });
  const row = page.getByRole("row", { name: /destination=big&to=parked ann .* 4,000/ });
  await press(row, "Stop…");
  await press(page, "Stop the move");
  await row.waitFor({ state: "detached" });
});

test("dead letters show their cause and first queue, and are filtered, retried and moved by them", async (t) => {
  for (const queue of ["pay.card", "pay.bank"]) {
    await api("POST", "messages", { destination: queue, body: `of ${queue}` });
    await reject(queue);
  }
  const page = await open(t, "/#/destination?name=DLQ.pay");
  await shows(page, /from pay\.card: .*redelivery policy limit/);
  await page.getByLabel("The cause contains").fill("RedeliveryPolicy");
  await shows(page, /^1 of 3 messages/);
  await press(page, "Move…");
  await page.getByLabel("Move to").fill("topic://deserted");
  await shows(page, "The topic deserted has no subscriber.");
  await page.getByLabel("Move to").fill("parked");
  await shows(page, "There is no queue parked yet.");
  await press(page, "Move 1 message");
  await shows(page, "Moved 1 message.");
  assert.deepEqual(await bodies("parked"), ["poison"]);

  await page.getByLabel("The cause contains").clear();
  await page.getByLabel("First queue").fill("pay.bank");
  await press(page, "Retry…");
  await press(page, "Retry 1 message");
  await shows(page, "Sent back 1 message.");
  assert.deepEqual([await bodies("pay.bank"), await bodies("DLQ.pay")], [["of pay.bank"], ["of pay.card"]]);

  await page.getByRole("link", { name: "Recent traces" }).click();
  await page.getByRole("row", { name: /dead-letter pay\.bank/ }).waitFor();
});

test("the message list is live, and keeps its selector and page through a delete, a reload and Back", async (t) => {
  await fill("paged", 60);
  const page = await open(t, "/#/destination?name=paged");
  await page.getByRole("searchbox").fill("n > 0");
  await press(page, "Browse");
  await shows(page, "m25");
  await press(page, "Next");
  await shows(page, "m50");
  await press(page, "Next");
  await page.locator(".message summary", { hasText: "m51" }).click();
  await press(page, "Delete this one…");
  await press(page, "Delete 1 message");
  await shows(page, /^Page 3: 8 of 59 messages/);

  await page.getByRole("link", { name: "Store" }).click();
  await loaded(page, "Store");
  await page.goBack();
  await shows(page, /^Page 3: 8 of 59 messages/);
  await page.reload();
  await shows(page, /^Page 3: 8 of 59 messages/);
  assert.equal(await page.getByRole("searchbox").inputValue(), "n > 0");

  await api("POST", "messages/purge?destination=paged&selector=n=52");
  await shows(page, /^Page 3: 7 of 58 messages/);
  await page.locator(".message summary", { hasText: "m53" }).click();
  await api("POST", "messages/purge?destination=paged&selector=n=54");
  await shows(page, /holds still while a message is open/);
  await press(page, "Refresh");
  await shows(page, /^Page 3: 6 of 57 messages/);
});

test("a queue is created, exported, deleted and imported again", async (t) => {
  const page = await open(t, "/#/destinations?search=crates");
  await press(page, "Create…");
  await page.getByLabel("Name", { exact: true }).fill("/queue/crates");
  await press(page, "Create the queue");
  await page.getByRole("link", { name: "crates", exact: true }).click();
  await fill("crates", 2);
  await shows(page, "m1");
  const exported = await download(page, page.getByRole("link", { name: "Export" }));
  await press(page, "Delete the queue…");
  await shows(page.getByRole("dialog"), "2 messages");
  await press(page, "Delete");
  await shows(page, "There is no such queue now.");

  await page.goBack();
  await press(page, "Import…");
  const asWindowsSavesIt = Buffer.from(`\uFEFF${String(exported).replaceAll("\n", "\r\n")}`, "utf16le");
  const file = { name: "crates.jsonl", mimeType: "text/plain", buffer: asWindowsSavesIt };
  await page.getByLabel("File").setInputFiles(file);
  await press(page, "Import");
  await shows(page, "Imported 1 destination, 0 subscriptions and 2 messages.");

  for (const [only, outcome] of /** @type {const} */ ([["barrels", /^Imported 0 destinations.* 0 messages\.$/], ["crates", /Left out: 2 already there/]])) {
    await press(page, "Import…");
    await page.getByLabel("File").setInputFiles(file);
    await page.getByLabel("Only this destination").fill(only);
    await press(page, "Import");
    await shows(page, outcome);
  }
  assert.deepEqual(await bodies("crates"), ["m0", "m1"]);
});
