// The addresses of the console's views, and links to them.

import { h } from "./dom.js";
import { badge } from "./widgets.js";

/**
 * @param {string} view
 * @param {Record<string, string>} parameters
 */
export function address(view, parameters) {
  return `#/${view}?${new URLSearchParams(parameters)}`;
}

/** @param {string} destination such as queue://orders */
export function split(destination) {
  const [, kind = "queue", name] = /^(?:((?:temp-)?(?:queue|topic)):\/\/)?(.*)$/s.exec(destination) ?? [];
  return { kind, name, isQueue: kind.endsWith("queue") };
}

/** @param {string} destination */
export function destinationLink(destination) {
  const { kind, name, isQueue } = split(destination);
  return [
    badge(kind, isQueue ? "in" : "out", "kind"),
    h("a", { class: "name", href: address("destination", { name: destination }) }, name),
  ];
}

/**
 * @param {string} clientId
 * @param {string} name
 */
export function subscriptionLink(clientId, name) {
  return h("a", { class: "name", href: address("subscription", { clientId, name }) }, name);
}

/**
 * @param {string} id of a trace, a message or a correlation
 * @param {import("./dom.js").Child} label
 */
export function traceLink(id, label) {
  return h("a", { href: address("trace", { id }) }, label);
}
