// Requests to the service that served this page, and the token that it may ask for.

import { find, findForm, findInput } from "./dom.js";
import { parse, stringify } from "./json.js";
import { reveal } from "./scrolling.js";
import { worded } from "./wording.js";

const TOKEN = "lathe-token";

/** What the service refused, as RFC 9457 has it. `fields` are those of the page that the message names. */
export class Problem extends Error {
  /**
   * @param {string} message
   * @param {{status?: number, type?: string, errors?: {field: string, detail: string}[], warnings?: string[]}} members
   * @param {string[]} fields
   */
  constructor(message, { status, type, errors = [], warnings = [] } = {}, fields = []) {
    super(message);
    this.errors = errors;
    this.warnings = warnings;
    this.fields = fields;
    this.unsolvable = type === "/problems/no-solution";
    this.lasts = status === 413 || status === 422; // Asking again would only get the same answer.
  }
}

export const storedToken = () => sessionStorage.getItem(TOKEN);
export const hasToken = () => storedToken() !== null;

/** The token lasts as long as the tab, and is never in the URL. */
export function onToken(listener) {
  find("access").addEventListener("submit", (event) => {
    event.preventDefault();
    sessionStorage.setItem(TOKEN, findInput("token").value.trim());
    findForm("access").reset();
    find("access").hidden = true;
    listener();
  });
}

/** Opens the form, unless it is open already, and gives what a section says meanwhile. */
function askForToken() {
  const note = find("token-note");
  if (find("access").hidden) {
    note.textContent = hasToken()
      ? "The server does not know that token. Enter another."
      : "This server needs one. It is kept only in this tab.";
    note.className = hasToken() ? "problem" : "note";
    find("token").setAttribute("aria-invalid", `${hasToken()}`);
    sessionStorage.removeItem(TOKEN);
    find("access").hidden = false;
    reveal(find("access"));
    find("token").focus();
  }
  const cause = note.className === "problem" ? "The token was refused" : "This server needs a token";
  return `${cause}. Enter one at the top of the page.`;
}

/**
 * A GET, or a POST of a file or of an object as JSON. Paths are relative, so that a proxy may add a prefix.
 * `fields` are the settings of the page that bear on the answer.
 * @param {string} path
 * @param {{query?: Record<string, any>, body?: object, fields?: string[], signal?: AbortSignal}} details
 */
export async function request(path, details = {}) {
  const { query = {}, body, fields = [], signal } = details;
  const isFile = body instanceof File;
  const token = storedToken();
  const headers = {
    "Lathe-Spelling": "cli",
    ...(body && { "Content-Type": isFile ? "application/octet-stream" : "application/json" }),
    ...(token !== null && { Authorization: `Bearer ${token}` }),
  };
  const url = `${path}?${new URLSearchParams(query)}`.replace(/\?$/, "");
  const sent = { method: body ? "POST" : "GET", body: isFile ? body : body && stringify(body), headers, signal };
  const response = await fetch(url, sent).catch(() => {
    throw new Problem(`The server did not answer${isFile ? `, or ${body.name} has changed since it was chosen` : ""}.`);
  });
  if (response.ok) return parse(await response.text());
  if (response.status === 401) {
    // A token may have been entered while this request was under way.
    if (hasToken() && token !== storedToken()) return request(path, details);
    throw new Problem(askForToken());
  }
  const members = await response.json().catch(() => ({}));
  const problem = { detail: `The server answered with status ${response.status}.`, errors: [], ...members };
  const { text, fields: named } = worded(problem, fields, isFile ? body.name : "");
  throw new Problem(text, problem, named);
}

/** The names that a field of a route may have, from the service's own description. */
export function choices(description, path, name) {
  const field = description.paths[path].post.requestBody.content["application/json"].schema.properties[name];
  return (field.anyOf ?? [field]).flatMap((each) => each.enum ?? []);
}
