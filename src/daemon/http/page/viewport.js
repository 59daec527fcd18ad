// Panning and zooming the network: by dragging, the wheel, a pinch or the buttons.

import { byId } from "./dom.js";

/** @typedef {{left: number, top: number, right: number, bottom: number}} Box */

const [frame, canvas] = [byId("viewport"), byId("canvas")];
const MARGIN = 18;
/** Below this, cards cannot be read. */
const LEGIBLE = 0.42;

const view = { x: 0, y: 0, scale: 1 };
/** @type {Box} */
let bounds = { left: 0, top: 0, right: 1, bottom: 1 };
/** @type {Map<number, {x: number, y: number}>} */
const pointers = new Map();
let travelled = 0;
let isMoved = false;

/** Whether the user has zoomed or panned since it last fitted. */
export function wasMoved() {
  return isMoved;
}

function wholeScale() {
  const across = (frame.clientWidth - 2 * MARGIN) / (bounds.right - bounds.left);
  return Math.min(1.2, across, (frame.clientHeight - 2 * MARGIN) / (bounds.bottom - bounds.top));
}

function show() {
  canvas.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
  // With nothing to pan to, a finger scrolls the page.
  frame.classList.toggle("whole", view.scale <= wholeScale());
}

/**
 * @param {Box} box
 * @param {number} scale
 */
function centre(box, scale) {
  view.scale = scale;
  view.x = (frame.clientWidth - (box.left + box.right) * scale) / 2;
  view.y = (frame.clientHeight - (box.top + box.bottom) * scale) / 2;
  show();
}

/** @param {number} factor */
function zoom(factor, x = frame.clientWidth / 2, y = frame.clientHeight / 2) {
  isMoved = true;
  const scale = Math.max(0.8 * wholeScale(), Math.min(2.5, view.scale * factor));
  view.x = x - ((x - view.x) * scale) / view.scale;
  view.y = y - ((y - view.y) * scale) / view.scale;
  view.scale = scale;
  show();
}

/**
 * Shows all of a new graph if it could then be read, and otherwise the part around `focus`.
 * @param {Box} all
 * @param {Box} focus
 */
export function start(all, focus) {
  [bounds, isMoved] = [all, false];
  if (wholeScale() >= LEGIBLE) return centre(all, wholeScale());
  centre(focus, 0.7);
  view.x = Math.max(Math.min(view.x, MARGIN - all.left * view.scale), frame.clientWidth - MARGIN - all.right * view.scale);
  if ((all.right - all.left) * view.scale < frame.clientWidth) centre({ ...focus, left: all.left, right: all.right }, view.scale);
  view.y = Math.min(view.y, MARGIN - all.top * view.scale);
  show();
}

/** @param {Box} box */
export function reveal(box) {
  const { x, y, scale } = view;
  const within =
    x + box.left * scale >= 0 && x + box.right * scale <= frame.clientWidth &&
    y + box.top * scale >= 0 && y + box.bottom * scale <= frame.clientHeight;
  if (!within || scale < LEGIBLE) centre(box, Math.max(scale, 0.7));
}

/** A test of whether a box is on the screen, or nearly. */
export function onScreen() {
  const [left, top] = [(-view.x - 200) / view.scale, (-view.y - 200) / view.scale];
  const [right, bottom] = [left + (frame.clientWidth + 400) / view.scale, top + (frame.clientHeight + 400) / view.scale];
  return (/** @type {Box} */ box) => box.right > left && box.left < right && box.bottom > top && box.top < bottom;
}

/** How many cards of this pitch fit side by side, a little reduced. @param {number} pitch */
export function columns(pitch) {
  return Math.max(2, Math.floor(frame.clientWidth / (0.66 * pitch)));
}

frame.addEventListener("pointerdown", (event) => {
  pointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
  travelled = 0;
});
addEventListener("pointermove", (event) => {
  const last = pointers.get(event.pointerId);
  if (!last) return;
  const now = { x: event.clientX, y: event.clientY };
  const other = [...pointers.values()].find((pointer) => pointer !== last);
  pointers.set(event.pointerId, now);
  travelled += Math.hypot(now.x - last.x, now.y - last.y);
  isMoved ||= travelled > 6;
  if (other) {
    const { left, top } = frame.getBoundingClientRect();
    const [before, after] = [last, now].map(({ x, y }) => Math.hypot(x - other.x, y - other.y) + 1);
    return zoom(after / before, other.x - left, other.y - top);
  }
  view.x += now.x - last.x;
  view.y += now.y - last.y;
  show();
});
addEventListener("pointerup", (event) => pointers.delete(event.pointerId));
addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
// The end of a drag is not a click on whatever lies under it.
frame.addEventListener("click", (event) => event.detail && travelled > 6 && event.stopPropagation(), true);
frame.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && document.documentElement.scrollHeight > innerHeight + 1) return;
  event.preventDefault();
  const { left, top } = frame.getBoundingClientRect();
  zoom(Math.exp(-event.deltaY / 400), event.clientX - left, event.clientY - top);
}, { passive: false });
byId("zoom-in").onclick = () => zoom(1.4);
byId("zoom-out").onclick = () => zoom(1 / 1.4);
byId("zoom-fit").onclick = () => {
  isMoved = false;
  centre(bounds, wholeScale());
};
