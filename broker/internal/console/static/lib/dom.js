// Builds the page. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Node | string | false | null | undefined} Child */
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
 * Gives an element new content, but keeps the nodes that fit, so that focus,
 * selected text, scrolling and opened details survive a refresh.
 * @param {Element} parent
 * @param {...(Child | Child[])} children
 */
export function redraw(parent, ...children) {
  const before = [...parent.childNodes];
  const after = nodes(children);
  after.forEach((next, i) => {
    const old = before[i];
    if (!old) {
      parent.append(next);
    } else if (old instanceof Element && next instanceof Element && sameThing(old, next)) {
      copyAttributes(old, next);
      redraw(old, [...next.childNodes]);
    } else if (!old.isEqualNode(next)) {
      old.replaceWith(next);
    }
  });
  before.slice(after.length).forEach((old) => old.remove());
}

/**
 * @param {Element} a
 * @param {Element} b
 */
function sameThing(a, b) {
  return a.tagName === b.tagName && a.getAttribute("data-key") === b.getAttribute("data-key");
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
