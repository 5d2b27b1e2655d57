// Puts a refusal in the page's own words. The service is asked to spell settings as flags, which are easy to find.

import { findInput } from "./dom.js";

/** It also matches a quoted line of the user's source, which is indented, so that this stays as it is. */
const FLAG = /^ {4}.*|(?<=^|\s)--([a-z][a-z-]*)(?: (?=(\S+) would work))?/gm;

const labelOf = (name) => findInput(name).labels?.[0].textContent;

/**
 * The text of a problem, and the fields that it blames or advises on. `asked` holds the fields of the request, and
 * `file` is the name of its body. A setting that the request had no field for stays an option of the command.
 */
export function worded({ detail, errors }, asked, file = "") {
  const fields = errors.map((error) => error.field).filter((name) => asked.includes(name));
  const blamed = (error) => (fields.includes(error.field) ? `${labelOf(error.field)}: ${error.detail}` : error.detail);
  let foreign = false;
  const labelled = (flag, words, value) => {
    if (!words) return flag;
    const name = words.replaceAll("-", "_");
    if (!asked.includes(name)) {
      foreign = true;
      return flag;
    }
    fields.push(name);
    return `“${labelOf(name)}”${value ? " set to " : ""}`;
  };
  let text = (errors.length ? errors.map(blamed).join("\n") : detail).replace(FLAG, labelled);
  if (foreign) text += "\nAn option that begins with -- is one of the lathe command.";
  if (file && !text.startsWith(`${file}:`)) text = `${file}: ${text.replace(/^the body\b/, "it")}`;
  return { text, fields };
}
