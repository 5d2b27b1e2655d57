// The form, whose state is the URL's query. The query has the names of the service's own fields.

import { find, findForm, findInput, html } from "./dom.js";
import { isLongInteger } from "./json.js";
import { steadily } from "./scrolling.js";

const TYPING_PAUSE = 350;
const NUMBERS = ["precision", "norm", "batch", "security"];

export const GOAL = ["security", "p_fail", "cost_model"];
export const LOOKUP = ["precision", "norm", "batch", "pattern", "target", ...GOAL];
export const NETLIST = ["top", "cycles"];

const form = findForm("settings");
const values = () => /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(form)));
const DEFAULTS = values();
const unusual = () => Object.entries(values()).filter(([name, value]) => value !== DEFAULTS[name]);

let changed;

/** What is no number goes as text, for the service to refuse. */
function asNumber(text) {
  if (isLongInteger(text)) return BigInt(text);
  return text && Number.isFinite(Number(text)) ? Number(text) : text;
}

/**
 * Those settings, less any that are optional and empty.
 * @returns {Record<string, any>}
 */
export function current(names) {
  const given = Object.entries(values()).filter(([name, text]) => names.includes(name) && (text || DEFAULTS[name]));
  return Object.fromEntries(given.map(([name, text]) => [name, NUMBERS.includes(name) ? asNumber(text) : text]));
}

export function offer(name, options) {
  const select = /** @type {HTMLSelectElement} */ (find(name));
  const known = [...select.options].map((option) => option.value);
  select.append(
    ...options.filter((each) => !known.includes(each)).map((each) => html("option", { value: each }, each)),
  );
}

export function choose(values) {
  for (const [name, value] of Object.entries(values)) form.elements[name].value = value;
  commit();
}

/** Marks those of `names` that are at fault, and unfolds them. */
export function markInvalid(names, faulty) {
  for (const name of names) find(name).setAttribute("aria-invalid", faulty.includes(name));
  faulty.forEach(unfold);
}

export function unfold(name) {
  steadily(() => find(name)?.closest("details")?.setAttribute("open", ""));
}

/** Calls `listener` now, and whenever the settings change or are submitted. */
export function watch(listener) {
  changed = () => {
    findInput("slider").value = findInput("precision").value;
    for (const [name] of unusual()) unfold(name);
    listener();
  };
  let pause;
  const controlOf = (event) => /** @type {HTMLInputElement} */ (event.target);
  document.addEventListener("input", (event) => {
    const target = controlOf(event);
    if (target.form !== form) return;
    if (target.id === "slider") findInput("precision").value = target.value;
    clearTimeout(pause);
    if (target.type === "radio") commit();
    else pause = setTimeout(commit, TYPING_PAUSE);
  });
  document.addEventListener("keydown", (event) => event.key === "Enter" && controlOf(event).form === form && commit());
  addEventListener("popstate", restore);
  restore();
}

function commit() {
  const query = new URLSearchParams(unusual());
  const url = new URL(location.href);
  url.search = query.toString().replaceAll("%5E", "^");
  if (url.href !== location.href) history.pushState(null, "", url);
  changed();
}

function restore() {
  const query = new URLSearchParams(location.search);
  for (const [name, usual] of Object.entries(DEFAULTS)) {
    if (form.elements[name] instanceof HTMLSelectElement && query.has(name)) offer(name, [query.get(name)]);
    form.elements[name].value = usual; // Radio buttons ignore a value that none of them has.
    form.elements[name].value = query.get(name) ?? usual;
  }
  changed();
}
