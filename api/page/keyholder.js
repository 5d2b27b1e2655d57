// The page's side of worker.js.

export class Keyholder {
  #worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });

  /** Runs a stage in the worker, and returns what it made. */
  run(stage, ...given) {
    const { port1, port2 } = new MessageChannel();
    this.#worker.postMessage({ stage, given }, [port2]);
    return new Promise((resolve, reject) => {
      port1.onmessage = ({ data }) => ("made" in data ? resolve(data.made) : reject(new Error(data.problem)));
      this.#worker.onerror = () => reject(new Error("This browser could not start the client."));
    });
  }

  /** Stops any stage, and forgets the secret key. */
  close() {
    this.#worker.terminate();
  }
}
