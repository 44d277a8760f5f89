// Some reads go to the bucket, and cost time and money. A view repeats them only so often.

const REST_FACTOR = 10;
const LONGEST_REST_MILLISECONDS = 30_000;

/** Keeps a repeated read to a tenth of the time, unless it is very slow. */
export class Pace {
  #notBefore = 0;

  get due() {
    return performance.now() >= this.#notBefore;
  }

  /**
   * @template Result
   * @param {() => Promise<Result>} read
   */
  async time(read) {
    const began = performance.now();
    const result = await read();
    const ended = performance.now();
    this.#notBefore = Math.min(began + REST_FACTOR * (ended - began), ended + LONGEST_REST_MILLISECONDS);
    return result;
  }
}
