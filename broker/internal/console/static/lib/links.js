// The addresses of the console's views, and links to them.

import { h } from "./dom.js";
import { badge } from "./widgets.js";

/**
 * @param {string} view
 * @param {Record<string, string>} parameters
 */
export function address(view, parameters) {
  return `#/${view}?${new URLSearchParams(Object.entries(parameters).filter(([, value]) => value))}`.replace(/\?$/, "");
}

/**
 * Reads a destination in any way that the broker would: queue://orders, /queue/orders or a bare name.
 * @param {string} text
 * @param {string} bareKind
 */
export function split(text, bareKind = "queue") {
  const [, scheme, folder, name] = /^(?:((?:temp-)?(?:queue|topic)):\/\/|\/((?:temp-)?(?:queue|topic))\/)?(.*)$/s.exec(text) ?? [];
  const kind = scheme ?? folder ?? bareKind;
  return { kind, name, destination: `${kind}://${name}`, isQueue: kind.endsWith("queue"), isMany: /,|(^|\.)[*>](\.|$)/.test(name) };
}

/**
 * Reports whether a pattern, or a list of names and patterns, covers a destination.
 * @param {string} list
 * @param {string} destination
 */
export function covers(list, destination) {
  const { kind, name } = split(list);
  const one = split(destination);
  const words = one.name.split(".");
  return name.split(",").map((part) => split(part.trim(), kind)).some((pattern) => {
    const wanted = pattern.name.split(".");
    const rest = wanted.indexOf(">");
    return pattern.kind === one.kind && (rest < 0 ? wanted.length === words.length : rest <= words.length)
      && wanted.slice(0, rest < 0 ? undefined : rest).every((word, i) => word === "*" || word === words[i]);
  });
}

/**
 * Lets a line end after each of a name's dots.
 * @param {string} name
 */
export function breakable(name) {
  return name.split(/(?<=\.)/).flatMap((word) => [word, h("wbr")]);
}

/** @param {string} destination */
export function destinationLink(destination) {
  const { kind, name, isQueue, isMany } = split(destination);
  return [
    badge(kind, isQueue ? "in" : "out", "kind"),
    h(isMany ? "span" : "a", { class: "name", href: !isMany && address("destination", { name: destination }) }, breakable(name)),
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
 * @param {string} view
 * @param {Record<string, string>} parameters
 * @param {import("./dom.js").Child} label
 */
export function viewLink(view, parameters, label) {
  return h("a", { href: address(view, parameters) }, label);
}

/**
 * @param {string} id of a trace, a message or a correlation
 * @param {import("./dom.js").Child} label
 */
export function traceLink(id, label) {
  return viewLink("trace", { id }, label);
}
