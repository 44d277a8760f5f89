// Making selectors, and warning of one that does not mean what it seems to.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { notice } from "../lib/widgets.js";

/** @import { Query } from "../lib/api.js" */
/** @import { Message, Messages } from "../lib/types.js" */

const CONVERT = "convert_string_expressions:";
const SAMPLE = 100;
const NUMBER_TYPES = new Set(["byte", "short", "int", "long", "float", "double"]);

/** @param {string} text */
export function quote(text) {
  return `'${text.replaceAll("'", "''")}'`;
}

/**
 * Narrows a selector by further conditions.
 * @param {string} selector
 * @param {(string | false)[]} conditions
 */
export function narrow(selector, conditions) {
  const more = conditions.filter(Boolean);
  if (more.length === 0) return selector;
  const prefix = selector.startsWith(CONVERT) ? CONVERT : "";
  const own = selector.slice(prefix.length);
  return prefix + [...more, ...(own ? [`(${own}${own.includes("--") ? "\n" : ""})`] : [])].join(" AND ");
}

/**
 * Finds the names that a selector compares with a number, and those that it compares with a text.
 * @param {string} selector
 */
function comparisons(selector) {
  const bare = selector.startsWith(CONVERT) ? "" : selector.replace(/'(?:[^']|'')*'/g, "''");
  /** @param {string} literal */
  const comparedWith = (literal) => {
    const name = String.raw`(?<![\p{L}\w$.])([\p{L}_$][\p{L}\w$]*)`;
    const pattern = String.raw`${name}\s*(?:[<>=]+|\s(?:NOT\s+)?(?:BETWEEN|LIKE|IN))[\s(]*${literal}|${literal}\s*[<>=]+\s*${name}`;
    return new Set([...bare.matchAll(new RegExp(pattern, "giu"))].map(([, before, after]) => before ?? after));
  };
  return { numbers: comparedWith(String.raw`(?<![\p{L}\w$])[-+]?\.?\d[\w.]*`), texts: comparedWith("''") };
}

/**
 * Warns if a selector compares a property with a value of another type than some of these messages have.
 * @param {string} selector
 * @param {Message[]} messages
 */
export function typeHint(selector, messages) {
  const { numbers, texts } = comparisons(selector);
  const properties = messages.flatMap((message) => message.properties ?? []);
  const text = properties.find(({ name, type }) => numbers.has(name) && type === "string");
  const number = properties.find(({ name, type = "" }) => texts.has(name) && NUMBER_TYPES.has(type));
  if (text) {
    return notice("warn", "The selector compares text with a number.", h("code", {}, text.name),
      " is text in some messages here, as all properties sent over STOMP are. Text never equals a number, so = matches none of them and <> matches all. Write ",
      h("code", {}, quote(text.value)), " in quotes, or begin the selector with ", h("code", {}, CONVERT), " to compare as numbers.");
  }
  return number && notice("warn", "The selector compares a number with text.", h("code", {}, number.name),
    ` is of the type ${number.type} in some messages here. A number never equals text, so write it without quotes.`);
}

/**
 * Is typeHint for the first messages of a listing, and the first that match.
 * @param {string} path
 * @param {Query} source
 * @param {string} selector
 * @param {AbortSignal} signal
 */
export async function sampledTypeHint(path, source, selector, signal) {
  const { numbers, texts } = comparisons(selector);
  if (numbers.size + texts.size === 0) return undefined;
  /** @type {Messages[]} */
  const pages = await Promise.all([get(path, { ...source, limit: SAMPLE, maxBody: 1 }, signal), get(path, { ...source, selector, limit: SAMPLE, maxBody: 1 }, signal)]);
  return typeHint(selector, pages.flatMap((page) => page.items));
}
