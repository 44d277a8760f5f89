import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { api, open } from "./chromium.js";

test("rhea sends, receives and accepts AMQP messages over WebSocket", async (t) => {
  const page = await open(t, "/"); // the broker refuses sockets from other origins
  await page.evaluate(await readFile("node_modules/rhea/dist/rhea-umd.js", "utf8"));
  const sent = ["Grüße, 世界", { nested: [1, true, null] }, "x".repeat(300_000)];

  const received = await page.evaluate((bodies) => {
    /** @type {import("rhea").Container} */
    const rhea = Reflect.get(window, "rheaUmd");
    const dial = rhea.websocket_connect(WebSocket)(`ws://${location.host}/amqp`, ["binary", "AMQPWSB10", "amqp"], {});
    const address = { host: location.hostname, port: Number(location.port) };
    const connection = rhea.connect({ ...address, connection_details: () => ({ ...address, ...dial() }), reconnect: false });
    /** @type {unknown[]} */
    const seen = [];
    return new Promise((resolve, reject) => {
      connection.on("disconnected", () => reject(new Error("the socket closed")));
      connection.on("connection_close", () => resolve(seen));
      connection.open_receiver("letters").on("message", (context) => {
        if (seen.push(context.message.body) === bodies.length) setTimeout(() => connection.close());
      });
      connection.open_sender("letters").once("sendable", (context) => {
        for (const body of bodies) context.sender.send({ body, durable: true });
      });
    });
  }, sent);

  assert.deepEqual(received, sent);
  const [{ waiting, inFlight, dequeued }] = (await api("GET", "destinations?destination=letters")).items;
  assert.deepEqual({ waiting, inFlight, dequeued }, { waiting: 0, inFlight: 0, dequeued: sent.length });
});
