// Calls to /api/v1.

/** @typedef {Record<string, string | number | boolean | undefined>} Query */
/** @typedef {"POST" | "DELETE"} Method */

/** An answer other than success. Its status is 0 if there was no answer at all. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** A change that may or may not have been made. */
export class Doubt extends Error {}

/**
 * @param {unknown} error
 * @param {...number} statuses
 * @returns {error is Refusal}
 */
export function refusedWith(error, ...statuses) {
  return error instanceof Refusal && statuses.includes(error.status);
}

/**
 * @template Reply
 * @param {string} path
 * @param {Query} query
 * @param {AbortSignal} [signal]
 * @returns {Promise<Reply>}
 */
export function get(path, query, signal) {
  return call(path, query, { signal }).then(read);
}

/**
 * Asks something that changes nothing, such as a dry run, with another method than GET.
 * @template Reply
 * @param {Method} method
 * @param {string} path
 * @param {Query} query
 * @param {AbortSignal} signal
 * @param {object} [body]
 * @returns {Promise<Reply>}
 */
export function consult(method, path, query, signal, body) {
  return call(path, query, { method, signal, body: JSON.stringify(body) }).then(read);
}

/**
 * @template Reply
 * @param {Method} method
 * @param {string} path
 * @param {Query} query
 * @param {object | string} [body]
 * @returns {Promise<Reply>}
 */
export function change(method, path, query, body) {
  return call(path, query, { method, body: typeof body === "string" ? body : JSON.stringify(body) }).then(read).catch(doubt);
}

/** Makes an id by which the broker knows several requests to belong together. randomUUID would need HTTPS. */
export const randomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * Throws again, as a Doubt if the failure does not show that nothing happened.
 * @param {unknown} error
 * @returns {never}
 */
export function doubt(error) {
  if (refusedWith(error, 0)) throw new Doubt("The broker's answer did not arrive.");
  throw refusedWith(error, 502, 503, 504) ? new Doubt(error.message) : error;
}

/**
 * Posts a request whose answer is JSON Lines, and gives each as it comes.
 * @template Line
 * @param {string} path
 * @param {Query} query
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Line>}
 */
export async function* follow(path, query, signal) {
  const { body } = await call(path, query, { method: "POST", signal });
  try {
    for await (const line of lines(/** @type {ReadableStream} */ (body), "utf-8")) yield JSON.parse(line);
  } catch {
    noAnswer();
  }
}

/**
 * @param {ReadableStream} stream
 * @param {string} encoding
 */
export async function* lines(stream, encoding) {
  const reader = stream.pipeThrough(new TextDecoderStream(encoding, { fatal: true })).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const parts = chunk.value.split("\n");
    parts[0] = rest + parts[0];
    rest = parts.pop() ?? "";
    yield* parts;
  }
  if (rest) yield rest;
}

/**
 * Is relative, so that a proxy may add a prefix, but without a login in the page's address, which fetch refuses.
 * @param {string} path
 * @param {Query} query
 */
export function apiAddress(path, query) {
  const url = new URL(`api/v1/${path}`, location.origin + location.pathname);
  for (const [name, value] of Object.entries(query)) {
    if (value || value === 0) url.searchParams.set(name, String(value));
  }
  return url.href;
}

/**
 * @param {string} path
 * @param {Query} query
 * @param {RequestInit} request
 */
async function call(path, query, request) {
  const response = await fetch(apiAddress(path, query), request).catch(noAnswer);
  if (response.ok) return response;
  const reply = await response.json().catch(() => ({})); // a proxy's error page is not JSON
  throw new Refusal(response.status, reply.error ?? `The answer was HTTP ${response.status} ${response.statusText}.`);
}

/** @param {Response} response */
function read(response) {
  return response.status === 204 ? undefined : response.json().catch(noAnswer);
}

/** @returns {never} */
function noAnswer() {
  throw new Refusal(0, "The broker does not answer.");
}
