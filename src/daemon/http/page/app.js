// What is chosen, and the loops that keep the page in step with the server.

import { ask, repeat, request } from "./api.js";
import * as detail from "./detail.js";
import { byId, field, html, keyName, setText, show, span, whole } from "./dom.js";
import { Fleet } from "./fleet.js";
import { Graph } from "./graph.js";
import * as labels from "./labels.js";
import { neighbourhood } from "./layout.js";
import * as timeline from "./timeline.js";
import * as viewport from "./viewport.js";

/** @import { Model, ModelNode, Trace } from "./api.js" */

/** A larger model is drawn around the chosen node. */
const MOST_NODES = 1500;
/** A panel whose figures were asked for longer ago than this looks stale, in milliseconds. */
const FRESH = 2500;

/** @type {{model: Model, edition: string, graph: Graph, node: ModelNode, state: string} | undefined} */
let view;
/**
 * Undefined until the user or the first ranking picks one.
 * @type {string | null | undefined}
 */
let key;
/** @type {timeline.Moment | undefined} */
let moment;
/** @type {{node: ModelNode, state: string} | undefined} */
let ranked;
/** @type {Map<string, string>} */
const trial = new Map();
/** Goes up with each choice, so that an answer to an earlier one is dropped. */
let choices = 0;
/** @type {{time: number, events: number}[]} */
const counts = [];

const fleet = new Fleet(open, () => loops.fleet.hurry());
const loops = {
  network: repeat(120, showBeliefs),
  detail: repeat(600, showDetail),
  fleet: repeat(1000, showKeys),
  alerting: repeat(1000, async () => view && fleet.listAlerts(view.model)),
};
const pastLoop = repeat(2000, showPast);
const modelLoop = repeat(2000, loadModel);

/** @param {boolean} [isAnother] Whether the figures in the panel are now another's. */
function chosen(isAnother = true) {
  choices += 1;
  if (isAnother) detail.clear();
  showMoment();
  for (const loop of [...Object.values(loops), pastLoop]) loop.hurry();
}

/** Puts the choices in the address and the title. @param {boolean} isStep Whether Back returns from it. */
function record(isStep) {
  if (!view) return;
  const parts = Object.entries({ key, node: view.node.name, state: view.state, ...moment }).filter(([, value]) => typeof value === "string");
  const address = `#${new URLSearchParams(/** @type {string[][]} */ (parts))}`;
  if (address !== location.hash) history[isStep ? "pushState" : "replaceState"](null, "", address);
  document.title = [...(typeof key === "string" ? [keyName(key)] : []), view.node.name, view.model.title, "beliefd"].join(" · ");
}

function followAddress() {
  const { key: named, node, state, at, until } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  [key, moment] = [named ?? (view && node ? null : undefined), at && isFinite(+at) ? { at, ...(until && { until }) } : undefined];
  if (view) chooseNode(view.model.nodes.some(({ name }) => name === node) ? node : view.node.name, state);
}

/**
 * @param {string | null} next
 * @param {string} [node]
 * @param {string} [state]
 */
function open(next, node, state) {
  if (!view) return;
  [key, moment] = [next, undefined];
  chooseNode(node ?? view.node.name, node ? state : view.state, true);
  if (matchMedia("(width < 1100px)").matches) byId("network").scrollIntoView();
}

/**
 * @param {Model} model
 * @param {string} centre
 */
function draw(model, centre) {
  return new Graph(neighbourhood(model, centre, MOST_NODES), centre, { choose: (name) => chooseNode(name), tryOut });
}

/** Of a few states the first, and of many the likeliest. @param {ModelNode} node */
function first({ name, states }) {
  return (states.length > 3 && view?.graph.likeliest(name)) || states[0];
}

/**
 * @param {string} name
 * @param {string} [state] By default, the one that an alert is on, or else the first.
 */
function chooseNode(name, state, isStep = false) {
  const node = view?.model.nodes.find((node) => node.name === name);
  if (!view || !node) return;
  const usual = view.model.alerts.find((alert) => alert.node === name)?.state ?? first(node);
  Object.assign(view, { node, state: state !== undefined && node.states.includes(state) ? state : usual });
  if (!view.graph.cards.has(name)) view.graph = draw(view.model, name);
  view.graph.choose(name);
  detail.showNode(node, view.state);
  fleet.offer(view.model, node);
  fleet.mark(key);
  timeline.forget();
  record(isStep);
  chosen();
}

