// Takes a graph or a netlist, dropped anywhere on the page or chosen, and shows its report.

import { announce, find, findInput, within } from "./dom.js";
import { offer } from "./lookups.js";
import { Panel } from "./panel.js";
import { describeProgram } from "./reports.js";
import { reveal } from "./scrolling.js";
import { Problem, request } from "./service.js";
import { GOAL, NETLIST, choose, current, markInvalid } from "./settings.js";

const panel = new Panel("program");
const input = findInput("file");

/** @type {File | null} */
let file = null;
let filesTaken = 0;
/** The name of the netlist that the netlist options were last used for. */
let optionsOwner = "";
/** The last result that was scrolled to. One that only follows a new goal is not. */
let revealed = "";
let choiceListener = () => {};

/** The file, if there is one, and a text that changes whenever it or its netlist options do. */
export const chosen = () => ({ file, subject: JSON.stringify([filesTaken, current(NETLIST)]) });

/** Calls `listener` whenever a file is taken or forgotten. */
export function onChoice(listener) {
  choiceListener = listener;
}

/** Shows the report of the file, if there is one, for the present settings. */
export async function compile() {
  const { file: source, subject } = chosen();
  if (!source) return;
  const shown = await panel.ask([subject, current(GOAL)], (signal) => showReport(source, signal));
  if (!shown || subject === revealed || !find("access").hidden) return;
  revealed = subject;
  reveal(panel.section, panel.problem.hidden ? within(panel.content, ".figures") : panel.problem);
  within(panel.section, '[aria-invalid="true"]')?.focus({ preventScroll: true });
}

async function showReport(source, signal) {
  const { name } = source;
  markInvalid(NETLIST, []);
  if (name.endsWith(".py"))
    throw new Error(`The server runs no Python. Drop what this writes: lathe trace ${name} -o graph.json`);
  showWork(`Compiling ${name}…`);
  try {
    const report = await reportOf(source, signal);
    announce(`${name} is compiled. ${report.warnings ?? ""}`);
    return describeProgram(report, name);
  } catch (error) {
    if (error instanceof Problem && !signal.aborted) markInvalid(NETLIST, error.fields.filter(isNetlistOption));
    throw error;
  } finally {
    if (!signal.aborted) showWork("");
  }
}

const isNetlistOption = (name) => NETLIST.includes(name);

/** Only the service can tell a graph from a netlist. A graph is sent again, without the netlist options. */
export async function reportOf(source, signal, more = {}) {
  const query = (fields) => ({ ...current(fields), filename: source.name, ...more });
  const send = (fields) => request("v1/compile", { body: source, query: query(fields), fields, signal });
  optionsOwner = Object.keys(current(NETLIST)).length ? source.name : "";
  return send([...GOAL, ...NETLIST]).catch((problem) => {
    if (!problem.errors?.some((error) => error.detail === "it applies only to a netlist")) throw problem;
    optionsOwner = "";
    return send(GOAL);
  });
}

function showWork(text) {
  find("compiling").hidden = !text;
  within(find("compiling"), "span").textContent = text;
}

async function take(files) {
  if (!files.length) return;
  if (files.length === 1 && files[0].name.endsWith(".json") && (await offer(files[0]).catch(() => false))) {
    input.value = "";
    return;
  }
  forget(files.length > 1 ? "Drop one file at a time." : "");
  reveal(panel.section);
  if (files.length > 1) return;
  if (optionsOwner && optionsOwner !== files[0].name) choose({ top: "", cycles: "" });
  optionsOwner = "";
  [file] = files;
  filesTaken += 1;
  input.value = ""; // The same file can then be chosen again, once it is mended.
  compile();
  choiceListener();
}

function forget(reason) {
  file = null;
  showWork("");
  panel.stop(reason);
  choiceListener();
}

input.addEventListener("change", () => take([...(input.files ?? [])]));
within(find("compiling"), "button").addEventListener("click", () => {
  forget(`${file?.name} was not compiled, because it was stopped.`);
  input.focus();
});
for (const name of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
  addEventListener(name, (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") take([...event.dataTransfer.files]);
  });
}
