// Talking to the server. The page asks at its own pace, so the rate of events does not matter to it.

import { byId, field, setText } from "./dom.js";

/**
 * @typedef {Record<string, number>} ByState
 * @typedef {{name: string, states: string[], parents: string[], label: boolean, learns: boolean,
 *   normal: boolean, derive: string | null}} ModelNode
 * @typedef {{name: string, node: string | null, state: string | null, on: string | null}} ModelAlert
 * @typedef {{title: string, learn: string, nodes: ModelNode[], watch: string[], alerts: ModelAlert[]}} Model
 * @typedef {{kind: "lambda" | "pi", from: string, to: string, values: ByState | number[]}} Message
 * @typedef {{node: string, state?: string, value?: number, seq: number}} Reading
 * @typedef {{beliefs: Record<string, ByState>, messages: Message[], readings: Reading[],
 *   known: boolean, withdrawn?: string[]}} Trace
 * @typedef {{given: Record<string, string>, counts: ByState, mean: ByState, map: ByState | null,
 *   interval: Record<string, [number, number]>}} Estimate
 * @typedef {{node: string, state?: string, value?: number, shift: number}} Influence
 * @typedef {Record<string, number> | null} Quantiles
 * @typedef {{given: Record<string, string>, quantiles: Quantiles, slopes?: object}} NormalEstimate
 * @typedef {{time: string, until?: number, readings?: Record<string, unknown>,
 *   alerts?: {name: string, state: string}[]}} Entry
 */

/** @type {Promise<void> | null} */
let login = null;

function askForToken() {
  const dialog = /** @type {HTMLDialogElement} */ (byId("login"));
  if (sessionStorage.getItem("token")) setText(byId("login-note"), "That token was not accepted.");
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      sessionStorage.setItem("token", field("token").value.trim());
      field("token").value = "";
      login = null;
      resolve(undefined);
    };
  });
}

/**
 * @param {string} path
 * @param {{method?: string, body?: string, headers?: Record<string, string>}} options
 * @returns {Promise<Response>}
 */
export async function request(path, options = {}) {
  for (;;) {
    await login;
    const token = sessionStorage.getItem("token");
    // A header holds bytes, one to a character.
    const bytes = String.fromCharCode(...new TextEncoder().encode(token ?? ""));
    const headers = { ...options.headers, ...(token ? { authorization: `Bearer ${bytes}` } : {}) };
    const response = await fetch(path, { ...options, headers, signal: AbortSignal.timeout(30_000) });
    if (response.status < 400) return response;
    if (response.status !== 401) throw new Error((await response.json()).error.message);
    if (token === sessionStorage.getItem("token")) login ??= askForToken();
  }
}

/**
 * @param {string} path
 * @param {Record<string, string>} parameters
 */
export async function get(path, parameters) {
  return (await request(`${path}?${new URLSearchParams(parameters)}`)).json();
}

/**
 * The replies to some operations.
 * @param {...object} operations
 */
export async function ask(...operations) {
  const body = operations.map((operation) => JSON.stringify(operation)).join("\n");
  const text = await (await request("events", { method: "POST", body })).text();
  // A time in the history has more digits than a number holds, and `retract` needs them all.
  return text.replace(/\{"time":([-\d.e]+),"seq":/g, '{"time":"$1","seq":').trim().split("\n").map((line) => JSON.parse(line));
}

/**
 * Does a job again and again while the page is visible. It rests for eight times as long as the job
 * takes, so that the page stays a small load.
 * @param {number} rest The least pause, in milliseconds.
 * @param {() => Promise<unknown>} job
 */
export function repeat(rest, job) {
  let [hurried, took, wake] = [false, 0, () => {}];
  const loop = {
    /** When the job that last succeeded began. */
    asked: performance.now(),
    /** @type {string | undefined} */
    failure: undefined,
    /** Cuts the rest short. */
    hurry() {
      hurried = true;
      wake();
    },
  };
  document.addEventListener("visibilitychange", loop.hurry);
  const run = async () => {
    for (;;) {
      const [start, before] = [performance.now(), took];
      hurried = false;
      try {
        if (!document.hidden) await job().then(() => Object.assign(loop, { asked: start, failure: undefined }));
      } catch (error) {
        loop.failure = error instanceof Error && error.name === "Error" ? error.message : "Not connected; trying again";
      }
      took = performance.now() - start;
      // One stall is no sign that the job is slow.
      const pause = Math.max(rest, Math.min(8 * Math.min(took, before), 10 * rest));
      await new Promise((resolve) => {
        const timer = setTimeout(resolve, hurried ? 0 : pause);
        wake = () => resolve(clearTimeout(timer));
      });
    }
  };
  queueMicrotask(() => void run());
  return loop;
}
