// Tables. The broker sorts and pages the long ones, so that their length costs the page nothing.

import { h, redraw } from "./dom.js";
import { count } from "./format.js";

const PAGE = 50;

/** @typedef {import("./dom.js").Child} Child */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child | Child[]} cell
 * @property {"number" | "chart" | "wide" | "actions"} [kind]
 * @property {string} [sort] what the API calls this order
 */

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {{by: string, choose: (by: string) => void}} [sorting]
 */
export function table(columns, rows, sorting) {
  const headings = columns.map(({ title, kind, sort }) => {
    if (!sort || !sorting) return h("th", { scope: "col", class: kind }, title);
    const direction = kind === "number" ? "descending" : "ascending";
    return h("th", { scope: "col", class: kind, "aria-sort": sort === sorting.by && direction },
      h("button", { onclick: () => sorting.choose(sort) }, title));
  });
  return h("div", { class: "scroll" }, h("table", {},
    h("thead", {}, h("tr", {}, headings)),
    h("tbody", {}, rows.map((row) => h("tr", {}, columns.map(({ kind, cell }) => h("td", { class: kind }, cell(row))))))));
}

/** Shows one page of a listing, and remembers which. */
export class Pager {
  element = h("div");
  #offset = 0;
  #refresh;

  /** @param {() => void} refresh */
  constructor(refresh) {
    this.#refresh = refresh;
  }

  get query() {
    return { offset: this.#offset, limit: PAGE };
  }

  /** @param {number} offset */
  turnTo(offset) {
    this.#offset = offset;
    this.#refresh();
  }

  /**
   * @param {number} total
   * @param {Node} rows
   * @param {Node} whenEmpty
   */
  show(total, rows, whenEmpty) {
    const offset = this.#offset;
    if (offset > 0 && offset >= total) {
      this.turnTo(0); // the listing has shrunk
      return;
    }
    redraw(this.element, total > 0 ? rows : whenEmpty,
      total > PAGE && h("div", { class: "pager" },
        `${count(offset + 1)}–${count(Math.min(total, offset + PAGE))} of ${count(total)}`,
        h("button", { disabled: offset === 0, onclick: () => this.turnTo(offset - PAGE) }, "Previous"),
        h("button", { disabled: offset + PAGE >= total, onclick: () => this.turnTo(offset + PAGE) }, "Next")));
  }
}
