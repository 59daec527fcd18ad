// The network as cards and edges. An update touches only the bars whose text changes.

import { byId, html, number, percent, setText, svg } from "./dom.js";
import { MOST_STATES, PITCH, WIDTH, layOut, route } from "./layout.js";
import * as viewport from "./viewport.js";

/** @import { Message, ModelNode, Trace } from "./api.js" */
/** @import { Place } from "./layout.js" */

/**
 * @typedef {{state: string, button: HTMLElement, fill: HTMLElement, name: Text, text: Text}} Bar
 * @typedef {{place: Place, element: HTMLElement, title: HTMLElement, bars: Bar[], shown: string, painted: number}} Card
 */

/** Past this many nodes nothing is animated, and past this many messages they have no labels. */
const LARGE = 150;
const MOST_CHANGES = 150;

/** @param {Place} place */
function box({ x, y, height }) {
  return { left: x - WIDTH / 2, right: x + WIDTH / 2, top: y, bottom: y + height };
}

/** @param {Event} event */
function showFocus({ target }) {
  const card = target instanceof Element && target.matches(":focus-visible") && target.closest(".node");
  if (!(card instanceof HTMLElement)) return;
  const { offsetLeft: left, offsetTop: top } = card;
  viewport.reveal({ left, top, right: left + card.offsetWidth, bottom: top + card.offsetHeight });
}

export class Graph {
  /** @type {Map<string, Card>} */
  cards = new Map();
  /** @type {Card | undefined} */
  #chosen;
  #lights = svg("g", {});
  #lit = "";
  /** @type {Message[]} */
  #labelled = [];
  /** @type {Trace["beliefs"]} */
  #beliefs = {};

  /**
   * @param {ModelNode[]} nodes
   * @param {string} focus
   * @param {{choose: (node: string) => void, tryOut: (node: string, state: string) => void}} actions
   */
  constructor(nodes, focus, actions) {
    const places = [...layOut(nodes, viewport.columns(PITCH)).values()];
    for (const place of places) this.cards.set(place.node.name, makeCard(place, actions));
    const routes = places.flatMap((child) => child.parents.map((parent) => route(parent, child)));
    byId("edges").replaceChildren(
      svg("path", { class: "edge", d: routes.map(({ path }) => path).join("") }),
      svg("path", { class: "head", d: routes.map(({ end }) => `M${end.x - 5} ${end.y - 1}h10l-5 8z`).join("") }),
      this.#lights,
    );
    byId("nodes").replaceChildren(...[...this.cards.values()].map((card) => card.element));
    byId("nodes").onkeydown = (event) => {
      const next = this.#towards(event.key);
      if (!next) return;
      event.preventDefault();
      actions.choose(next.place.node.name);
      next.title.focus({ preventScroll: true });
    };
    byId("nodes").addEventListener("focusin", showFocus);
    byId("canvas").classList.toggle("large", nodes.length > LARGE);
    const boxes = places.map(box);
    const all = {
      left: Math.min(...boxes.map(({ left }) => left)),
      right: Math.max(...boxes.map(({ right }) => right)),
      top: 0,
      bottom: Math.max(...boxes.map(({ bottom }) => bottom)),
    };
    viewport.start(all, box(this.cards.get(focus)?.place ?? places[0]));
  }

