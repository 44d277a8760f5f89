// Picking dead letters by why and where they died.

import { h, redraw } from "../lib/dom.js";
import { split } from "../lib/links.js";
import { field, textBox } from "../lib/widgets.js";
import { CAUSE, causeOf } from "./message.js";
import { quote } from "./selector.js";

/** @import { Message } from "../lib/types.js" */

const MOST_SUGGESTED = 50;
const SUGGESTED_LENGTH = 120;

/**
 * It appears once there are dead letters, and suggests what those have been seen to say.
 * @param {import("../lib/place.js").Place} place
 */
export function deadLetterFilter(place) {
  /**
   * @param {string} name
   * @param {string} label
   * @param {(letter: Message) => string} valueOf
   */
  function filter(name, label, valueOf) {
    const suggestions = h("datalist", { id: `${name}s` });
    /** @type {Set<string>} */
    const seen = new Set();
    return {
      parts: [field(label, place.bind(name, textBox({ list: suggestions.id }), "after")), suggestions],
      /** @param {Message[]} letters */
      suggest(letters) {
        for (const letter of letters) if (seen.size < MOST_SUGGESTED) seen.add(valueOf(letter));
        redraw(suggestions, [...seen].sort().map((value) => h("option", { value })));
      },
    };
  }
  const filters = [
    filter("cause", "The cause contains", (letter) => (causeOf(letter) ?? "").split("\n")[0].slice(0, SUGGESTED_LENGTH)),
    filter("origin", "First queue or topic", (letter) => (letter.originalDestination ?? "").replace("queue://", "")),
  ];
  const element = h("div", { class: "filters", hidden: !place.get("cause") && !place.get("origin") }, filters.flatMap(({ parts }) => parts));

  return {
    element,
    conditions: () => [
      place.get("cause") && `${CAUSE} LIKE ${quote(`%${place.get("cause").replace(/[%_!]/g, "!$&")}%`)} ESCAPE '!'`,
      place.get("origin") && `JMS_WeirMQ_OriginalDestination = ${quote(split(place.get("origin")).destination)}`,
    ],
    /** @param {Message[]} messages */
    learn(messages) {
      const letters = messages.filter((message) => causeOf(message) !== undefined);
      if (letters.length > 0) element.hidden = false;
      for (const { suggest } of filters) suggest(letters);
    },
  };
}
