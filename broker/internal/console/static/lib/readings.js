// The broker reports totals. Rates and charts come from the readings that this page has made.

/** How many readings a chart shows. */
const READINGS = 60;

/** How many readings a rate looks back, which evens out slow traffic. */
const SMOOTHING = 3;

// In seconds. Readings closer together give wild rates, and after a longer pause old ones would pass for recent.
const SHORTEST_GAP = 1;
const LONGEST_GAP = 30;

/** The latest readings of named figures. */
export class Readings {
  /** @type {Map<string, {time: number, value: number}[]>} */
  #series = new Map();

  /** @param {Iterable<[string, number]>} figures */
  record(figures) {
    const time = performance.now() / 1000;
    /** @param {{time: number}[]} readings */
    const age = (readings) => time - (readings.at(-1)?.time ?? -Infinity);
    for (const [name, readings] of this.#series) {
      if (age(readings) > LONGEST_GAP) this.#series.delete(name);
    }
    for (const [name, value] of figures) {
      const readings = this.#series.get(name) ?? [];
      if (age(readings) >= SHORTEST_GAP) this.#series.set(name, [...readings, { time, value }].slice(-READINGS));
    }
  }

  /** @param {string} name */
  levels(name) {
    return (this.#series.get(name) ?? []).map(({ value }) => value);
  }

  /**
   * Returns how fast a total grew, per second, up to each reading but the first.
   * @param {string} name
   */
  rates(name) {
    const readings = this.#series.get(name) ?? [];
    return readings.slice(1).map((to, i) => {
      const from = readings[Math.max(0, i + 1 - SMOOTHING)];
      return Math.max(0, to.value - from.value) / (to.time - from.time); // totals start again when the owner changes
    });
  }

  /** @param {string} name */
  rate(name) {
    return this.rates(name).at(-1);
  }
}
