// The instances that share the store.

import { get } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { table } from "../lib/table.js";
import { badge, card, figure, heading } from "../lib/widgets.js";

/** @import { Instance, OpenView, Overview, Page } from "../lib/types.js" */

/** @type {OpenView} */
export function instancesView() {
  const list = h("div");
  return {
    title: "Instances",
    content: [
      heading("Instances", "All serve clients. The owner also orders the messages and writes to the store, and any other can take its place."),
      card("Cluster", [], list),
    ],
    async load(signal, overview) {
      /** @type {Page<Instance>} */
      const { items } = await get("instances", {}, signal);
      redraw(list, table(columns(overview, items.find((i) => i.owner)), items));
    },
  };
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
      cell: (i) => [h("code", { class: "name" }, i.id), i.owner && badge("owner", "in"), i.id === overview.instance && badge("serves this page", "plain")],
    },
    { title: "State", kind: "wide", cell: (i) => (i.problem ? [badge("not ready", "bad"), " ", i.problem] : badge("ready", "good")) },
    { title: "Peer address", cell: (i) => i.address },
    { title: "Version", cell: (i) => i.version },
    { title: "Configuration", cell: (i) => [h("code", {}, i.configDigest.slice(0, 12)), differs(i) && [" ", badge("not the owner's", "warn")]].flat() },
    { title: "Epoch", kind: "number", cell: (i) => figure(i.epoch) },
    { title: "Up for", kind: "number", cell: (i) => figure(i.version ? (Date.parse(overview.time) - Date.parse(i.started)) / 1000 : 0, duration) },
    { title: "Connections", kind: "number", cell: (i) => figure(i.connections) },
  ];
}
