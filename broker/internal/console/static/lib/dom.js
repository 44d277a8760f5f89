// Builds the page. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Node | string | false | 0 | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes functions among them are handlers, such as onclick
 * @param {...(Child | Child[])} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      Reflect.set(element, name, value);
    } else if (value !== undefined && value !== false) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  element.append(...nodes(children));
  return element;
}

/** @param {(Child | Child[])[]} children */
function nodes(children) {
  return children.flat().flatMap((child) => (!child ? [] : typeof child === "string" ? new Text(child) : child));
}

/**
 * Gives an element new content, but keeps the nodes that stand for the same things, so that focus, selected text,
 * scrolling and opened details survive a refresh. A data-key says what a node stands for, wherever it moves.
 * An element with data-own draws its content itself.
 * @param {Element} parent
 * @param {...(Child | Child[])} children
 */
export function redraw(parent, ...children) {
  const focused = document.activeElement;
  patch(parent, nodes(children));
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true }); // a move drops the focus
}

/**
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function patch(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes], identity);
  const after = wanted.map((next) => {
    const old = spare.get(identity(next))?.shift();
    if (old instanceof Element && next instanceof Element) {
      copyAttributes(old, next);
      if (!old.hasAttribute("data-own")) patch(old, [...next.childNodes]);
    } else if (old && old.nodeValue !== next.nodeValue) {
      old.nodeValue = next.nodeValue;
    }
    return old ?? next;
  });
  for (const old of [...spare.values()].flat()) old.remove();
  after.forEach((node, i) => parent.childNodes[i] === node || parent.insertBefore(node, parent.childNodes[i] ?? null));
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.tagName} ${node.classList[0]} ${node.getAttribute("data-key")}` : node.nodeName;
}

/**
 * @param {Element} to
 * @param {Element} from
 */
function copyAttributes(to, from) {
  for (const name of to.getAttributeNames()) {
    if (!from.hasAttribute(name) && name !== "open") to.removeAttribute(name);
  }
  for (const { name, value } of from.attributes) {
    if (to.getAttribute(name) !== value) to.setAttribute(name, value);
  }
  if (to instanceof HTMLElement && from instanceof HTMLElement) to.onclick = from.onclick;
}

/**
 * Returns an element that index.html has.
 * @param {string} selector
 */
export function part(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}
