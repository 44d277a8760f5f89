// Figures as people read them.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const tenths = new Intl.NumberFormat("en", { minimumFractionDigits: 1, maximumFractionDigits: 1 });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

export const count = whole.format;
export const dollars = new Intl.NumberFormat("en", { style: "currency", currency: "USD" }).format;

/**
 * @param {number} n
 * @param {string} noun
 * @param {string} plural
 */
export function counted(n, noun, plural = `${noun}s`) {
  return `${count(n)} ${n === 1 ? noun : plural}`;
}

/** @param {number} n events a second */
export function rate(n) {
  return n > 0 && n < 10 ? tenths.format(n) : count(n);
}

/** @param {number | undefined} n unknown until two readings have been made */
export function perSecond(n) {
  return n === undefined ? "…" : `${rate(n)}/s`;
}

/** @param {number} n */
export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  for (; n >= 1000 && unit < units.length - 1; unit++) n /= 1024;
  return `${threeDigits.format(n)} ${units[unit]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 0.001) return `${count(seconds * 1e6)} µs`;
  if (seconds < 1) return `${threeDigits.format(seconds * 1000)} ms`;
  if (seconds < 10) return `${threeDigits.format(seconds)} s`;
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes < 1) return `${Math.floor(seconds)} s`;
  if (hours < 1) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  if (hours < 24) return `${hours} h ${minutes % 60} min`;
  return `${Math.floor(hours / 24)} d${hours % 24 ? ` ${hours % 24} h` : ""}`;
}

/**
 * @param {string} when
 * @param {string} now by the broker's clock
 */
export function secondsSince(when, now) {
  return Math.max(0, Date.parse(now) - Date.parse(when)) / 1000;
}

/**
 * Gives the local time, and the date unless it is today's.
 * @param {string | number} when
 */
export function time(when) {
  const date = new Date(when);
  if (Number.isNaN(date.getTime())) return String(when); // a producer may set any timestamp
  return (date.toDateString() === new Date().toDateString() ? clock : calendar).format(date);
}

/**
 * @param {string} text
 * @param {number} most characters
 */
export function shorten(text, most) {
  return text.length > most ? `${text.slice(0, most - 1)}…` : text;
}
