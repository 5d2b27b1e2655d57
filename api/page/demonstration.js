// Runs a program encrypted, a step at a time: keys, encryption and decryption here, and evaluation on the server.

import { announce, find, html, within } from "./dom.js";
import { fieldsOf, valuesIn, written } from "./fields.js";
import { bytes, seconds } from "./format.js";
import { Keyholder } from "./keyholder.js";
import { warningsOf } from "./panel.js";
import { chosen, onChoice, reportOf } from "./program.js";
import { request, storedToken } from "./service.js";
import { GOAL, current } from "./settings.js";

const STEPS = [keygen, encrypt, evaluate, decrypt];

const section = find("demonstration");
const rows = [...section.querySelectorAll(".steps > li")];
const buttons = rows.map((row) => /** @type {HTMLButtonElement} */ (within(row, "button")));

/** What each finished step has made. */
const made = [];
let running = new AbortController();
/** @type {Keyholder | null} */
let keyholder = null;
let followed = "";

/** The client is built apart from Lathe, and may be absent. */
const library = import("./client/index.js").catch(() => null);

async function server() {
  const { Server } = await import("./client/index.js");
  return new Server(new URL(".", location.href), { token: storedToken() ?? undefined });
}

async function timed(work) {
  const start = performance.now();
  return [await work, seconds((performance.now() - start) / 1e3).replace(" ", "\u00a0")];
}

async function compiled(signal) {
  const { file } = chosen();
  if (file) return reportOf(file, signal, { store: true });
  const body = new File([JSON.stringify(await request("page/example.json", { signal }))], "example.json");
  return request("v1/compile", { body, query: { ...current(GOAL), store: true }, fields: GOAL, signal });
}

/** The keys are held to the goal in the form, and not to what the server reports. */
async function keygen(signal, say) {
  say("Compiling on the server…");
  const { security, p_fail } = current(GOAL);
  const report = await compiled(signal);
  // Only the whole program can check an assumption about a secret.
  const download = report.assumptions.length ? "programFile" : "clientFile";
  const file = await (await server())[download](report.program, { signal });
  say("Making keys in this tab…");
  keyholder = new Keyholder();
  const [{ inputs, evaluation }, time] = await timed(keyholder.run("keygen", file, { security, pFail: p_fail }));
  find("inputs").replaceChildren(...fieldsOf(inputs));
  say(...warningsOf(report), `A secret key, and ${bytes(evaluation.length)} of evaluation keys, in ${time}.`);
  return { program: report.program, evaluation };
}

async function encrypt(_, say) {
  say("Encrypting…");
  const [inputs, time] = await timed(keyholder?.run("encrypt", valuesIn(find("inputs"))));
  say(`${bytes(inputs.length)} of ciphertexts, in ${time}.`);
  return inputs;
}

async function evaluate(signal, say) {
  const [{ program, evaluation }, inputs] = made;
  const remote = await server();
  say(`Sending ${bytes(evaluation.length)} of evaluation keys…`);
  const keys = await remote.uploadKeys(evaluation, { signal });
  try {
    const onProgress = (job) =>
      say(job.state === "queued" ? "Queued…" : `Evaluating: ${Math.floor(100 * job.progress)}%`);
    const [results, time] = await timed(remote.evaluate(program, keys, inputs, { signal, onProgress }));
    say(`${bytes(results.length)} of encrypted results, in ${time}.`);
    return results;
  } finally {
    await remote.delete("keys", keys).catch(() => {});
  }
}

async function decrypt(_, say) {
  const outputs = await keyholder?.run("decrypt", made[2]);
  const row = ([name, value]) => html("div", {}, html("dt", {}, name), " ", html("dd", {}, written(value)));
  say(html("dl", { class: "outputs" }, Object.entries(outputs).map(row)));
  return outputs;
}

/** Stops any step, and forgets what this one and the later ones made. */
function undo(step) {
  running.abort();
  running = new AbortController();
  made.splice(step);
  if (step === 0) {
    keyholder?.close();
    find("inputs").replaceChildren();
  }
  for (const row of rows.slice(made.length)) within(row, ".outcome").replaceChildren();
  offer(false);
}

function offer(busy) {
  section.setAttribute("aria-busy", `${busy}`);
  find("stop").hidden = !busy;
  for (const [step, button] of buttons.entries()) {
    button.disabled = busy || step > made.length;
    button.classList.toggle("primary", step === made.length);
  }
}

async function run(step) {
  undo(step);
  const { signal } = running;
  const outcome = within(rows[step], ".outcome");
  const say = (...content) => {
    signal.throwIfAborted();
    outcome.replaceChildren(...content);
  };
  offer(true);
  try {
    const result = await STEPS[step](signal, say);
    signal.throwIfAborted();
    made.push(result);
    announce(outcome.textContent);
  } catch (error) {
    if (signal.aborted) return;
    say(html("p", { class: "problem", role: "alert" }, /** @type {Error} */ (error).message));
  }
  offer(false);
  // A button loses the focus while it is disabled.
  if (document.activeElement === document.body || document.activeElement === buttons[step])
    (buttons[made.length] ?? buttons[step]).focus({ preventScroll: true });
}

/** Starts again if the program or its goal has changed. */
export function follow() {
  const { file, subject } = chosen();
  const now = JSON.stringify([file && subject, current(GOAL)]);
  if (now === followed) return;
  followed = now;
  find("example").hidden = file !== null;
  find("own").textContent = file ? `The program is ${file.name}.` : "";
  undo(0);
}

onChoice(follow);
buttons.forEach((button, step) => button.addEventListener("click", () => run(step)));
find("inputs").addEventListener("input", () => undo(1));
find("inputs").addEventListener("keydown", (event) => event.key === "Enter" && run(1));
find("stop").addEventListener("click", () => {
  undo(made.length);
  buttons[made.length].focus();
});
library.then((found) => (find(found ? "present" : "absent").hidden = false));
