// The chosen node: its belief, the readings that moved it, and what it has learned.

import { density, spread } from "./charts.js";
import { byId, html, number, percent, setText, show } from "./dom.js";

/** @import { Estimate, Influence, ModelNode, NormalEstimate, Quantiles, Trace } from "./api.js" */

const MOST_ROWS = 12;
const MOST_INFLUENCES = 8;

/** Takes away every figure, so that none stands under another's name. */
export function clear() {
  for (const id of ["belief", "supposed", "towards", "influences", "densities", "outcome"]) byId(id).replaceChildren();
}

/**
 * @param {ModelNode} node
 * @param {string} state
 */
export function showNode(node, state) {
  setText(byId("node"), node.name);
  byId("state").replaceChildren(...node.states.map((name) => new Option(name, name, false, name === state)));
  byId("state").hidden = node.normal;
  setText(byId("quantity"), node.normal ? "Reading" : "Belief");
  setText(byId("learned"), node.normal ? "Density" : "Learned rate");
  const parents = node.parents.length ? `Parents: ${node.parents.join(", ")}` : "No parents";
  show(byId("about"), html("p", "", parents), ...(node.derive ? [html("p", "", "Derived: ", html("code", "", node.derive))] : []));
}

/**
 * @param {Trace} trace
 * @param {Trace | undefined} whatIf
 * @param {ModelNode} node
 * @param {string} state
 */
export function showBelief(trace, whatIf, { name, normal }, state) {
  const value = trace.readings.find(({ node }) => node === name)?.value;
  const reading = value === undefined ? "none" : number(value);
  setText(byId("belief"), normal ? reading : percent((whatIf ?? trace).beliefs[name][state]));
  byId("belief").classList.toggle("tried", Boolean(whatIf) && !normal);
  const actual = normal ? "" : `This is the what-if. Without it the belief is ${percent(trace.beliefs[name][state])}. `;
  setText(byId("supposed"), whatIf ? `${actual}All below leaves the what-if out.` : "");
}

/**
 * @param {Influence[]} readings
 * @param {string} state
 */
export function showInfluences(readings, state) {
  const shown = readings.slice(0, MOST_INFLUENCES);
  const largest = Math.max(0.01, ...shown.map(({ shift }) => Math.abs(shift)));
  setText(byId("towards"), shown.length ? `points added to ${state}` : "");
  const items = shown.map(({ node, state, value, shift }) => {
    const bar = html("i", shift < 0 ? "against" : "");
    bar.style.transform = `scaleX(${shift / largest})`;
    const read = state ?? (value === undefined ? undefined : number(value));
    const points = `${Math.abs(shift) < 0.0005 ? "" : shift < 0 ? "−" : "+"}${Math.abs(100 * shift).toFixed(1)}`;
    const text = read === undefined ? `${node} (likelihood)` : `${node} = ${read}`;
    return html("li", "", html("span", "name", text), html("span", "shift", bar), html("span", "", points));
  });
  show(byId("influences"), ...(items.length ? items : [html("li", "empty", "No reading stands.")]));
}

/** @param {unknown[]} rows */
function note(rows) {
  const more = rows.length > MOST_ROWS ? `And ${rows.length - MOST_ROWS} more rows, which /estimates has.` : "";
  return html("p", "empty", rows.length ? more : "This node's table is fixed. Give it a strength, and it will learn.");
}

/**
 * @param {Estimate[]} rows
 * @param {string} node
 * @param {string} state
 */
export function showRates(rows, node, state) {
  show(byId("densities"), ...rows.slice(0, MOST_ROWS).map((row) => density(row, node, state)), note(rows));
}

/**
 * @param {NormalEstimate[]} rows
 * @param {Quantiles | undefined} next
 * @param {number | undefined} reading
 */
export function showNormal(rows, next, reading) {
  show(byId("influences"), html("li", "empty", "It reads a number, so it has no belief."));
  const all = [next, ...rows.slice(0, MOST_ROWS).map(({ quantiles }) => quantiles)];
  const axis = [...all.flatMap((quantiles) => Object.values(quantiles ?? {})), ...(reading === undefined ? [] : [reading])];
  const figures = rows.slice(0, MOST_ROWS).map(({ given, quantiles, slopes }) => {
    const row = Object.entries(given).map(([parent, state]) => `${parent} = ${state}`).join(", ");
    // Such a row is drawn at the means of what it follows, which are not this reading's.
    return spread(`Learned${row && ` where ${row}`}`, quantiles, slopes ? undefined : reading, axis);
  });
  show(byId("densities"), spread("The next value, given the other readings", next, reading, axis), ...figures, note(rows));
}
