// Bodies laid out for reading. Only white space changes: parsing and printing would round a long number.

const DEEPEST_INDENT = 32;

/** @param {number} depth */
const newLine = (depth) => `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}`;

/**
 * @param {string} text
 * @returns {{language: string, text: string} | undefined} nothing unless it is JSON or XML
 */
export function layOut(text) {
  const trimmed = text.trim();
  const [language, laidOut] = trimmed.startsWith("<") ? ["XML", indentXml(trimmed)] : ["JSON", /^[[{]/.test(trimmed) && indentJson(trimmed)];
  return laidOut ? { language, text: laidOut } : undefined;
}

/** @param {string} text */
function indentJson(text) {
  try {
    JSON.parse(text);
  } catch {
    return undefined;
  }
  let depth = 0;
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\[\s*]|{\s*}|[[\]{},:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return token + newLine(++depth);
    if (token === "}" || token === "]") return newLine(--depth) + token;
    if (token === ",") return token + newLine(depth);
    return token === ":" ? ": " : token.trim();
  });
}

/** @param {string} text */
function indentXml(text) {
  const tokens = text.match(/<!--.*?-->|<!\[CDATA\[.*?]]>|<(?!!--|!\[)(?:"[^"<]*"|'[^'<]*'|[^<>"'])*>|[^<]+/gsy) ?? [];
  if (tokens.join("").length < text.length) return undefined;
  let laidOut = "";
  let depth = 0;
  let inLeaf = false; // no element has begun or ended since the last start tag
  for (const token of tokens) {
    if (token.startsWith("</")) {
      if (--depth < 0) return undefined;
      laidOut += inLeaf ? token : newLine(depth) + token;
      inLeaf = false;
    } else if (token.startsWith("<") && !token.startsWith("<![")) {
      laidOut += newLine(depth) + token;
      inLeaf = !/^<[?!]|\/>$/.test(token);
      depth += Number(inLeaf);
    } else if (token.trim()) {
      laidOut += token;
    }
  }
  return depth === 0 ? laidOut.trimStart() : undefined;
}

/** @param {Uint8Array} bytes */
export function hexDump(bytes) {
  const rows = [];
  for (let offset = 0; offset < bytes.length; offset += 16) {
    const row = [...bytes.subarray(offset, offset + 16)];
    const hex = row.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    rows.push(`${offset.toString(16).padStart(6, "0")}  ${hex.padEnd(47)}  ${String.fromCharCode(...row).replace(/[^ -~]/g, ".")}`);
  }
  return rows.join("\n");
}