  /** Only the chosen card's buttons take the Tab key. @param {string} name */
  choose(name) {
    const next = this.cards.get(name);
    for (const card of [this.#chosen, next]) {
      card?.element.classList.toggle("chosen", card === next);
      card?.element.querySelectorAll("button").forEach((button) => (button.tabIndex = card === next ? 0 : -1));
    }
    this.#chosen = next;
    if (!next) return;
    // These lie over the cards, since an edge that passes behind one seems to end there.
    const { place } = next;
    const paths = [place.parents.map((parent) => route(parent, place)), place.children.slice(0, MOST_STATES).map((child) => route(place, child))];
    byId("chosen-edges").replaceChildren(svg("path", { d: paths.flat().map(({ path }) => path).join("") }));
    for (const [name, { element }] of this.cards) element.classList.toggle("parent", place.node.parents.includes(name));
    viewport.reveal(box(place));
  }

  /** @param {string} name */
  likeliest(name) {
    const belief = Object.entries(this.#beliefs[name] ?? {});
    return belief.sort((a, b) => b[1] - a[1]).at(0)?.[0];
  }

  /** The nearest card in the direction of an arrow key. @param {string} key */
  #towards(key) {
    const from = this.#chosen?.place;
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key];
    if (!from || !step) return undefined;
    const distance = (/** @type {Card} */ { place }) => {
      const [across, down] = [place.x - from.x, place.y - from.y];
      const ahead = across * step[0] + down * step[1];
      if (ahead <= 0 || (step[0] && down)) return Infinity;
      return ahead * 1e4 + Math.abs(across);
    };
    const nearest = [...this.cards.values()].reduce((a, b) => (distance(b) < distance(a) ? b : a));
    return distance(nearest) < Infinity ? nearest : undefined;
  }

  /**
   * @param {Trace} trace
   * @param {Map<string, string>} trial
   */
  update(trace, trial) {
    const readings = new Map(trace.readings.map((reading) => [reading.node, reading]));
    for (const node of [...trial.keys(), ...(trace.withdrawn ?? [])]) readings.delete(node);
    this.#beliefs = trace.beliefs;
    const isLarge = this.cards.size > LARGE;
    const onScreen = isLarge ? viewport.onScreen() : () => true;
    // The cards that have waited longest go first, and only so many change at a time.
    const shown = [...this.cards.values()].filter(({ place }) => onScreen(box(place)));
    let changed = 0;
    for (const card of shown.sort((a, b) => a.painted - b.painted)) {
      const { name, normal } = card.place.node;
      const [belief, reading] = [trace.beliefs[name], readings.get(name)];
      if (normal) paintValue(card, reading?.value);
      else if (belief && changed < MOST_CHANGES && paint(card, (state) => belief[state], reading?.state, trial.get(name))) changed += 1;
    }
    const newest = trace.readings.reduce((latest, { seq }) => Math.max(latest, seq), 0);
    const links = trace.messages.map(({ kind, from, to }) => [kind, from, to]);
    const cause = JSON.stringify([trial.size ? [...trial] : newest, links, isLarge && byId("canvas").style.transform]);
    if (cause !== this.#lit) this.#light(trace.messages, onScreen);
    this.#lit = cause;
    // The values change with the tables and with time, which is no reason to light the edges again.
    const latest = new Map(trace.messages.map((message, at) => [JSON.stringify(links[at]), message]));
    this.#lights.querySelectorAll("title").forEach((title, at) => {
      const { kind, from, to } = this.#labelled[at];
      setText(title, describe(latest.get(JSON.stringify([kind, from, to])) ?? this.#labelled[at]));
    });
  }

  /**
   * @param {Message[]} messages
   * @param {(box: viewport.Box) => boolean} onScreen
   */
  #light(messages, onScreen) {
    /** @type {Map<string, {message: Message, parent: Place, child: Place}>} */
    const lit = new Map();
    for (const message of messages) {
      // Where there are loops each end is a cluster, and the message speaks for all edges in both.
      const names = [message.from, message.to].flatMap((end) => (this.cards.has(end) ? end : end.split(",")));
      for (const child of names.flatMap((name) => this.cards.get(name)?.place ?? [])) {
        for (const parent of child.parents.filter(({ node }) => names.includes(node.name))) {
          if (!onScreen(box(child)) && (!onScreen(box(parent)) || parent.children.length > MOST_STATES)) continue;
          lit.set(JSON.stringify([message.kind, parent.node.name, child.node.name]), { message, parent, child });
        }
      }
    }
    const lights = [...lit.values()].map(({ message, parent, child }) => {
      const other = JSON.stringify([message.kind === "pi" ? "lambda" : "pi", parent.node.name, child.node.name]);
      return { message, side: lit.has(other) ? (message.kind === "pi" ? 1 : -1) : 0, ...route(parent, child) };
    });
    this.#labelled = lights.map(({ message }) => message);
    if (lights.length <= LARGE) return this.#lights.replaceChildren(...lights.map(labelled));
    this.#lights.replaceChildren(...["pi", "lambda"].map((kind) => {
      const d = lights.filter(({ message }) => message.kind === kind).map(({ path }) => path).join("");
      return svg("g", { class: `message ${kind}` }, svg("path", { d }));
    }));
  }
}

