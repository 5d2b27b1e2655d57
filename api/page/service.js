// Requests to the service that served this page, and the token that it may ask for.

import { find } from "./dom.js";

const TOKEN = "lathe-token";

/** What the service refused, as RFC 9457 has it. `errors` lists the fields at fault, if a field is. */
export class Problem extends Error {
  constructor(detail, { status, errors = [] } = {}) {
    super(detail);
    this.errors = errors;
    this.lasts = status === 413 || status === 422; // Asking again would only get the same answer.
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** The token lasts as long as the tab, and is never in the URL. */
export function onToken(listener) {
  find("access").addEventListener("submit", (event) => {
    event.preventDefault();
    sessionStorage.setItem(TOKEN, find("token").value.trim());
    find("access").reset();
    find("access").hidden = true;
    listener();
  });
}

function askForToken() {
  if (!find("access").hidden) return;
  find("token-note").textContent = hasToken()
    ? "The server does not know that token. Enter another."
    : "This server needs one. It is kept only in this tab.";
  sessionStorage.removeItem(TOKEN);
  find("access").hidden = false;
  find("token").focus();
}

/** A GET, or a POST of a file or of an object as JSON. Paths are relative, so that a proxy may add a prefix. */
export async function request(path, { query = {}, body, signal } = {}) {
  const isFile = body instanceof Blob;
  const headers = {
    ...(body && { "Content-Type": isFile ? "application/octet-stream" : "application/json" }),
    ...(hasToken() && { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` }),
  };
  const url = `${path}?${new URLSearchParams(query)}`.replace(/\?$/, "");
  const sent = { method: body ? "POST" : "GET", body: isFile ? body : JSON.stringify(body), headers, signal };
  const response = await fetch(url, sent).catch(() => {
    throw new Problem(`The server did not answer${isFile ? ", or the file has changed since it was chosen" : ""}.`);
  });
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({}));
  if (response.status === 401 && !signal?.aborted) askForToken();
  const detail = response.status === 401 ? "Waiting for a token." : problem.detail;
  throw new Problem(detail ?? `The server answered with status ${response.status}.`, problem);
}

/** The names that a field of a route may have, from the service's own description. */
export function choices(description, path, name) {
  const field = description.paths[path].post.requestBody.content["application/json"].schema.properties[name];
  return (field.anyOf ?? [field]).flatMap((each) => each.enum ?? []);
}
