// Labelling a moment or a span, and taking a label back. Nothing else on the page changes the server.

import { ask } from "./api.js";
import { byId, html, keyName, setText, show, span } from "./dom.js";
import { labelsOf, marks } from "./timeline.js";

/** @import { Model } from "./api.js" */
/** @import { Moment } from "./timeline.js" */

const MOST_LISTED = 20;

/**
 * Sends an operation if the user agrees to it.
 * @param {string} question
 * @param {object} operation
 */
async function confirmed(question, operation) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("confirm"));
  setText(byId("question"), question);
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => (dialog.onclose = resolve));
  if (dialog.returnValue !== "yes") return;
  setText(byId("outcome"), "Waiting for the server…");
  byId("history").focus();
  byId("labels").inert = true;
  const unsure = () => [{ error: { message: "The server did not answer. Look at the chart before you try again." } }];
  const [{ error }] = await ask(operation).catch(unsure);
  byId("labels").inert = false;
  setText(byId("outcome"), error?.message ?? "Done.");
}

/**
 * Offers what can be done at the chosen moment.
 * @param {Model} model
 * @param {string | null | undefined} key
 * @param {Moment | undefined} moment
 * @param {() => void} changed
 */
export function offer(model, key, moment, changed) {
  const [list, whose] = [byId("labels"), keyName(key ?? null)];
  if (!moment) return show(list);
  /** @type {[string, object][]} */
  const actions = [];
  /** @type {(text: string, question: string, operation: object) => HTMLElement} */
  const button = (text, question, operation) => {
    const element = html("button", "", text);
    element.dataset.action = `${actions.push([question, operation]) - 1}`;
    return element;
  };
  const isInferred = model.learn === "inferred";
  const giving = model.nodes.filter(({ label }) => label).map(({ name, states }) => html(
    "li", "", `Label ${name} as `,
    ...states.map((state) => button(state, `Tell the server that ${name} was ${state} for ${whose}, ${span(moment)}? It learns from this${isInferred ? ", for good" : ""}.`,
      { op: "label", key, ...moment, readings: { [name]: state } })),
  ));
  const within = marks().filter(({ time, until }) => +time <= +(moment.until ?? moment.at) && +(until ?? time) >= +moment.at);
  const given = within.flatMap((entry) => labelsOf(entry, model).map(([name, value]) => (
    { name, at: entry.time, text: `${name} = ${value}, ${span({ at: entry.time, until: entry.until?.toString() })}` })));
  const taking = given.slice(0, MOST_LISTED).map(({ name, at, text }) => {
    // All that a node was told at one time goes together.
    const all = given.filter((other) => other.name === name && other.at === at).map(({ text }) => text).join(" and ");
    const question = `Take back ${all} for ${whose}?${isInferred ? " What this model has learned from it stays." : ""}`;
    return html("li", "given", `${text} `, button("Take back", question, { op: "retract", key, at, nodes: [name] }));
  });
  const refusal = html("li", "", 'This model has learn = "inferred", so only a moment can be labelled.');
  show(list, ...(isInferred && moment.until ? [refusal] : giving), ...taking);
  list.onclick = ({ target }) => {
    const action = target instanceof HTMLElement && actions[Number(target.dataset.action)];
    if (action) void confirmed(...action).then(changed);
  };
}
