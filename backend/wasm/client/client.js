// Makes keys, encrypts and decrypts, in the runtime's WebAssembly.

/** @import * as Api from "./index.js" */

import { LatheError, invalid } from "./errors.js";
import { checkedGoal, withOptionNames } from "./goal.js";
import init, * as runtime from "./runtime.js";
import { bytesOf, mapValues, parsed, typed, written } from "./values.js";

/** @type {Promise<unknown> | undefined} */
let started;

function start() {
  started ??= init().catch((cause) => {
    started = undefined;
    throw new LatheError("system", `the WebAssembly could not be loaded: ${cause.message}`, { cause });
  });
  return started;
}

function call(stage, ...given) {
  try {
    return stage(...given);
  } catch (thrown) {
    const { name, message } = /** @type {Error} */ (thrown);
    if (name === "invalid" || name === "unsafe" || name === "system")
      throw new LatheError(name, withOptionNames(message));
    throw new LatheError("system", `the WebAssembly stopped, as it does without memory: ${message}`, { cause: thrown });
  }
}

const portOf = (port) => ({ ...port, low: typed(port.low, port), high: typed(port.high, port) });

/** @implements {Api.Client} */
export class Client {
  #file;
  #goal;

  static async load(file, goal = {}) {
    const copy = bytesOf(file, "a client file").slice();
    await start();
    return new Client(copy, goal);
  }

  constructor(file, goal) {
    this.#file = file;
    this.#goal = checkedGoal(goal);
    const described = parsed(call(runtime.describe, file));
    this.name = described.name;
    this.batch = described.batch;
    this.inputs = mapValues(described.inputs, portOf);
    this.outputs = mapValues(described.outputs, portOf);
  }

  keygen() {
    const [secret, evaluation, open] = call(runtime.keygen, this.#file, this.#goal);
    return { secret, evaluation, ...(open && { public: open }) };
  }

  encrypt(key, inputs) {
    return this.#encrypt(key, written(inputs, this.inputs))[0];
  }

  encryptCases(key, cases) {
    if (!Array.isArray(cases)) throw invalid("the cases must be a list");
    return cases.length ? this.#encrypt(key, cases.map((each) => written(each, this.inputs))) : [];
  }

  saturation(inputs) {
    return this.#saturation(written(inputs, this.inputs));
  }

  decrypt(secretKey, results) {
    const cases = this.decryptCases(secretKey, [results]);
    if (cases.length > 1) throw invalid(`these results hold ${cases.length} cases, which decryptCases returns`);
    return cases[0];
  }

  decryptCases(secretKey, runs) {
    if (!Array.isArray(runs)) throw invalid("the results of the runs must be a list");
    const key = bytesOf(secretKey, "the key");
    const cases = runs.flatMap((run) => parsed(call(runtime.decrypt, this.#file, key, bytesOf(run, "the results"))));
    return cases.map((outputs) => mapValues(outputs, (value, name) => typed(value, this.outputs[name])));
  }

  #encrypt(key, cases) {
    const runs = call(runtime.encrypt, this.#file, this.#goal, bytesOf(key, "the key"), JSON.stringify(cases));
    for (const warning of this.#saturation(cases)) console.warn(warning);
    return runs;
  }

  #saturation(cases) {
    const isScaled = Object.values(this.inputs).some((port) => port.kind);
    return isScaled ? call(runtime.saturation, this.#file, JSON.stringify(cases)) : [];
  }
}
