export { Client } from "./client.js";
export { LatheError } from "./errors.js";
export { Server } from "./server.js";