/** @param {timeline.Moment | undefined} next */
function chooseMoment(next) {
  const isStep = !moment || !next;
  moment = next;
  record(isStep);
  chosen();
}

/**
 * @param {string} node
 * @param {string} state
 */
function tryOut(node, state) {
  if (trial.get(node) === state) trial.delete(node);
  else trial.set(node, state);
  chosen(false);
}

function backToLive(keepsMoment = false) {
  trial.clear();
  if (moment && !keepsMoment) chooseMoment(undefined);
  else chosen(false);
}

async function loadModel() {
  const response = await request("model", { headers: { "if-none-match": view?.edition ?? "" } });
  if (response.status === 304) return;
  /** @type {Model} */
  const model = await response.json();
  const address = new URLSearchParams(location.hash.slice(1));
  const wishes = [address.get("node"), ...model.alerts.map(({ node }) => node), model.watch.at(0)];
  const node = wishes.flatMap((name) => model.nodes.find((node) => node.name === name) ?? [])[0] ?? model.nodes[0];
  view = { model, edition: response.headers.get("etag") ?? "", graph: draw(model, node.name), node, state: "" };
  setText(byId("title"), model.title);
  byId("find").hidden = model.nodes.length < 20;
  const cut = `${whole(MOST_NODES)} of ${whole(model.nodes.length)} nodes are drawn. Find one to see those near it`;
  if (model.nodes.length > MOST_NODES) setText(byId("hint"), cut);
  trial.clear();
  chooseNode(node.name, address.get("state") ?? undefined);
}

async function showBeliefs() {
  if (!view) return;
  const asked = choices;
  const actual = { op: "trace", key, at: moment?.at, nodes: [...view.graph.cards.keys()] };
  const supposed = trial.size ? [{ ...actual, readings: Object.fromEntries(trial) }] : [];
  const [stats, trace, whatIf] = await ask({ op: "stats" }, actual, ...supposed);
  if (asked !== choices) return;
  showStats(stats);
  const error = (whatIf ?? trace).error;
  const problem = error?.code === "impossible" ? "The model says that these states cannot happen together." : error?.message;
  setText(byId("notice"), problem ?? absence(stats.events, trace));
  setText(byId("key"), typeof key === "string" ? `${keyName(key)}${trace.known && !trace.readings.length ? " (no readings)" : ""}` : "Network");
  byId("viewport").classList.toggle("unknown", trace.known === false);
  byId("canvas").hidden = Boolean(trace.error);
  if (trace.error) return void (trace.error.code === "unknown_node" && modelLoop.hurry());
  view.graph.update((!error && whatIf) || trace, error ? new Map() : trial);
  detail.showBelief(trace, error ? undefined : whatIf, view.node, view.state);
}

/**
 * Why the figures are only priors, if they are.
 * @param {number} events
 * @param {Trace} trace
 */
function absence(events, { known }) {
  const example = `curl --data-binary @events.jsonl ${new URL("events", location.href)}`;
  if (!events) return `No events yet, so these figures are the model's priors. Send some JSON lines: ${example}`;
  return known || key === undefined ? "" : "The server has never seen this key, so these figures are only the model's priors.";
}

/** Says in what way the page is not live, and offers what can be done there. */
function showMoment() {
  const parts = [...(moment ? [`As it was${moment.until ? " at the start of" : ","} ${span(moment)}`] : []), ...(trial.size ? ["What if, on this page only:"] : [])];
  byId("trial").hidden = !parts.length;
  show(byId("trial-text"), parts.join(". "), ...[...trial].map(([node, state]) => html("b", "", `${node} = ${state}`)));
  if (!view) return;
  timeline.draw(view.model, moment);
  labels.offer(view.model, key, moment, () => chosen(false));
}

/** @param {{events: number, keys: number}} stats */
function showStats({ events, keys }) {
  const time = performance.now();
  counts.push({ time, events });
  while (counts.length > 2 && counts[0].time < time - 3000) counts.shift();
  const rate = (1000 * Math.max(0, events - counts[0].events)) / (time - counts[0].time || 1);
  setText(byId("rate"), whole(rate));
  setText(byId("events"), whole(events));
  setText(byId("key-count"), whole(keys));
}

