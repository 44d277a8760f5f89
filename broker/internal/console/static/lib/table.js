// Tables. The broker sorts and pages the long ones, so that their length costs the page nothing.

import { h, redraw } from "./dom.js";
import { count } from "./format.js";
import { button } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @import { Place } from "./place.js" */

const PAGE = 50;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child | Child[]} cell
 * @property {"number" | "chart" | "wide" | "address" | "actions"} [kind]
 * @property {string} [sort] what the API calls this order
 */

/**
 * On a narrow screen each row becomes a block, whose cells show their column's title.
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => unknown} identify
 * @param {{by: string, choose: (by: string) => void}} [sorting]
 */
export function table(columns, rows, identify, sorting) {
  const headings = columns.map(({ title, kind, sort }) => {
    if (!sort || !sorting) return h("th", { scope: "col", class: kind }, title);
    const direction = kind === "number" ? "descending" : "ascending";
    return h("th", { scope: "col", class: kind, "aria-sort": sort === sorting.by && direction }, button(title, () => sorting.choose(sort)));
  });
  return h("div", { class: "scroll", tabindex: 0 }, h("table", {},
    h("thead", {}, h("tr", {}, headings)),
    h("tbody", {}, rows.map((row) => h("tr", { "data-key": JSON.stringify(identify(row)) },
      columns.map(({ title, kind, cell }) => h("td", { class: kind, "data-title": title }, cell(row))))))));
}

/** Shows one page of a listing. Which page, and in what order, is part of the place. */
export class Pager {
  element = h("div");
  #place;
  #parameter;

  /**
   * @param {Place} place
   * @param {string} parameter differs between the listings of one view
   */
  constructor(place, parameter = "page") {
    this.#place = place;
    this.#parameter = parameter;
  }

  get #page() {
    return Math.min(1e6, Math.max(1, parseInt(this.#place.get(this.#parameter)) || 1));
  }

  get query() {
    return { offset: (this.#page - 1) * PAGE, limit: PAGE };
  }

  /** @param {string} usual */
  sorting(usual) {
    return { by: this.#place.get("sort") || usual, choose: (/** @type {string} */ sort) => this.#place.set({ sort, [this.#parameter]: "" }) };
  }

  /** @param {number} page */
  #turnTo(page) {
    this.#place.set({ [this.#parameter]: page > 1 ? String(page) : "" });
  }

  /**
   * @param {number} total
   * @param {Node} rows
   * @param {Node} whenEmpty
   */
  show(total, rows, whenEmpty) {
    const page = this.#page;
    const last = Math.max(1, Math.ceil(total / PAGE));
    if (page > last) {
      this.#turnTo(last); // the listing has shrunk
      return;
    }
    redraw(this.element, total > 0 ? rows : whenEmpty,
      last > 1 && pageButtons(`${count((page - 1) * PAGE + 1)}–${count(Math.min(total, page * PAGE))} of ${count(total)}`,
        page > 1 && (() => this.#turnTo(page - 1)), page < last && (() => this.#turnTo(page + 1))));
  }
}

/** The pages of a listing that goes by cursors. The place has where each page after the first began. */
export class Trail {
  #place;

  /** @param {Place} place */
  constructor(place) {
    this.#place = place;
  }

  get #cursors() {
    return this.#place.get("after").split(" ").filter(Boolean);
  }

  get after() {
    return this.#cursors.at(-1);
  }

  back() {
    this.#place.set({ after: this.#cursors.slice(0, -1).join(" ") });
  }

  /**
   * @param {string} text
   * @param {string | undefined} next
   */
  buttons(text, next) {
    const cursors = this.#cursors;
    return pageButtons(cursors.length > 0 || next ? `Page ${cursors.length + 1}: ${text}` : text,
      cursors.length > 0 && (() => this.back()), Boolean(next) && (() => this.#place.set({ after: [...cursors, next].join(" ") })));
  }
}

/**
 * @param {string} text
 * @param {false | (() => void)} previous
 * @param {false | (() => void)} next
 */
function pageButtons(text, previous, next) {
  return h("div", { class: "pager" }, h("span", {}, text),
    (previous || next) && [button("Previous", () => previous && previous(), { disabled: !previous }), button("Next", () => next && next(), { disabled: !next })]);
}
