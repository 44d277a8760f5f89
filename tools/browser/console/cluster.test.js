// Routes, subscriptions, clients, bridges, the history and rights.

import assert from "node:assert/strict";
import { test } from "node:test";
import { api, open } from "../chromium.js";
import { bodies, cluster, eventually, fill, loaded, mqtt, press, shows, stomp } from "./helpers.js";

// It takes 30 s to look stuck, which pass while the other tests run.
await fill("hung", 5);
const hung = await stomp(cluster[2].stomp, "sleeper", "SUBSCRIBE\nid:1\ndestination:/queue/hung\nack:client");

const LARGE = "orders.fulfilment.warehouse.europe.large";

test("the map has every path before any traffic, and a tried message lights its own", async (t) => {
  await api("POST", "destinations?destination=Consumer.ledger.VirtualTopic.Audit");
  const page = await open(t, "/#/routes");
  const orders = page.getByRole("region", { name: "Message flow" }).locator(".map > li", { has: page.getByRole("link", { name: "orders", exact: true }) });
  await shows(orders, /keeps what no route takes/);
  assert.deepEqual(await orders.getByRole("link").allTextContents(), [
    "orders",
    "audit", "VirtualTopic.Audit", "Consumer.ledger.VirtualTopic.Audit",
    LARGE, "audit", "VirtualTopic.Audit", "Consumer.ledger.VirtualTopic.Audit",
    "orders.fulfilment.warehouse.europe.small",
  ]);
  await shows(orders, "region = 'eu' AND channel IN ('web', 'shop', 'phone', 'partner') AND total >= 1000");
  await shows(orders.locator(".stop", { hasText: LARGE }), /keeps a copy/);
  await shows(orders.locator(".stop", { hasText: /^audit/ }), /keeps no copy/);

  await page.getByLabel("Destination", { exact: true }).fill("orders");
  await page.getByLabel("Headers and properties").fill("region=eu\nchannel = web\ntotal:int=5000");
  const copy = page.locator(".lit", { hasText: LARGE }).getByText("gets a copy");
  await copy.waitFor();
  await page.reload();
  await copy.waitFor();
  assert.deepEqual(await page.locator(".lit .name").allTextContents(), ["orders", LARGE, "audit", "VirtualTopic.Audit", "Consumer.ledger.VirtualTopic.Audit"]);
  assert.deepEqual(await page.locator(".lit", { hasText: "gets a copy" }).locator(".name").allTextContents(), [LARGE, "Consumer.ledger.VirtualTopic.Audit"]);
  assert.equal(await page.getByText("passed over", { exact: true }).count(), 2);

  const { id } = await api("POST", "messages", { destination: "orders" });
  await orders.locator(".label", { hasText: "region = '<img src=x>'" }).getByText("1 refused").waitFor();
  await page.goto(`/#/trace?id=${encodeURIComponent(id)}`);
  const refusal = page.locator(".span summary", { hasText: "region = '<img src=x>'" });
  await shows(refusal, "not routed");
  assert.match(await refusal.locator("code").innerText(), /^\S+-\w{10}$/); // its instance
});

test("a wide fan-out is folded on the map, and a send warns of it", async (t) => {
  await api("POST", "import", Array.from({ length: 30 }, (_, i) => JSON.stringify({ destination: `queue://shops.${10 + i}` })).join("\n"));
  const page = await open(t, "/#/routes");
  await shows(page, "10 more; filter to see them");
  await page.getByRole("searchbox").fill("shops.39");
  await page.getByRole("link", { name: "shops.39" }).waitFor();

  await page.goto("/#/destinations?search=shops.*");
  await shows(page, "shops.39");
  await press(page, "Send a message…");
  await page.getByLabel("Name", { exact: true }).fill("broadcast");
  await shows(page, "Send 30 copies");
});

test("subscriptions are searched and sorted, keep the focus on their row, and have a page", async (t) => {
  const subscribe = (/** @type {string} */ name) => api("POST", "import", { subscription: { clientId: "<b>till</b>", name, destination: `topic://stock.${name}` } });
  for (const name of ["b", "c"]) await subscribe(name);
  await api("POST", "messages", { destination: "topic://stock.c", body: "low" });

  const page = await open(t, "/#/subscriptions");
  await page.getByRole("searchbox").fill("TILL");
  await page.getByRole("row", { name: "stock.b" }).getByRole("button").focus();
  await subscribe("a");
  await shows(page, "stock.a");
  assert.match(await page.locator("tr:focus-within").innerText(), /stock\.b/);
  await press(page, "Waiting");
  await page.locator("tbody tr:first-child", { hasText: "stock.c" }).waitFor();

  await page.getByRole("link", { name: "Store" }).click();
  await page.getByRole("row", { name: /subscription ?c of the client <b>till<\/b> on topic ?stock\.c/ }).getByRole("link", { name: "c", exact: true }).click();
  await shows(page, /^offline/);
  await page.getByRole("link", { name: "stock.c" }).waitFor();
  await shows(page, "low");
  await press(page, "Delete the subscription…");
  await shows(page.getByRole("dialog"), "1 message");
  await press(page, "Delete");
  await shows(page, "There is no such subscription now.");
});

