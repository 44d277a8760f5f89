// The instances that share the store.

import { get } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { bytes, duration, secondsSince, time } from "../lib/format.js";
import { table } from "../lib/table.js";
import { badge, card, empty, facts, figure, heading, notice, tile } from "../lib/widgets.js";

/** @import { Caller, Confirmation, Departure, Instance, OpenView, Overview, Page } from "../lib/types.js" */

/** @type {OpenView} */
export function instancesView() {
  const list = h("div");
  const confirmation = h("div", { class: "stack" });
  const departures = h("div");
  const release = h("div", { class: "padded" });
  return {
    title: "Instances",
    content: [
      heading("Instances", "All serve clients. The owner also orders the messages and writes to the store, and any other can take its place."),
      confirmation,
      card("Cluster", [], list),
      card("Departures and takeovers", [], departures),
      card("This page's instance and login", [], release),
    ],
    async load(signal, overview, me) {
      redraw(release, facts(aboutCaller(me)));
      /** @type {Page<Instance>} */
      const { items } = await get("instances", {}, signal);
      const owner = items.find((i) => i.owner);
      redraw(confirmation, owner?.confirmation && describe(owner.confirmation));
      redraw(list, table(columns(overview, owner), items, (i) => i.id));
      redraw(departures, overview.departures
        ? table(departureColumns(items), overview.departures, (d) => [d.instance, d.epoch ?? d.time])
        : empty("None", "No running instance has seen another leave."));
    },
  };
}

/** @param {Departure} departure */
export function describeDeparture({ instance, graceful, successor, epoch }) {
  if (!successor) return graceful ? "stopped." : "lost its link to the owner.";
  if (successor === instance) return `recovered the shard afresh, in epoch ${epoch}.`;
  return `${graceful ? "stopped and handed over" : "stopped answering"}, and ${successor} took over, in epoch ${epoch}.`;
}

/**
 * @param {Instance[]} present
 * @returns {import("../lib/table.js").Column<Departure>[]}
 */
function departureColumns(present) {
  return [
    { title: "Time", cell: (d) => time(d.time) },
    {
      title: "Instance",
      cell: (d) => [h("code", { class: "name" }, d.instance), d.graceful ? badge("left", "plain") : badge("lost", "bad"), present.some(({ id }) => id === d.instance) && badge("is back", "good")],
    },
    { title: "What happened", kind: "wide", cell: (d) => `${d.successor ? "The owner" : "It"} ${describeDeparture(d)}` },
  ];
}

/**
 * @param {Caller} me
 * @returns {[string, import("../lib/dom.js").Child][]}
 */
function aboutCaller({ release, user, groups, whyNot }) {
  return [
    ["version", release.version],
    ["commit", release.commit && release.commit + (release.modified ? ", modified" : "")],
    ["storage formats", release.formats.join(", ")],
    ["link", `version ${release.link}, with ${release.features.join(", ")}`],
    ["user", user],
    ["groups", groups.join(", ") || undefined],
    ["no changes", whyNot],
  ];
}

/** @param {Confirmation} confirmation */
function describe({ mode, standby, fallback, tailBytes, tailAge, lostTails = [] }) {
  return [
    ...lostTails.map((lost) => notice("bad", `On ${new Date(lost.noticed).toLocaleString()} an owner took over without the standby, ${lost.standby}.`,
      "What was confirmed just before may be lost. If the standby came back, those messages are in the queue lost+found.")),
    fallback && notice("warn", "The bucket confirms in place of a standby, which is slower.", `The reason: ${fallback}.`),
    h("div", { class: "tiles" },
      tile("Confirmed by", mode === "standby" && !fallback ? "the standby" : "the bucket", standby ?? `--confirm ${mode}`),
      mode === "standby" && tile("Not yet in the bucket", bytes(tailBytes), tailBytes > 0 ? `the oldest for ${tailAge.toFixed(1)} s` : "the bucket has all that was confirmed")),
  ];
}

/**
 * @param {Overview} overview
 * @param {Instance | undefined} owner
 * @returns {import("../lib/table.js").Column<Instance>[]}
 */
function columns(overview, owner) {
  /** @param {Instance} i */
  const differs = (i) => owner && i.configDigest && i.configDigest !== owner.configDigest;
  return [
    {
      title: "Instance",
      kind: "wide",
      cell: (i) => [h("code", { class: "name" }, i.id), i.owner && badge("owner", "in"), i.id === owner?.confirmation?.standby && badge("standby", "in"),
        owner && i.confirm !== owner.confirm && badge(`--confirm ${i.confirm} is not in force`, "warn"),
        i.id === overview.instance && badge("serves this page", "plain")],
    },
    { title: "State", kind: "wide", cell: (i) => (i.problem ? [badge("not ready", "bad"), " ", i.problem] : badge("ready", "good")) },
    { title: "Peer address", kind: "address", cell: (i) => i.address },
    { title: "Zone", cell: (i) => i.zone },
    { title: "Version", cell: (i) => i.version },
    { title: "Configuration", cell: (i) => [h("code", {}, i.configDigest.slice(0, 12)), differs(i) && [" ", badge("not the owner's", "warn")]].flat() },
    { title: "Epoch", kind: "number", cell: (i) => figure(i.epoch) },
    { title: "Up for", kind: "number", cell: (i) => figure(i.version ? secondsSince(i.started, overview.time) : 0, duration) },
    { title: "Connections", kind: "number", cell: (i) => figure(i.connections) },
  ];
}