/**
 * Brings a card up to date, and says whether that changed it. Of many states, it shows the likeliest.
 * @param {Card} card
 * @param {(state: string) => number} share
 * @param {string | undefined} reading
 * @param {string | undefined} tried
 */
function paint(card, share, reading, tried) {
  const { name, states } = card.place.node;
  const likeliest = new Set([...states].sort((a, b) => share(b) - share(a)).slice(0, card.bars.length));
  const rows = states.filter((state) => likeliest.has(state)).map((state) => [state, percent(share(state))]);
  const shown = JSON.stringify([rows, reading, tried]);
  if (shown === card.shown) return false;
  Object.assign(card, { shown, painted: performance.now() });
  rows.forEach(([state, value], at) => {
    const bar = card.bars[at];
    if (!bar.button.title || bar.state !== state) {
      bar.state = bar.name.data = state;
      bar.button.title = `What if ${name} were ${state}?`;
    }
    bar.text.data = value;
    bar.fill.style.transform = `scaleX(${share(state)})`;
    bar.button.classList.toggle("observed", reading === state);
    bar.button.ariaPressed = `${tried === state}`;
  });
  return true;
}

/**
 * @param {Card} card
 * @param {number | undefined} value A normal node's reading.
 */
function paintValue({ bars: [bar] }, value) {
  const text = value === undefined ? "none" : number(value);
  if (bar.text.data !== text) bar.text.data = text;
  bar.button.classList.toggle("observed", value !== undefined);
}

/** @param {Message} message */
function describe({ kind, from, to, values }) {
  const lines = Array.isArray(values) ? [] : Object.entries(values).map(([state, value]) => `\n${state}: ${percent(value)}`);
  return `${kind === "pi" ? "π" : "λ"} from ${from} to ${to}${lines.join("")}`;
}

/** @param {{message: Message, side: number, path: string, label: {x: number, y: number}}} light */
function labelled({ message, side, path, label }) {
  const letter = message.kind === "pi" ? "π" : "λ";
  return svg(
    "g",
    { class: `message ${message.kind}` },
    svg("title", {}),
    svg("path", { d: path, transform: `translate(${3 * side} ${2 * side})` }),
    svg("circle", { cx: label.x + 10 * side, cy: label.y, r: 9 }),
    svg("text", { x: label.x + 10 * side, y: label.y + 4 }, letter),
  );
}

/**
 * @param {Place} place
 * @param {{choose: (node: string) => void, tryOut: (node: string, state: string) => void}} actions
 * @returns {Card}
 */
function makeCard(place, actions) {
  const { name, states, label, normal, derive } = place.node;
  const tag = (label && "label") || (derive && "derived") || (normal && "normal");
  const title = html("button", "title", html("span", "name", name), tag ? html("span", "tag", tag) : "");
  Object.assign(title, { title: derive ? `${name} = ${derive}` : name, tabIndex: -1, onclick: () => actions.choose(name) });
  const bars = states.slice(0, states.length > MOST_STATES + 1 ? MOST_STATES : undefined).map((state) => {
    const [fill, word, text] = [html("i", "fill"), new Text(state), new Text()];
    const button = html("button", "state", fill, html("span", "name", word), html("span", "value", text));
    const bar = { state, button, fill, name: word, text };
    Object.assign(button, { tabIndex: -1, onclick: () => (normal ? actions.choose(name) : actions.tryOut(name, bar.state)) });
    return bar;
  });
  const rest = states.length > bars.length ? html("p", "rest", `and ${states.length - bars.length} less likely`) : "";
  const element = html("div", "node", title, ...bars.map(({ button }) => button), rest);
  const size = { width: `${WIDTH}px`, height: `${place.height}px` };
  Object.assign(element.style, size, { left: `${place.x - WIDTH / 2}px`, top: `${place.y}px` });
  return { place, element, title, bars, shown: "", painted: 0 };
}
