// The broker reports totals. Rates and charts come from the readings that this page has made.

/** How many readings a chart shows. */
const READINGS = 60;

// In milliseconds. Readings closer together give wild rates, and after a longer pause old ones would pass for recent.
const SHORTEST_GAP = 1000;
const LONGEST_GAP = 30_000;

/** The latest readings of named figures. Names that a reading lacks are forgotten. */
export class History {
  /** @type {number[]} */
  #times = [];
  /** @type {Map<string, number[]>} */
  #values = new Map();

  /** @param {Iterable<[string, number]>} figures */
  record(figures) {
    const now = performance.now();
    const gap = now - (this.#times.at(-1) ?? -Infinity);
    if (gap < SHORTEST_GAP) return;
    const earlier = gap > LONGEST_GAP ? undefined : this.#values;
    keep(this.#times, now);
    this.#values = new Map();
    for (const [name, value] of figures) this.#values.set(name, keep(earlier?.get(name) ?? [], value));
  }

  /** @param {string} name */
  levels(name) {
    return this.#values.get(name) ?? [];
  }

  /**
   * Returns how fast a total grew, per second, up to each reading. Each rate spans
   * a few readings, which evens out slow traffic. Totals start again when the owner changes.
   * @param {string} name
   */
  rates(name) {
    return this.levels(name).slice(1).map((_, i) => this.#rateAt(name, i + 1));
  }

  /** @param {string} name */
  rate(name) {
    const last = this.levels(name).length - 1;
    return last > 0 ? this.#rateAt(name, last) : undefined;
  }

  /**
   * @param {string} name
   * @param {number} end
   */
  #rateAt(name, end) {
    const totals = this.levels(name);
    const start = Math.max(0, end - 3);
    const skipped = this.#times.length - totals.length;
    const seconds = (this.#times[skipped + end] - this.#times[skipped + start]) / 1000;
    return Math.max(0, totals[end] - totals[start]) / seconds;
  }
}

/**
 * @param {number[]} values
 * @param {number} value
 */
function keep(values, value) {
  if (values.push(value) > READINGS) values.shift();
  return values;
}
