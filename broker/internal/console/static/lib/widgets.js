// The pieces that views are made of.

import { h } from "./dom.js";
import { count } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {"in" | "out" | "good" | "warn" | "bad" | "plain"} Tone */

/**
 * @param {Child | Child[]} title
 * @param {Child} subtitle
 * @param {...Child} controls
 */
export function heading(title, subtitle, ...controls) {
  return h("div", { class: "heading" }, h("div", {}, h("h1", {}, title), h("p", {}, subtitle)), controls);
}

/**
 * @param {string} title
 * @param {Child[]} controls
 * @param {...Child} content
 */
export function card(title, controls, ...content) {
  return h("section", { class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title), controls), content);
}

/**
 * @param {string} label
 * @param {string} figure
 * @param {string} detail
 * @param {Child} [picture]
 */
export function tile(label, figure, detail, picture) {
  return h("div", { class: "card tile" }, h("h2", {}, label), h("strong", {}, figure), h("small", {}, detail), picture);
}

/**
 * @param {string} text
 * @param {Tone} tone
 * @param {string} [extraClass]
 */
export function badge(text, tone, extraClass = "") {
  return h("span", { class: `badge tone-${tone} ${extraClass}` }, text);
}

/**
 * Shows a figure, faintly if it is zero.
 * @param {number | undefined} value the API leaves out some zeros
 * @param {(value: number) => string} format
 */
export function figure(value, format = count) {
  return h("span", { class: !value && "zero" }, value || format === count ? format(value ?? 0) : "–");
}

/**
 * @param {string} title
 * @param {string} advice
 */
export function empty(title, advice) {
  return h("p", { class: "empty" }, h("strong", {}, title), advice);
}

/**
 * @param {Tone} tone
 * @param {string} title
 * @param {string} text
 */
export function notice(tone, title, text) {
  return h("p", { class: `notice tone-${tone}`, role: tone === "bad" && "alert" }, h("strong", {}, title), " ", text);
}

/** @param {unknown} error */
export function problem(error) {
  return notice("bad", "That failed.", error instanceof Error ? error.message : String(error));
}

/**
 * Lists names and values, without those that have no value.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  return h("dl", { class: "facts" },
    pairs.flatMap(([name, value]) => (value || value === "" ? [h("dt", {}, name), h("dd", {}, value)] : [])));
}

/**
 * @param {string} label
 * @param {Node} control
 */
export function field(label, control) {
  return h("label", { class: "field" }, h("span", {}, label), control);
}

/**
 * @param {string} label
 * @param {Record<string, string>} options their texts, by value
 * @param {string | null} chosen
 */
export function choice(label, options, chosen) {
  return h("select", { "aria-label": label },
    Object.entries(options).map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
}

/**
 * Makes the box that the "/" key leads to.
 * @param {string} label
 * @param {string | null} value
 */
export function searchBox(label, value) {
  return h("input", { type: "search", "aria-label": label, placeholder: label, "aria-keyshortcuts": "/", spellcheck: "false", value: value ?? "" });
}
