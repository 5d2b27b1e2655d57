// Makes elements. Strings always become text, so nothing that a user or the service wrote can be markup.

export const find = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
export const findInput = (id) => /** @type {HTMLInputElement} */ (find(id));
export const findForm = (id) => /** @type {HTMLFormElement} */ (find(id));
export const within = (parent, selector) => /** @type {HTMLElement} */ (parent.querySelector(selector));

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

/** Nested lists are joined, and false or null stands for nothing. */
export const present = (children) => children.flat(Infinity).filter((child) => child !== false && child != null);

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Says something to screen readers alone. */
export function announce(text) {
  find("status").textContent = text;
}
