// The table of keys and the active alerts, both of which the server ranks.

import { get } from "./api.js";
import { byId, field, fillList, html, keyName, percent, setText, whole } from "./dom.js";

/** @import { Model, ModelNode } from "./api.js" */

/**
 * One is `gone` while it keeps its place in a list that no longer has it.
 * @typedef {{key: string | null, belief: number, rate?: number, surprise?: number | null, alerts: number, gone?: boolean}} Ranked
 * @typedef {{key: string | null, name: string, level: number, on?: string, readings?: string[], gone?: boolean}} Raised
 */

const MOST_KEYS = 1000;
const ALERTS_A_PAGE = 100;

/**
 * The items to show, which keep their old places while the pointer or the keyboard's focus is on the list.
 * @template {{key: string | null, name?: string}} T
 * @param {HTMLElement} list
 * @param {T[]} old
 * @param {T[]} fresh
 */
function steady(list, old, fresh) {
  const isHeld = (list.matches(":hover") && !matchMedia("(pointer: coarse)").matches) || list.querySelector(":focus-visible");
  const latest = (/** @type {T} */ item) => fresh.find(({ key, name }) => key === item.key && name === item.name) ?? { ...item, gone: true };
  return isHeld && old.length ? old.map(latest) : fresh;
}

export class Fleet {
  #order = "highest";
  #limit = 10;
  #offset = 0;
  #choose;
  /** @type {Ranked[]} */
  #keys = [];
  /** @type {Raised[]} */
  #alerts = [];
  /** What the keys were asked for by, and whether the first is to be opened when they come. */
  #asked = "";
  #opensFirst = false;

  /**
   * @param {(key: string | null, node?: string, state?: string) => void} choose
   * @param {() => void} refresh
   */
  constructor(choose, refresh) {
    this.#choose = choose;
    const then = (/** @type {() => unknown} */ change) => () => {
      change();
      refresh();
    };
    byId("by-key").onclick = then(() => (this.#order = "key"));
    byId("by-belief").onclick = then(() => (this.#order = this.#order === "highest" ? "lowest" : "highest"));
    byId("more").onclick = then(() => (this.#limit = Math.min(MOST_KEYS, 5 * this.#limit)));
    byId("earlier").onclick = then(() => (this.#offset = Math.max(0, this.#offset - ALERTS_A_PAGE)));
    byId("later").onclick = then(() => (this.#offset += ALERTS_A_PAGE));
    byId("filter").oninput = byId("rank").onchange = refresh;
    byId("filter").onkeydown = (event) => void (event.key === "Enter" && then(() => (this.#opensFirst = true))());
  }

  /**
   * Offers the rankings that a node allows.
   * @param {Model} model
   * @param {ModelNode} node
   */
  offer(model, node) {
    const allowed = { rate: node.learns && !node.normal && !node.parents.length, belief: !node.normal, surprise: model.alerts.some(({ on }) => on === "surprise") };
    for (const [by, is] of Object.entries(allowed)) {
      byId(`rank-${by}`).toggleAttribute("disabled", !is);
      if (!is && field("rank").value === by) field("rank").value = "";
    }
  }

  /**
   * Ranks the keys, and returns the first.
   * @param {ModelNode} node
   * @param {string} state
   */
  async rank({ name: node, normal }, state) {
    const [order, contains, wish, opensFirst] = [this.#order, field("filter").value, field("rank").value, this.#opensFirst];
    const parameters = { node, state, order, contains, limit: `${this.#limit}`, ...(wish && { by: wish }) };
    /** @type {{total: number, by: string, keys: Ranked[]}} */
    const { total, by, keys } = await get("keys", parameters);
    this.#keys = steady(byId("keys"), this.#asked === JSON.stringify(parameters) ? this.#keys : [], keys);
    this.#asked = JSON.stringify(parameters);
    const hasFigure = by !== "belief" || !normal;
    setText(byId("by-belief"), by === "surprise" ? "recent surprise" : hasFigure ? `${by === "belief" ? "" : "rate of "}${node} = ${state}` : "");
    const [byKey, byBelief] = document.querySelectorAll("th");
    byKey.ariaSort = order === "key" ? "ascending" : null;
    byBelief.ariaSort = { highest: "descending", lowest: "ascending" }[order] ?? null;
    const make = () => {
      const meter = html("div", "meter", html("i", "fill"), html("span", ""));
      return html("tr", "", html("td", "", html("button", "name")), html("td", "", meter));
    };
    fillList(byId("keys"), this.#keys, make, (row, { key, belief, rate, surprise, alerts, gone }) => {
      const [button, fill, text] = /** @type {NodeListOf<HTMLElement>} */ (row.querySelectorAll("button, i, span"));
      const share = gone || !hasFigure || by === "surprise" ? undefined : (rate ?? belief);
      setText(button, keyName(key));
      setText(text, share === undefined ? ((gone ? undefined : surprise?.toFixed(1)) ?? "–") : percent(share));
      fill.style.transform = `scaleX(${share ?? 0})`;
      row.classList.toggle("alerted", alerts > 0 && !gone);
      row.onclick = () => this.#choose(key);
    });
    const none = contains ? "No key matches." : "No events yet.";
    setText(byId("keys-note"), total ? `${keys.length} of ${whole(total)}` : none);
    byId("more").hidden = keys.length >= Math.min(total, MOST_KEYS);
    if (opensFirst && keys.length) this.#choose(keys[0].key);
    this.#opensFirst &&= !opensFirst;
    return keys.at(0);
  }

  /** @param {string | null | undefined} chosen */
  mark(chosen) {
    this.#keys.forEach(({ key }, at) => byId("keys").children[at].classList.toggle("chosen", key === chosen));
  }

  /** @param {Model} model */
  async listAlerts(model) {
    const offset = this.#offset;
    /** @type {{total: number, alerts: Raised[]}} */
    const { total, alerts } = await get("alerts", { offset: `${offset}`, limit: `${ALERTS_A_PAGE}` });
    if (!alerts.length) this.#offset = 0;
    this.#alerts = steady(byId("alerts"), this.#alerts, alerts);
    const make = () => html("li", "", html("button", "", html("span", "name"), html("span", "name"), html("span", "")));
    fillList(byId("alerts"), this.#alerts, make, (item, { key, name, level, on, readings, gone }) => {
      const figure = on === "surprise" ? level.toFixed(1) : (on ?? percent(level));
      const [texts, alert] = [[keyName(key), name, gone ? "–" : figure], model.alerts.find((alert) => alert.name === name)];
      item.querySelectorAll("span").forEach((span, at) => setText(span, texts[at]));
      item.onclick = () => this.#choose(key, alert?.node ?? readings?.at(0), alert?.state ?? undefined);
    });
    setText(byId("alert-count"), whole(total));
    byId("alert-count").classList.toggle("some", total > 0);
    const none = model.alerts.length ? "None is raised." : "The model defines no alerts.";
    const part = total > alerts.length ? `${whole(offset + 1)} to ${whole(offset + alerts.length)} of ${whole(total)}` : "";
    setText(byId("alerts-note"), total ? part : none);
    byId("earlier").hidden = !offset;
    byId("later").hidden = offset + alerts.length >= total;
  }
}
