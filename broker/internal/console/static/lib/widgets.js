// The pieces that views are made of.

import { Doubt } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {"in" | "out" | "good" | "warn" | "bad" | "plain"} Tone */

/**
 * @param {Child | Child[]} title
 * @param {Child | Child[]} subtitle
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
 * Makes a button that a refresh never takes for another.
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {import("./dom.js").Attributes} [attributes]
 */
export function button(label, onclick, attributes) {
  return h("button", { type: "button", "data-key": label, onclick, ...attributes }, label);
}

export const DANGER = { class: "danger" };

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
 * @param {...(Child | Child[])} text
 */
export function notice(tone, title, ...text) {
  return h("p", { class: `notice tone-${tone}`, role: tone === "bad" && "alert" }, h("strong", {}, title), " ", ...text);
}

/** @param {unknown} error */
export function problem(error) {
  if (!(error instanceof Doubt)) return notice("bad", "That failed.", textOf(error));
  return notice("warn", "It is not known whether that took effect.", sentence(error.message), " Look before you do it again.");
}

/** @param {unknown} error */
export function textOf(error) {
  return sentence(error instanceof Error ? error.message : String(error));
}

/** @param {string} text as the API words it, without a capital or a full stop */
export function sentence(text) {
  return text.replace(/^(the|this|that|there|no|an?|it|user|over|destination|property|invalid)\b/, (word) => word[0].toUpperCase() + word.slice(1)).replace(/[^.]$/, "$&.");
}

/**
 * Lists what only the command line can do.
 * @param {[string, string][]} commands each with what it is for
 */
export function commandList(commands) {
  return h("ul", { class: "commands" }, commands.map(([command, purpose]) => h("li", {}, h("code", {}, command), h("span", { class: "muted" }, purpose))));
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
 * @param {HTMLInputElement} checkbox
 */
export function tick(label, checkbox) {
  return h("label", { class: "check" }, checkbox, label);
}

/**
 * @param {string} label
 * @param {Record<string, string>} options their texts, by value
 * @param {string} [chosen]
 */
export function choice(label, options, chosen) {
  return h("select", { "aria-label": label },
    Object.entries(options).map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
}

/**
 * Makes the box that the "/" key leads to.
 * @param {string} label
 * @param {string} [value]
 */
export function searchBox(label, value = "") {
  return h("input", { type: "search", "aria-label": label, placeholder: label, "aria-keyshortcuts": "/", spellcheck: "false", value });
}

/** @param {import("./dom.js").Attributes} [attributes] */
export function textBox(attributes) {
  return h("input", { spellcheck: "false", autocapitalize: "off", ...attributes });
}

/**
 * Makes a form that stays on the page.
 * @param {string} style its class
 * @param {() => void} submit
 * @param {...(Child | Child[])} content
 */
export function form(style, submit, ...content) {
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    submit();
  }
  return h("form", { class: style, onsubmit }, ...content);
}
