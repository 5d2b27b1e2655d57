// The entry point for Node, whose `fetch` reads no files.

// @ts-expect-error: the package is checked without Node's types.
import { readFile } from "node:fs/promises";

import { initSync } from "./runtime.js";

initSync({ module: await readFile(new URL("runtime_bg.wasm", import.meta.url)) });

export * from "./index.js";
