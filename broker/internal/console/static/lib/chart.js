// Small charts. The figure that each one shows stands beside it, so screen readers skip them.

import { svg } from "./dom.js";

const HEIGHT = 30;

/** @import { Tone } from "./widgets.js" */

/**
 * Draws series on one scale from zero, with the newest reading at the right.
 * @param {...[Tone, number[]]} series
 */
export function sparkline(...series) {
  const top = Math.max(1, ...series.flatMap(([, values]) => values));
  const width = Math.max(1, ...series.map(([, values]) => values.length - 1));
  const lines = series.filter(([, values]) => values.length > 1).map(([tone, values]) => {
    const left = width - values.length + 1;
    const points = values.map((value, i) => `${left + i},${(HEIGHT - 1 - (value / top) * (HEIGHT - 4)).toFixed(1)}`).join(" ");
    return svg("g", { class: values.some(Boolean) ? `tone-${tone}` : "tone-idle" },
      svg("polygon", { points: `${left},${HEIGHT} ${points} ${width},${HEIGHT}` }),
      svg("polyline", { points }));
  });
  return svg("svg", { class: "sparkline", viewBox: `0 0 ${width} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" }, lines);
}

/**
 * Draws a part of a whole.
 * @param {number} share from 0 to 1
 * @param {Tone} tone
 */
export function meter(share, tone = "in") {
  return svg("svg", { class: `meter tone-${tone}`, "aria-hidden": "true" },
    svg("rect", { width: `${Math.min(100, share * 100 || 0).toFixed(1)}%`, height: "100%" }));
}
