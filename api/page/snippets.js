// The result in forms that can be copied.

import { announce, html } from "./dom.js";
import { hasToken, request } from "./service.js";

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** Each takes the request to /v1/optimize, and gives the elements to show. */
export const SNIPPETS = {
  json: async (asked, signal) =>
    copyable(
      JSON.stringify(await request("v1/optimize", { body: asked, signal }), null, 2),
      "A parameter set, as lathe check and --parameters read it.",
    ),

  async "tfhe-rs"(asked, signal) {
    // That library has its own noise, and counts its norm in whole numbers.
    const body = { ...asked, target: "tfhe-rs", norm: Math.ceil(asked.norm) };
    const set = await request("v1/optimize", { body, signal });
    const query = { security: asked.security, p_fail: asked.p_fail };
    const { rust } = await request("v1/export", { body: set, query, signal });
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
    const line = `curl ${quoted(new URL("v1/optimize", location).href)}${token} -H 'Content-Type: application/json' -d ${quoted(JSON.stringify(asked))}`;
    return copyable(line, token ? "Set LATHE_TOKEN to your token first." : "The request that this page made.");
  },
};

function copyable(text, note) {
  const code = html("pre", { tabindex: 0, role: "group", "aria-label": "Text to copy" }, text);
  const button = html("button", { type: "button", class: "primary", click: copy }, "Copy");

  // Browsers give the clipboard only to HTTPS and loopback. Elsewhere the text is selected, for the user to copy.
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    announce(button.textContent);
    setTimeout(() => (button.textContent = "Copy"), 2000);
  }

  return [html("div", { class: "snippet" }, button, code), html("p", { class: "note" }, note)];
}
