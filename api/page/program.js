// Takes a graph or a netlist, dropped anywhere on the page or chosen, and shows its report.

import { announce, find } from "./dom.js";
import { Panel } from "./panel.js";
import { describeProgram } from "./reports.js";
import { request } from "./service.js";

const panel = new Panel("program");
const input = find("file");

let file = null;
let filesTaken = 0;
let options = {};

export function compileWith(newOptions) {
  options = newOptions;
  if (!file) return;
  panel.ask([filesTaken, options], async (signal) => {
    const { name } = file;
    if (name.endsWith(".py"))
      throw new Error(`The server runs no Python. Drop what this writes: lathe trace ${name} -o graph.json`);
    showWork(`Compiling ${name}…`);
    try {
      const report = await request("v1/compile", { body: file, query: { ...options, filename: name }, signal });
      announce(`${name} is compiled.`);
      return describeProgram(report, name);
    } catch (error) {
      error.message = `${name}: ${error.message.replace(/^body: /, "")}`;
      throw error;
    } finally {
      if (!signal.aborted) showWork("");
    }
  });
}

function showWork(text) {
  find("compiling").hidden = !text;
  find("compiling").firstChild.textContent = text;
}

function take(files) {
  if (!files.length) return;
  forget(files.length > 1 ? "Drop one file at a time." : "");
  if (files.length > 1) return;
  [file] = files;
  filesTaken += 1;
  input.value = ""; // The same file can then be chosen again, once it is mended.
  panel.section.scrollIntoView();
  compileWith(options);
}

function forget(reason) {
  file = null;
  showWork("");
  panel.stop(reason);
}

input.addEventListener("change", () => take([...input.files]));
find("compiling").lastChild.addEventListener("click", () => {
  forget(`${file.name} was not compiled, because it was stopped.`);
  input.focus();
});
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") take([...event.dataTransfer.files]);
  });
}
