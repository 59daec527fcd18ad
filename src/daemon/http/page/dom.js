// Building and filling elements. Text only ever becomes a text node, so a name cannot be markup.

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
export function field(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function html(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/**
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Only certainty shows as 0% or 100%.
 * @param {number} share
 */
export function percent(share) {
  if (share === 0 || share === 1) return `${100 * share}%`;
  if (share < 0.0005) return "<0.1%";
  return share > 0.9995 ? ">99.9%" : `${(100 * share).toFixed(1)}%`;
}

/** @param {number} count */
export function whole(count) {
  return Math.round(count).toLocaleString("en");
}

/** @param {number} value */
export function number(value, digits = 6) {
  return `${+value.toPrecision(digits)}`;
}

/** @param {number | string} time In seconds since the Unix epoch. */
export function clock(time, withSeconds = true) {
  return new Date(1000 * +time).toLocaleString([], { dateStyle: "medium", timeStyle: withSeconds ? "medium" : "short" });
}

/** @param {{at: string, until?: string}} moment */
export function span({ at, until }) {
  return until ? `${clock(at)} to ${clock(until)}` : clock(at);
}

/**
 * Gives an element these children, changing only what differs, so that a selection or the focus stays.
 * @param {Element} parent
 * @param {...(Node | string)} children
 */
export function show(parent, ...children) {
  while (parent.childNodes.length > children.length) parent.lastChild?.remove();
  children.map((child) => (typeof child === "string" ? new Text(child) : child)).forEach((child, at) => {
    const old = parent.childNodes.item(at);
    if (!old) return parent.append(child);
    if (old instanceof Element && child instanceof Element && old.cloneNode().isEqualNode(child.cloneNode())) {
      return show(old, ...child.childNodes);
    }
    if (!old.isEqualNode(child)) old.replaceWith(child);
  });
}

/** @param {string | null} key */
export function keyName(key) {
  return key === null ? "(no key)" : key || "(empty key)";
}

/**
 * Gives a list one child for each item. Children are reused, so the keyboard's focus stays put.
 * @template T
 * @param {HTMLElement} list
 * @param {T[]} items
 * @param {() => HTMLElement} make
 * @param {(child: HTMLElement, item: T) => void} fill
 */
export function fillList(list, items, make, fill) {
  while (list.children.length > items.length) list.lastElementChild?.remove();
  while (list.children.length < items.length) list.append(make());
  items.forEach((item, at) => fill(/** @type {HTMLElement} */ (list.children[at]), item));
}
