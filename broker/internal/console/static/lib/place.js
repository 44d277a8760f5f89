// Where the operator is. A view keeps its filters, order and page here, and so in the address, for reload, Back and links.

import { address } from "./links.js";

export class Place {
  #view;
  #parameters;
  #hash = location.hash;

  /**
   * @param {string} view
   * @param {string} query
   * @param {() => void} refresh loads the view again
   */
  constructor(view, query, refresh) {
    this.#view = view;
    this.#parameters = new URLSearchParams(query);
    this.refresh = refresh;
  }

  /** @param {string} name */
  get(name) {
    return this.#parameters.get(name) ?? "";
  }

  /** @param {Record<string, string>} values of which an empty one removes its parameter */
  set(values) {
    if (location.hash !== this.#hash) return; // the operator has gone on to another view
    for (const [name, value] of Object.entries(values)) this.#parameters.set(name, value);
    history.replaceState(history.state, "", address(this.#view, Object.fromEntries(this.#parameters)));
    this.#hash = location.hash;
    this.refresh();
  }

  /**
   * Makes a control show and change a filter. A change goes back to the first page.
   * @template {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Control
   * @param {string} name
   * @param {Control} control
   * @param {string} page the parameter of the listing that it filters
   */
  bind(name, control, page = "page") {
    control.value = this.get(name);
    control.oninput = () => this.set({ [name]: control.value.trim(), [page]: "" });
    return control;
  }
}
