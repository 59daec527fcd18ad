// A node's past, from the server's history, on which a moment or a span can be chosen.

import { ask } from "./api.js";
import { byId, clock, field, html, number, show, svg } from "./dom.js";

/** @import { Entry, Model, ModelNode } from "./api.js" */

/**
 * A point is `fresh` if an event came since the one before. A moment's `at` is text, as an entry's time is.
 * @typedef {{time: number, value: number | undefined, fresh: boolean}} Point
 * @typedef {{at: string, until?: string}} Moment
 */

const [WIDTH, LEFT, HEIGHT] = [310, 36, 84];
const SAMPLES = 90;
const MOST_MARKS = 2000;

/** @type {{from: number, to: number, points: Point[], marks: Entry[], isShare: boolean, note: string} | undefined} */
let past;

export function forget() {
  past = undefined;
  byId("history").replaceChildren();
}

/** The labels and changes of alerts in view. */
export function marks() {
  return past?.marks ?? [];
}

/**
 * Asks for a key's past, and returns a function that makes it the one that is drawn.
 * @param {string | null | undefined} key
 * @param {ModelNode} node
 * @param {string} state
 */
export async function load(key, node, state) {
  const [stats, { history: [first] }] = await ask({ op: "stats" }, { op: "history", key, limit: 1 });
  const [length, now] = [Number(field("range").value), Date.now() / 1000];
  const newest = stats.history_from + stats.history_seconds;
  // Events that were recorded long ago are shown at their own times.
  const to = first && newest < now - length ? newest : Math.max(now, newest || 0);
  // A short history fills the chart, and is not a sliver at its end.
  const from = Math.max(to - length, Math.min(to - 60, Number(first?.time ?? -Infinity) - 1));
  const start = Math.max(from, Number(first?.time ?? Infinity));
  if (start > to) {
    return () => (past = { from, to, points: [], marks: [], isShare: true, note: "The server has no history of this key." });
  }
  const [listed] = await ask({ op: "history", key, from: from.toFixed(3), marks: true, limit: MOST_MARKS });
  /** @type {Entry[]} */
  const marks = listed.history;
  const even = Array.from({ length: SAMPLES + 1 }, (_, at) => start + ((to - start) * at) / SAMPLES);
  // An alert's peak must not fall between two samples.
  const peaks = marks.filter(({ alerts }) => alerts).slice(-SAMPLES).map(({ time }) => Number(time));
  const times = [...new Set([...even, ...peaks].map((time) => (time + 0.001).toFixed(3)))].sort((a, b) => +a - +b);
  const replies = await ask(...times.flatMap((at, index) => [
    { op: "history", key, from: times[index - 1] ?? (+at - 0.002).toFixed(3), to: at, limit: 1 },
    { op: "query", key, at, nodes: [node.name], estimates: false },
  ]));
  const points = times.map((at, index) => {
    const [entry, answer] = [replies[2 * index].history?.at(0), replies[2 * index + 1]];
    const value = node.normal ? entry?.readings?.[node.name] : answer.beliefs?.[node.name]?.[state];
    return { time: Number(node.normal && entry ? entry.time : at), value: typeof value === "number" ? value : undefined, fresh: Boolean(entry) };
  });
  const note = listed.next ? `Only the first ${MOST_MARKS} marks are shown.` : "";
  return () => (past = { from, to, points, marks, isShare: !node.normal, note });
}

/** @param {number | string} time */
function x(time) {
  return past ? LEFT + Math.max(0, Math.min(1, (Number(time) - past.from) / (past.to - past.from))) * (WIDTH - LEFT) : 0;
}

/**
 * @param {Entry} entry
 * @param {Model} model
 */
export function labelsOf(entry, model) {
  return Object.entries(entry.readings ?? {}).filter(([name]) => model.nodes.some((node) => node.label && node.name === name));
}

/**
 * @param {Model} model
 * @param {Moment | undefined} moment
 */
