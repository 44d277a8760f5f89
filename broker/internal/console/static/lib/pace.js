// Some reads go to the bucket, and cost time and money. A view repeats them only so often.

const REST_FACTOR = 10;

/** Keeps a repeated read to a tenth of the time. */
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
    this.#notBefore = began + REST_FACTOR * (performance.now() - began);
    return result;
  }
}
