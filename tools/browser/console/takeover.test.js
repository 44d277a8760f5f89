import { test } from "node:test";
import { api, login, open } from "../chromium.js";
import { cluster, press, shows } from "./helpers.js";

test("when the owner is killed, its own page is not live, and a survivor's tells of the takeover", async (t) => {
  /** @type {{id: string}[]} */
  const [owner] = (await api("GET", "instances")).items;
  const ids = await Promise.all(cluster.map(async ({ http }) => (await (await fetch(`http://${http}/api/v1/me`, { headers: login("root") })).json()).instance));
  const victim = cluster[ids.indexOf(owner.id)];
  const survivor = cluster[ids.findIndex((id) => id !== owner.id)];
  const doomed = await open(t, "/#/instances", { at: `http://${victim.http}` });
  const page = await open(t, "/#/store", { at: `http://${survivor.http}` });
  await shows(doomed, "standby");

  process.kill(victim.pid, "SIGKILL");
  await shows(doomed, "Not live");
  await shows(page, new RegExp(`The owner was lost .* ${owner.id} stopped answering`));
  await page.locator("#pulse.tone-warn", { hasText: "needs a look" }).waitFor();
  await page.getByRole("link", { name: "See the instances" }).click();
  await page.getByRole("region", { name: "Departures and takeovers" }).getByRole("row", { name: new RegExp(`${owner.id} ?lost.*took over`) }).waitFor();
  await press(page, "Dismiss");
  await page.locator("#pulse.tone-good").waitFor();
});
