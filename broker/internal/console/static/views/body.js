// A message's body. Listings have only its start, so the rest is fetched when somebody looks.

import { h, redraw } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { hexDump, layOut } from "../lib/pretty.js";
import { button, problem } from "../lib/widgets.js";

/** @import { Message } from "../lib/types.js" */

/** @typedef {(maxBody: number) => Promise<Message | undefined>} Refetch */

const MOST_TEXT = 1 << 20;
const MOST_DUMPED = 1 << 16;
const WHOLE = 2 ** 31 - 1;

/** @param {Message} message */
export function isBinary({ body, bodyBase64, encoding = "" }) {
  return body === undefined && bodyBase64 !== undefined && encoding !== "jms-empty";
}

/** @param {Message} message */
function bytesOf({ payloadBase64, bodyBase64 }) {
  const text = atob(payloadBase64 ?? bodyBase64 ?? "");
  return new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
}

/**
 * @param {Message} listed
 * @param {Refetch} refetch
 */
export function bodyPanel(listed, refetch) {
  const element = h("div", { class: "body", "data-own": true });
  let message = listed;
  let asSent = false;

  /** @param {unknown} [failure] */
  function draw(failure) {
    const binary = isBinary(message);
    const content = binary ? bytesOf(message) : new TextEncoder().encode(message.body);
    const laidOut = !binary && !message.truncated && layOut(message.body ?? "");
    const shown = binary ? Math.min(content.length, MOST_DUMPED) : content.length;
    const form = [message.encoding ?? "text", laidOut && !asSent && `laid out as ${laidOut.language}`,
      message.truncated || shown < content.length ? `the first ${bytes(shown)}; download it for the rest` : bytes(shown)];
    redraw(element,
      h("h3", {}, `Body (${form.filter(Boolean).join(", ")})`),
      h("pre", { class: binary && "dump", tabindex: 0 }, binary ? hexDump(content.subarray(0, shown)) : laidOut && !asSent ? laidOut.text : message.body),
      h("div", { class: "row" },
        laidOut && button(asSent ? "Lay it out" : "Show as sent", toggle, { "data-key": "layout" }),
        shown > 0 && button("Download the body", () => download(laidOut ? laidOut.language.toLowerCase() : "txt").catch(draw))),
      Boolean(failure) && problem(failure));
  }

  function toggle() {
    asSent = !asSent;
    draw();
  }

  /** @param {number} maxBody */
  async function fetchMore(maxBody) {
    const found = message.truncated ? await refetch(maxBody) : message;
    if (!found) throw new Error("The message is no longer here, so the rest of its body cannot be read.");
    return found;
  }

  /** @param {string} textExtension */
  async function download(textExtension) {
    const whole = await fetchMore(WHOLE);
    const href = URL.createObjectURL(new Blob([isBinary(whole) ? bytesOf(whole) : whole.body ?? ""], { type: "application/octet-stream" }));
    h("a", { href, download: `${(whole.id ?? "body").replace(/[^\w-]+/g, "_")}.${isBinary(whole) ? "bin" : textExtension}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  draw();
  return {
    element,
    /** Fetches as much as a page can show. */
    async complete() {
      if (message !== listed) return;
      try {
        message = await fetchMore(isBinary(listed) ? MOST_DUMPED : MOST_TEXT);
        draw();
      } catch (error) {
        draw(error);
      }
    },
  };
}