test("a long list keeps its filter and page, and falls back to its last page when it shrinks", async (t) => {
  await api("POST", "import", Array.from({ length: 101 }, (_, i) => JSON.stringify({ destination: `queue://many.${100 + i}` })).join("\n"));
  const page = await open(t, "/");
  await page.getByRole("searchbox").fill("MANY.");
  await shows(page, "1–50 of 101");
  await press(page, "Next");
  await shows(page, "51–100 of 101");
  await press(page, "Next");
  await page.getByRole("link", { name: "many.200" }).click();
  await loaded(page, "many.200");
  await page.goBack();
  await shows(page, "101–101 of 101");
  await api("DELETE", "destinations?destination=many.200");
  await shows(page, "51–100 of 100");
});

test("the history is searched, tells a message's life, and a replay undoes a purge once", async (t) => {
  for (const orderId of ["1016", "1017"]) {
    await api("POST", "messages", { destination: "sales", body: `order ${orderId} ${"x".repeat(5000)} end`, correlationId: `sale-${orderId}`, properties: [{ name: "orderId", value: orderId }] });
  }
  await api("POST", "messages/purge?destination=sales");
  await eventually(async () => (await api("GET", "history?destination=sales&event=purged")).items.length === 2);

  const page = await open(t, "/#/history");
  await page.getByLabel("Destination", { exact: true }).fill("sales");
  await page.getByLabel("Since").fill("1h");
  await page.getByLabel("Selector").fill("orderId = '1017'");
  await press(page, "Search");
  await shows(page, /^2 events/);
  await page.getByRole("link", { name: "sale-1017" }).first().click();
  await page.locator(".life").getByRole("row", { name: /purged.*root/ }).waitFor();
  await shows(page, "Nothing that you may read holds it now.");
  await page.locator(".life summary").click();
  await page.locator(".life pre", { hasText: "x end" }).waitFor();

  await page.goBack();
  await page.getByLabel("Event").selectOption("purged");
  await press(page, "Replay…");
  await press(page, "Replay 1 message");
  await shows(page, "Replayed 1 message.");
  assert.deepEqual((await bodies("sales")).map((body) => body.slice(0, 10)), ["order 1017"]);
  await press(page, "Replay…");
  await shows(page, /Left out: 1 that an earlier replay has sent/);
  assert.ok(await page.getByRole("button", { name: "Replay 0 messages" }).isDisabled());

  const without = await open(t, "/#/history", { at: `http://${process.env.FAR_HTTP}` });
  await shows(without, "No history is kept");
});

test("a reader is named, is offered no change, and is told of routes that are hidden", async (t) => {
  await api("POST", "messages", { destination: "public.news", body: "extra" });
  const page = await open(t, "/#/destination?name=public.news", { user: "reader" });
  await page.locator(".message summary").click();
  await shows(page, "reader (no changes)");
  assert.deepEqual(await page.getByRole("button").allTextContents(), ["Browse", "Download the body"]);
  for (const view of ["connections", "schedule", "history", "destinations"]) {
    await page.goto(`/#/${view}`);
    await page.locator(`nav [aria-current][href="#/${view}"]`).waitFor();
    await loaded(page);
    assert.deepEqual(await page.getByRole("button", { name: "…" }).allTextContents(), [], view);
  }
  await page.goto("/#/subscriptions");
  await shows(page, "No durable subscriptions that you may see");
  await page.goto("/#/routes");
  await shows(page.locator(".map > li", { hasText: "public.in" }), "Destinations that you may not read");
  assert.doesNotMatch(await page.locator("main").innerText(), /No routes|private/);
  await page.goto("/#/destination?name=hung");
  await shows(page, "You may not read this queue.");
});

test("a bridge shows its demand and its counts", async (t) => {
  const consumer = await stomp(process.env.FAR_STOMP ?? "", "remote", "SUBSCRIBE\nid:1\ndestination:/queue/far.jobs");
  await api("POST", "messages", { destination: "far.jobs", body: "crossed" });
  await consumer.receives("crossed");
  const page = await open(t, "/#/bridges");
  await shows(page, /^open since/);
  await page.getByRole("row", { name: /far\.jobs 1 0 1 0/ }).waitFor();
});

test("an MQTT client is listed and disconnected, and its session stays", async (t) => {
  await mqtt("pump-1", "pumps/#");
  const page = await open(t, "/#/connections?protocol=mqtt");
  const session = page.getByRole("region", { name: "MQTT sessions" }).getByRole("row", { name: "pump-1" });
  await shows(session, "connected");
  await shows(session, "pumps/#");
  await press(page, "Disconnect by user or client id…");
  await page.getByRole("dialog").getByRole("combobox").selectOption("clientId");
  await page.getByLabel("Name", { exact: true }).fill("pump-1");
  await press(page, "Disconnect 1 client");
  await shows(session, /^away since/);
});

test("a queue whose consumer hangs says so, and is paused, freed and resumed", async (t) => {
  const page = await open(t, "/#/destinations?search=hung");
  await shows(page, /^consumer stuck for/);
  await page.getByRole("link", { name: "hung" }).click();
  await press(page, "Pause…");
  await press(page, "Pause");
  await shows(page.locator("h1"), "paused");

  await press(page.getByRole("region", { name: "Why messages wait" }), "Disconnect…");
  await shows(page, /5 messages in flight will come back/);
  await press(page, "Disconnect 1 client");
  await shows(page, "No consumers");
  await eventually(async () => hung.socket.closed);

  const successor = await stomp(cluster[0].stomp, "awake", "SUBSCRIBE\nid:1\ndestination:/queue/hung");
  await press(page, "Resume…");
  assert.equal((await bodies("hung")).length, 5);
  await press(page, "Resume");
  await successor.receives("m4");
});
