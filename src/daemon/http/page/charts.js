// The Beta density of a learned rate, and the density of a normal node.

import { html, number, svg, whole } from "./dom.js";

/** @import { Estimate, Quantiles } from "./api.js" */

const WIDTH = 310;

/**
 * A density in steps, each of which has the mass between two quantiles, with a reading on it.
 * @param {string} name
 * @param {Quantiles | undefined} quantiles
 * @param {number | undefined} reading
 * @param {number[]} values All that the axis must have on it.
 */
export function spread(name, quantiles, reading, values) {
  if (!quantiles) return html("figure", "", html("figcaption", "", name, html("small", "", "too few values")));
  const points = Object.entries(quantiles).map(([mass, value]) => ({ mass: +mass, value }));
  const [from, to, floor] = [Math.min(...values), Math.max(...values), 56];
  const x = (/** @type {number} */ value) => ((value - from) / (to - from || 1)) * WIDTH;
  const heights = points.slice(1).map(({ mass, value }, at) => (mass - points[at].mass) / (value - points[at].value || 1));
  const steps = heights.map((height, at) => `V${floor - ((floor - 3) * height) / Math.max(...heights)}H${x(points[at + 1].value)}`);
  // Enough digits to tell the ends apart, however far from zero they are.
  const digits = Math.min(17, 3 + Math.max(0, Math.floor(Math.log10(Math.abs(to) / (quantiles["0.95"] - quantiles["0.05"]))) || 0));
  const chart = svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${WIDTH} ${floor + 16}`, role: "img", "aria-label": name },
    svg("path", { class: "grid", d: `M0 ${floor}H${WIDTH}` }),
    svg("path", { class: "area curve", d: `M${x(points[0].value)} ${floor}${steps.join("")}V${floor}` }),
    svg("path", { class: "reading", d: reading === undefined ? "" : `M${x(reading)} 0V${floor}` }),
    svg("text", { y: floor + 12 }, number(from, digits)),
    svg("text", { x: WIDTH, y: floor + 12, "text-anchor": "end" }, number(to, digits)),
  );
  const figures = html(
    "p",
    "figures",
    html("span", "", `median ${number(quantiles["0.5"], digits)}`),
    html("span", "", `90%: ${number(quantiles["0.05"], digits)} to ${number(quantiles["0.95"], digits)}`),
    reading === undefined ? "" : html("span", "reading", `reading ${number(reading, Math.max(6, digits))}`),
  );
  return html("figure", "", html("figcaption", "", name), chart, figures);
}

/**
 * The marginal of one state in one row. A narrow one is drawn on its own stretch of the axis.
 * @param {Estimate} row
 * @param {string} node
 * @param {string} state
 */
export function density(row, node, state) {
  const a = row.counts[state];
  const b = Object.entries(row.counts).reduce((sum, [other, count]) => sum + (other === state ? 0 : count), 0);
  const given = Object.entries(row.given).map(([parent, value]) => `${parent} = ${value}`).join(", ");
  const name = `P(${node} = ${state}${given && ` | ${given}`})`;
  const shape = (/** @type {number} */ count) => (count < 100 ? `${+count.toPrecision(3)}` : whole(count));
  if (!a || !b) return html("figure", "", html("figcaption", "", name, html("small", "", a ? "certain" : "cannot happen")));

  const [low, high] = row.interval[state];
  const span = Math.max(high - low, 1e-9);
  const [from, to] = span > 0.2 ? [0, 1] : [Math.max(0, low - span), Math.min(1, high + span)];
  const digits = Math.max(1, Math.ceil(-Math.log10(span)) - 1);
  const share = (/** @type {number} */ value) => `${+(100 * value).toFixed(digits)}%`;
  const x = (/** @type {number} */ value) => ((value - from) / (to - from)) * WIDTH;
  // A density with a shape under one is infinite at the end of the axis.
  const inside = (/** @type {number} */ value) => Math.max(from + (to - from) / 400, Math.min(to - (to - from) / 400, value));
  const log = (/** @type {number} */ value) => (a - 1) * Math.log(inside(value)) + (b - 1) * Math.log1p(-inside(value));
  /** @type {(start: number, end: number) => number[]} */
  const grid = (start, end) => Array.from({ length: 121 }, (_, at) => start + ((end - start) * at) / 120);
  const [peak, floor] = [Math.max(...grid(from, to).map(log)), 56];
  const y = (/** @type {number} */ value) => floor - (floor - 3) * Math.min(1, Math.exp(log(value) - peak));
  const trace = (/** @type {number[]} */ values) => values.map((value) => `${x(value)} ${y(value)}`).join("L");
  const [mean, map] = [row.mean[state], row.map?.[state]];
  /** @type {(kind: string, value: number | undefined) => Node | string} */
  const mark = (kind, value) =>
    value === undefined || value < from || value > to ? "" : svg("path", { class: kind, d: `M${x(value)} 0V${floor}` });
  const chart = svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${WIDTH} ${floor + 16}`, role: "img", "aria-label": `The density of ${name}` },
    svg("path", { class: "area", d: `M${x(low)} ${floor}L${trace(grid(low, high))}V${floor}z` }),
    svg("path", { class: "grid", d: `M0 ${floor}H${WIDTH}` }),
    svg("path", { class: "curve", d: `M${trace(grid(from, to))}` }),
    mark("mean", mean),
    mark("map", map),
    ...["start", "middle", "end"].map((anchor, at) =>
      svg("text", { x: (at * WIDTH) / 2, y: floor + 12, "text-anchor": anchor }, share(from + ((to - from) * at) / 2))),
  );
  return html(
    "figure",
    "",
    html("figcaption", "", name, html("small", "", `Beta(${shape(a)}, ${shape(b)})`)),
    chart,
    html(
      "p",
      "figures",
      html("span", "mean", `mean ${share(mean)}`),
      html("span", "map", map === undefined ? "no MAP" : `MAP ${share(map)}`),
      html("span", "area", `95%: ${share(low)} to ${share(high)}`),
    ),
  );
}