export function draw(model, moment) {
  if (!past) return;
  const { from, to, points, isShare, note } = past;
  const values = points.flatMap(({ value }) => value ?? []);
  const [low, high] = isShare || !values.length ? [0, 1] : [Math.min(...values), Math.max(...values)];
  const y = (/** @type {number} */ value) => 10 + (1 - (value - low) / (high - low || 1)) * HEIGHT;
  // A line joins samples with events between them. Where nothing came, the belief is only carried on.
  const stretches = (/** @type {boolean} */ fresh) => points.map((point, at) => {
    const before = points[at - 1]?.value === undefined ? point : points[at - 1];
    if (point.value === undefined || before.value === undefined || point.fresh !== fresh) return "";
    return `M${x(before.time)} ${y(before.value)}H${x(point.time)}V${y(point.value)}`;
  }).join("");
  /** @type {(kind: string, d: string, text: string) => Node} */
  const mark = (kind, d, text) => svg("path", { class: kind, d }, svg("title", {}, text));
  const drawn = past.marks.flatMap((entry) => [
    ...(entry.alerts ?? []).map(({ name, state }) => mark(`alert ${state}`, `M${x(entry.time) - 4} 7h8l-4 -7z`, `${name} ${state}, ${clock(entry.time)}`)),
    ...labelsOf(entry, model).map(([name, value]) =>
      mark("label", `M${x(entry.time)} ${HEIGHT + 16}H${x(entry.until ?? entry.time)}`, `${name} = ${value}, ${clock(entry.time)}`)),
  ]);
  const chart = svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT + 34}`, role: "img", "aria-label": "The past" },
    ...[low, (low + high) / 2, high].flatMap((level) => [
      svg("path", { class: "grid", d: `M${LEFT} ${y(level)}H${WIDTH}` }),
      svg("text", { x: LEFT - 5, y: y(level) + 3, "text-anchor": "end" }, isShare ? `${100 * level}%` : number(level, 3)),
    ]),
    svg("text", { x: LEFT, y: HEIGHT + 32 }, clock(from, false)),
    svg("text", { x: WIDTH, y: HEIGHT + 32, "text-anchor": "end" }, clock(to, false)),
    svg("path", { class: "curve", d: stretches(true) }),
    svg("path", { class: "carried", d: stretches(false) }),
    svg("path", { class: "moment", d: moment ? `M${x(moment.at)} 0H${x(moment.until ?? moment.at)}v${HEIGHT + 18}H${x(moment.at)}z` : "" }),
    ...drawn,
  );
  show(byId("history"), chart, html("p", "empty", note || "▲ alert, ● label, dotted: no events. Click a moment, or drag over a span."));
}

/**
 * Lets the pointer and the arrow keys choose.
 * @param {() => Moment | undefined} chosen
 * @param {(moment: Moment) => void} choose
 */
export function listen(chosen, choose) {
  const frame = byId("history");
  /** The time under the pointer, or that of a mark next to it. @param {PointerEvent} event */
  const timeAt = ({ clientX }) => {
    const box = frame.querySelector("svg")?.getBoundingClientRect();
    if (!past || !box) return undefined;
    const place = Math.max(LEFT, Math.min(WIDTH, ((clientX - box.left) / box.width) * WIDTH));
    const near = past.marks.filter(({ time }) => Math.abs(x(time) - place) < 4).sort((a, b) => Math.abs(x(a.time) - place) - Math.abs(x(b.time) - place));
    return near.at(0)?.time ?? `${Math.floor(past.from + ((place - LEFT) / (WIDTH - LEFT)) * (past.to - past.from))}`;
  };
  frame.onpointerdown = (down) => {
    const first = down.target instanceof SVGElement && timeAt(down);
    if (!first) return;
    frame.setPointerCapture(down.pointerId);
    frame.onpointerup = (up) => {
      frame.onpointerup = null;
      const [at, until] = [first, timeAt(up) ?? first].sort((a, b) => +a - +b);
      choose(Math.abs(up.clientX - down.clientX) > 6 && at !== until ? { at, until } : { at: first });
    };
  };
  frame.onkeydown = (event) => {
    const [step, moment] = [{ ArrowLeft: -1, ArrowRight: 1 }[event.key], chosen()];
    if (!past || !step) return;
    event.preventDefault();
    const stops = [...past.points.map(({ time }) => `${Math.floor(time)}`), ...past.marks.map(({ time }) => time)].sort((a, b) => step * (+a - +b));
    const edge = Number((event.shiftKey && moment?.until) || (moment?.at ?? past.to));
    const next = stops.find((time) => step * (+time - edge) > 0);
    if (next) choose(event.shiftKey && moment && +next > +moment.at ? { at: moment.at, until: next } : { at: next });
  };
}
