// Calls to /api/v1.

/** @typedef {Record<string, string | number | undefined>} Query */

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

/**
 * @template Reply
 * @param {string} path
 * @param {Query} query
 * @param {AbortSignal} [signal]
 * @returns {Promise<Reply>}
 */
export function get(path, query, signal) {
  return call(path, query, { signal });
}

/**
 * @template Reply
 * @param {"POST" | "DELETE"} method
 * @param {string} path
 * @param {Query} query
 * @param {object} [body]
 * @returns {Promise<Reply>}
 */
export function change(method, path, query, body) {
  return call(path, query, { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
}

/**
 * @param {string} path
 * @param {Query} query
 * @param {RequestInit} request
 */
async function call(path, query, request) {
  // Relative, so that a proxy may add a prefix, but without a login in the page's address, which fetch refuses.
  const url = new URL(`api/v1/${path}`, location.origin + location.pathname);
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined && value !== "") url.searchParams.set(name, String(value));
  }
  const response = await fetch(url, request).catch(() => {
    throw new Refusal(0, "The broker does not answer.");
  });
  if (response.ok) return response.status === 204 ? undefined : response.json();
  const reply = await response.json().catch(() => ({})); // a proxy's error page is not JSON
  throw new Refusal(response.status, reply.error ?? `The answer was HTTP ${response.status} ${response.statusText}.`);
}
