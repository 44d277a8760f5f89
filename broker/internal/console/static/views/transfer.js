// Export and import.

import { apiAddress, change, lines, randomId } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { bytes, count, counted } from "../lib/format.js";
import { mayChange, SOMEWHERE } from "../lib/rights.js";
import { button, field, notice, textBox, tick } from "../lib/widgets.js";

/** @typedef {{destinations: number, subscriptions: number, messages: number, skipped: number}} Counts */

const CHUNK = 1 << 20; // characters in one request

/** @param {string} destination empty for all */
export function exportLink(destination) {
  return h("a", { class: "button", href: apiAddress("export", { destination }), download: true }, "Export");
}

/** @param {() => void} done */
export function importButton(done) {
  return mayChange(SOMEWHERE) && button("Import…", () => {
    const picker = h("input", { type: "file", required: true });
    const only = textBox({ placeholder: "All, or a name or pattern" });
    const duplicates = h("input", { type: "checkbox" });
    ask({
      title: "Import an export", verb: "Import", stoppable: true, done, inputs: [picker],
      content: [field("File of JSON Lines", picker), field("Only this destination", only), tick("Also messages that are there already", duplicates)],
      async plan() {
        const file = picker.files?.[0];
        if (!file) return {};
        return {
          summary: [h("p", {}, `The messages in these ${bytes(file.size)} go straight to where they were, past all routes.`)],
          act: (job) => importFile(file, { destination: only.value.trim(), duplicates: duplicates.checked, run: randomId() }, job),
        };
      },
    });
  });
}

/**
 * @param {File} file
 * @param {import("../lib/api.js").Query} options
 * @param {import("../lib/dialog.js").Job} job
 */
async function importFile(file, options, { stop, tell }) {
  /** @type {Counts} */
  const total = { destinations: 0, subscriptions: 0, messages: 0, skipped: 0 };
  const said = () => `Imported ${counted(total.destinations, "destination")}, ${counted(total.subscriptions, "subscription")} and ${counted(total.messages, "message")}.`
    + (total.skipped ? ` Left out: ${count(total.skipped)} already there.` : "");
  let last = "";
  for await (const { firstLine, text } of chunks(file)) {
    if (stop.aborted) return notice("warn", `Stopped before line ${count(firstLine)}.`, said());
    /** @type {Partial<Counts>} */
    const added = await change("POST", "import", { ...options, firstLine }, text);
    for (const name of /** @type {(keyof Counts)[]} */ (Object.keys(total))) total[name] += added[name] ?? 0;
    tell(said());
    last = text.trimEnd().split("\n").at(-1) || last;
  }
  return /^\s*{\s*"end"/.test(last) ? said() : notice("warn", said(), "The file has no end line, so if it is an export, it was cut short.");
}

/** @param {File} file */
async function* chunks(file) {
  const mark = new Uint8Array(await file.slice(0, 2).arrayBuffer()).join();
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[mark] ?? "utf-8";
  let [firstLine, read, text] = [1, 0, ""];
  try {
    for await (const line of lines(file.stream(), encoding)) {
      text += `${line}\n`;
      read++;
      if (text.length < CHUNK) continue;
      yield { firstLine, text };
      [firstLine, text] = [read + 1, ""];
    }
  } catch {
    throw new Error(`The file cannot be read as UTF-8 or UTF-16 beyond line ${read}. The lines before line ${firstLine} are imported.`);
  }
  yield { firstLine, text };
}
