// The result in forms that can be copied.

import { announce, html } from "./dom.js";
import { stringify } from "./json.js";
import { warningsOf } from "./panel.js";
import { hasToken, request } from "./service.js";
import { GOAL, LOOKUP } from "./settings.js";

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** Each takes the request to /v1/optimize, and gives the elements to show. */
export const SNIPPETS = {
  async json(asked, signal) {
    const set = await request("v1/optimize", { body: asked, fields: LOOKUP, signal });
    return [warningsOf(set), copyable(stringify(set, 2), "A parameter set, as lathe check and --parameters read it.")];
  },

  async "tfhe-rs"(asked, signal) {
    // That library has its own noise, and counts its norm in whole numbers.
    const norm = typeof asked.norm === "number" ? Math.ceil(asked.norm) : asked.norm;
    const body = { ...asked, target: "tfhe-rs", norm };
    const set = await request("v1/optimize", { body, fields: LOOKUP, signal }).catch(blameTheLibrary);
    const query = { security: asked.security, p_fail: asked.p_fail };
    const { rust } = await request("v1/export", { body: set, query, fields: GOAL, signal }).catch(blameTheLibrary);
    const same = asked.target === body.target && asked.norm === body.norm;
    return copyable(
      rust,
      same
        ? "A constant for the shortint API."
        : `Chosen again for the kernels of tfhe-rs, at norm ${body.norm}, so it differs from the set above.`,
    );
  },

  curl(asked) {
    const token = hasToken() ? ' -H "Authorization: Bearer $LATHE_TOKEN"' : "";
    const line = `curl ${quoted(new URL("v1/optimize", location.href).href)}${token} -H 'Content-Type: application/json' -d ${quoted(stringify(asked))}`;
    return copyable(line, token ? "Set LATHE_TOKEN to your token first." : "The request that this page made.");
  },
};

/** The same lookup may have parameters for Lathe's own kernels, just above. */
function blameTheLibrary(problem) {
  if (problem.lasts) problem.message = `For tfhe-rs, which has its own kernels and limits: ${problem.message}`;
  throw problem;
}

export function copyable(text, note) {
  const code = html("pre", { tabindex: 0, role: "group", "aria-label": "Text to copy" }, text);
  const button = html("button", { type: "button", class: "primary", click: copy }, "Copy");

  // Browsers give the clipboard only to HTTPS and loopback. Elsewhere the text is selected, for the user to copy.
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      getSelection()?.selectAllChildren(code);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    announce(button.textContent);
    setTimeout(() => (button.textContent = "Copy"), 2000);
  }

  return [html("div", { class: "snippet" }, button, code), html("p", { class: "note" }, note)];
}