/** Dims each panel whose figures are old, and says why where it is always seen. */
function showFreshness() {
  const stale = Object.entries(loops).filter(([id, { failure, asked }]) =>
    byId(id).classList.toggle("stale", failure !== undefined || performance.now() - asked > FRESH));
  const isLive = Boolean(view) && !stale.some(([id]) => id === "network");
  const failure = [...Object.values(loops), pastLoop, modelLoop].find(({ failure }) => failure)?.failure;
  const age = Math.round((performance.now() - Math.min(...stale.map(([, { asked }]) => asked))) / 1000);
  byId("history").classList.toggle("stale", pastLoop.failure !== undefined);
  setText(byId("link"), isLive ? "Live" : (failure ?? "Waiting for the server"));
  byId("link").className = isLive ? "live" : "";
  setText(byId("stale"), stale.length ? `${failure ?? "The server is slow to answer"}. Dimmed figures are ${age} s old.` : (failure ?? ""));
}

async function showDetail() {
  if (!view) return;
  const [asked, { node, state }, about] = [choices, view, { key, at: moment?.at }];
  const why = node.normal ? { op: "trace", nodes: [node.name] } : { op: "explain", node: node.name, state };
  const [explanation, query] = await ask({ ...why, ...about }, { op: "query", nodes: [node.name], ...about });
  if (asked !== choices) return;
  if (explanation.error || query.error) return detail.clear();
  const reading = explanation.readings.find((/** @type {{node: string}} */ read) => read.node === node.name)?.value;
  if (node.normal) return detail.showNormal(query.estimates ?? [], query.predictions?.[node.name], reading);
  detail.showInfluences(explanation.readings, state);
  detail.showRates(query.estimates, node.name, state);
}

async function showPast() {
  if (!view) return;
  const [asked, keep] = [choices, await timeline.load(key, view.node, view.state)];
  if (asked !== choices) return;
  keep();
  showMoment();
}

async function showKeys() {
  if (!view) return;
  // A normal node has no belief to rank by, so the last ranking goes on.
  if (!view.node.normal || !ranked || !view.model.nodes.includes(ranked.node)) ranked = { node: view.node, state: view.state };
  const top = await fleet.rank(ranked.node, ranked.state);
  if (key === undefined && top) {
    key = top.key;
    chooseNode(view.node.name, view.state);
  }
  fleet.mark(key);
}

/** Chooses the first node that the text finds, or with a `step` another. */
function find(step = 0) {
  const text = field("find").value.trim().toLowerCase();
  const names = (view?.model.nodes ?? []).map(({ name }) => name).filter((name) => text && name.toLowerCase().includes(text));
  names.sort((a, b) => +(b.toLowerCase() === text) - +(a.toLowerCase() === text));
  const at = step && (names.indexOf(view?.node.name ?? "") + step + names.length) % names.length;
  setText(byId("found"), names.length ? `${at + 1} of ${whole(names.length)}` : text && "No match");
  if (names.length) chooseNode(names[at]);
}

byId("state").onchange = () => view && chooseNode(view.node.name, field("state").value);
byId("range").onchange = () => chosen(false);
byId("trial-clear").onclick = () => backToLive();
byId("find").oninput = () => find();
byId("find").onkeydown = (event) => void (event.key === "Enter" && find(event.shiftKey ? -1 : 1));
timeline.listen(() => moment, chooseMoment);
addEventListener("keydown", (event) => event.key === "Escape" && !document.querySelector("dialog[open]") && backToLive(trial.size > 0));
addEventListener("popstate", followAddress);
followAddress();
setInterval(showFreshness, 200);

let width = innerWidth;
addEventListener("resize", () => {
  // A phone's height changes as it scrolls, which is no reason to lay the graph out again.
  if (!view || width === innerWidth || viewport.wasMoved()) return;
  width = innerWidth;
  view.graph = draw(view.model, view.node.name);
  view.graph.choose(view.node.name);
});

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";
byId("theme").onclick = () => {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
};
