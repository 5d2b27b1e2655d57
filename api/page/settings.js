// The form, whose state is the URL's query. The query has the names of the service's own fields.

import { find, html } from "./dom.js";

const TYPING_PAUSE = 350;
const NUMBERS = ["precision", "norm", "security"];

const form = find("settings");
const values = () => Object.fromEntries(new FormData(form));
const DEFAULTS = values();
const unusual = () => Object.entries(values()).filter(([name, value]) => value !== DEFAULTS[name]);

let changed;

/** An empty pattern is left out. A number that is none goes as text, for the service to refuse. */
export function current() {
  const asNumber = (text) => (text && Number.isFinite(Number(text)) ? Number(text) : text);
  const { pattern, ...others } = values();
  for (const name of NUMBERS) others[name] = asNumber(others[name]);
  return { ...others, ...(pattern && { pattern }) };
}

export function offer(name, options) {
  const select = form.elements[name];
  const known = [...select.options].map((option) => option.value);
  select.append(
    ...options.filter((each) => !known.includes(each)).map((each) => html("option", { value: each }, each)),
  );
}

export function choose(name, value) {
  form.elements[name].value = value;
  commit();
}

export function markInvalid(errors) {
  for (const name of Object.keys(DEFAULTS)) {
    find(name)?.setAttribute(
      "aria-invalid",
      errors.some((error) => error.field === name),
    );
  }
}

/** Calls `listener` now, and whenever the settings change or are submitted. */
export function watch(listener) {
  changed = () => {
    find("slider").value = find("precision").value;
    for (const [name] of unusual()) find(name)?.closest("details")?.setAttribute("open", "");
    listener();
  };
  let pause;
  document.addEventListener("input", ({ target }) => {
    if (target.form !== form) return;
    if (target.id === "slider") find("precision").value = target.value;
    clearTimeout(pause);
    if (target.type === "radio") commit();
    else pause = setTimeout(commit, TYPING_PAUSE);
  });
  document.addEventListener("keydown", ({ key, target }) => key === "Enter" && target.form === form && commit());
  addEventListener("popstate", restore);
  restore();
}

function commit() {
  const query = new URLSearchParams(unusual());
  const url = new URL(location);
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
