// The messages that wait for their time.

import { h, redraw } from "../lib/dom.js";
import { split } from "../lib/links.js";
import { learnRights, SOMEWHERE } from "../lib/rights.js";
import { heading } from "../lib/widgets.js";
import { browser } from "./browse.js";
import { sendButton } from "./send.js";

/** @type {import("../lib/types.js").OpenView} */
export function scheduleView(place) {
  const destination = place.get("destination") && split(place.get("destination")).destination;
  const messages = browser({ name: "the schedule", path: "schedule", query: { destination } }, place);
  const buttons = h("div", { class: "row" });
  return {
    title: "Schedule",
    content: [
      heading("Schedule", `Delayed and repeating messages${destination && ` for ${destination}`}, and those that wait to be redelivered.`, buttons),
      messages.element,
    ],
    async load(signal, overview, me) {
      if (destination) await learnRights([destination], signal);
      redraw(buttons, sendButton(destination, messages.reload));
      // The count of scheduled messages is only given to a user who may read everything.
      await messages.load(signal, me.everywhere.read ? [overview.scheduled, overview.enqueued] : [overview.time], destination || SOMEWHERE);
    },
  };
}
