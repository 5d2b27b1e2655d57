// Runs the client away from the page's thread. The secret key stays here, and ends with the worker.

import { Client } from "./client/index.js";

/** @type {Client} */
let client;
/** @type {Uint8Array} */
let secret;

const STAGES = {
  async keygen(file, goal) {
    client = await Client.load(file, goal);
    const keys = client.keygen();
    secret = keys.secret;
    return { inputs: client.inputs, evaluation: keys.evaluation };
  },
  encrypt: (inputs) => client.encrypt(secret, inputs),
  decrypt: (results) => client.decrypt(secret, results),
};

addEventListener("message", async ({ data: { stage, given }, ports: [reply] }) => {
  try {
    reply.postMessage({ made: await STAGES[stage](...given) });
  } catch (error) {
    reply.postMessage({ problem: /** @type {Error} */ (error).message });
  }
});
