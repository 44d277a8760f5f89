import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { api, open } from "./chromium.js";

test("@stomp/stompjs sends, receives and acknowledges over WebSocket", async (t) => {
  const page = await open(t, "/"); // the broker refuses sockets from other origins
  await page.evaluate(await readFile("node_modules/@stomp/stompjs/bundles/stomp.umd.js", "utf8"));
  const sent = { note: "colon: and \\ and\nnewline", text: "Grüße, 世界", bytes: [0, 255, 10, 0, 128] };

  const received = await page.evaluate(async ({ note, text, bytes }) => {
    /** @type {typeof import("@stomp/stompjs")} */
    const { Client } = Reflect.get(window, "StompJs");
    const client = new Client({ brokerURL: `ws://${location.host}/stomp`, reconnectDelay: 0 });
    /** @type {import("@stomp/stompjs").IMessage[]} */
    const messages = [];
    await new Promise((resolve, reject) => {
      client.onStompError = (frame) => reject(new Error(frame.headers.message));
      client.onWebSocketClose = (event) => reject(new Error(`the socket closed with ${event.code}`));
      client.onConnect = () => {
        const destination = "/queue/chat";
        client.watchForReceipt("acknowledged", resolve);
        client.subscribe(destination, (message) => {
          if (messages.push(message) === 2) message.ack({ receipt: "acknowledged" });
        }, { ack: "client" });
        client.publish({ destination, headers: { note, persistent: "true" }, body: text });
        client.publish({ destination, headers: { persistent: "true" }, binaryBody: new Uint8Array(bytes) });
      };
      client.activate();
    });
    await client.deactivate();
    return { note: messages[0].headers.note, text: messages[0].body, bytes: [...messages[1].binaryBody] };
  }, sent);

  assert.deepEqual(received, sent);
  const [{ waiting, inFlight, dequeued }] = (await api("GET", "destinations?destination=chat")).items;
  assert.deepEqual({ waiting, inFlight, dequeued }, { waiting: 0, inFlight: 0, dequeued: 2 });
});
