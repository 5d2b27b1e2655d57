// Calls the service, to store programs and keys and to run jobs.

/** @import * as Api from "./index.js" */

import { LatheError, invalid } from "./errors.js";
import { bytesOf, kindOf, written } from "./values.js";

const SLOWEST_POLL_MS = 500;
const OUTAGE_MS = 60_000;
const FROM_A_PROXY = [502, 503, 504];

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

const listed = (value) =>
  Array.isArray(value) ? `[${value.map(listed)}]` : `${typeof value === "boolean" ? Number(value) : value}`;

function checkedId(id) {
  if (typeof id === "string" && /^([0-9a-f]{32}){1,2}$/.test(id)) return id;
  throw invalid("a program, keys or a job must be given by its id on the server");
}

/** The service refuses a secret key too, but only once it has been sent. */
function sendable(file, kind) {
  const bytes = bytesOf(file, `the ${kind}`);
  if (kindOf(bytes) === kind) return new Blob([/** @type {BlobPart} */ (bytes)]);
  throw invalid(`nothing was sent, because the file's kind is ${kindOf(bytes) ?? "unknown"}, and not ${kind}`);
}

async function patiently(ask) {
  for (const deadline = Date.now() + OUTAGE_MS; ; await sleep(SLOWEST_POLL_MS)) {
    try {
      return await ask();
    } catch (error) {
      if (!(error instanceof LatheError && error.kind === "unreachable") || Date.now() > deadline) throw error;
    }
  }
}

function jsonOf(bytes) {
  try {
    return JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    return null;
  }
}

/** @implements {Api.Server} */
export class Server {
  #url;
  #headers;

  constructor(url, { token = "" } = {}) {
    this.#url = `${url}`.replace(/\/+$/, "");
    this.#headers = new Headers(token ? { Authorization: `Bearer ${token}` } : {});
  }

  async clientFile(program, options = {}) {
    return this.#ask("GET", `programs/${checkedId(program)}/client`, options);
  }

  async programFile(program, options = {}) {
    return this.#ask("GET", `programs/${checkedId(program)}`, options);
  }

  async uploadProgram(file, options = {}) {
    return (await this.#record("POST", "programs", options, sendable(file, "program"))).id;
  }

  async uploadKeys(evaluationKeys, options = {}) {
    return (await this.#record("POST", "keys", options, sendable(evaluationKeys, "evaluation keys"))).id;
  }

  async uploadInputs(ciphertexts, options = {}) {
    return (await this.#record("POST", "inputs", options, sendable(ciphertexts, "ciphertexts"))).id;
  }

  async evaluate(program, keys, inputs, options = {}) {
    options.signal?.throwIfAborted();
    // An aborted submission might leave a job whose id nobody knows.
    const { id } = await this.submit(program, keys, inputs, { ...options, signal: undefined });
    try {
      return await this.result(id, options);
    } finally {
      await this.delete("jobs", id).catch(() => {}); // A failure to tidy up neither loses a result nor hides an error.
    }
  }

  async submit(program, keys, inputs, options = {}) {
    const { ciphertexts = [], feed = {}, input = {} } = options;
    const query = new URLSearchParams({ program: checkedId(program), keys: checkedId(keys) });
    for (const id of ciphertexts) query.append("ciphertexts", id);
    for (const [name, source] of Object.entries(feed)) query.append("feed", `${name}=${source}`);
    for (const [name, value] of Object.entries(written(input))) query.append("input", `${name}=${listed(value)}`);
    return this.#record("POST", `jobs?${query}`, options, inputs === null ? null : sendable(inputs, "ciphertexts"));
  }

  async job(id, options = {}) {
    return this.#record("GET", `jobs/${checkedId(id)}`, options);
  }

  async result(id, options = {}) {
    for (let pause = 10; ; pause = Math.min(1.3 * pause, SLOWEST_POLL_MS)) {
      const job = await patiently(() => this.job(id, options));
      options.onProgress?.(job);
      if (job.state === "done") return patiently(() => this.#ask("GET", `jobs/${id}/result`, options));
      if (job.state !== "queued" && job.state !== "running")
        throw new LatheError("job", job.error ? `the job failed: ${job.error}` : "the job was cancelled");
      await sleep(pause);
    }
  }

  async cancel(id) {
    return this.#record("POST", `jobs/${checkedId(id)}/cancel`);
  }

  async delete(kind, id) {
    await this.#ask("DELETE", `${kind}/${checkedId(id)}`);
  }

  async #record(method, place, options, body) {
    const record = jsonOf(await this.#ask(method, place, options, body));
    if (typeof record?.id !== "string") throw new LatheError("refused", `${this.#url} does not answer as Lathe does`);
    return record;
  }

  async #ask(method, place, options, body) {
    const signal = options?.signal;
    let response, bytes;
    try {
      response = await fetch(`${this.#url}/v1/${place}`, { method, headers: this.#headers, body, signal });
      bytes = new Uint8Array(await response.arrayBuffer());
    } catch (cause) {
      signal?.throwIfAborted();
      const advice = "origin" in globalThis ? ", or it does not allow this page's origin" : "";
      throw new LatheError("unreachable", `cannot reach a server at ${this.#url}${advice}`, { cause });
    }
    if (response.ok) return bytes;
    const { status } = response;
    const message = `the server at ${this.#url} says: ${jsonOf(bytes)?.detail ?? `status ${status}`}`;
    throw new LatheError(FROM_A_PROXY.includes(status) ? "unreachable" : "refused", message, { status });
  }
}
