// Plain values and files, as they cross to the runtime. Integers stay exact both ways.

import { invalid } from "./errors.js";

const STRING_OR_INTEGER = /"(?:[^"\\]|\\.)*"|-?\d+/g;

/** The runtime would take any other object as a list of bytes, and a string as zeros. */
export function bytesOf(file, what) {
  if (ArrayBuffer.isView(file)) return new Uint8Array(file.buffer, file.byteOffset, file.byteLength);
  if (file instanceof ArrayBuffer) return new Uint8Array(file);
  throw invalid(`${what} must be the bytes of a file, in a Uint8Array or an ArrayBuffer`);
}

/** Returns what a file says that it holds, if it is one of Lathe's. Its header is JSON, and starts with that. */
export const kindOf = (bytes) =>
  /^\{\s*"kind":\s*"([a-z ]+)"/.exec(new TextDecoder().decode(bytes.subarray(16, 64)))?.[1];

function numerals(value, name) {
  if (typeof value === "object" && value !== null && "length" in value)
    return Array.from(value, (each) => numerals(each, name));
  if (typeof value === "bigint") return `${value}`;
  if (Number.isSafeInteger(value) || ["string", "boolean"].includes(typeof value)) return value;
  const advice = Number.isInteger(value) ? "may have been rounded; give it as a BigInt" : "is not an integer";
  throw invalid(`input ${name}: ${String(value)} ${advice}`);
}

/** Returns the inputs of one case as what `JSON.stringify` writes without loss. */
export function written(inputs) {
  if (typeof inputs !== "object" || inputs === null || Array.isArray(inputs))
    throw invalid("a case must be an object of inputs by name, like {x: [1, 2, 3]}");
  return mapValues(inputs, numerals);
}

/** Reads JSON whose numbers are all integers. One that a double cannot hold becomes a numeral in a string. */
export const parsed = (text) =>
  JSON.parse(
    text.replace(STRING_OR_INTEGER, (token) =>
      token.startsWith('"') || Number.isSafeInteger(Number(token)) ? token : `"${token}"`,
    ),
  );

/** Converts integers to the type that holds every value of a port. */
export function typed(value, port) {
  if (Array.isArray(value)) return value.map((each) => typed(each, port));
  return typeof port.low === "number" && typeof port.high === "number" ? value : BigInt(value);
}

export const mapValues = (object, convert) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, convert(value, name)]));
