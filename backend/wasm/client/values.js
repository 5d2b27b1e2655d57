// Plain values and files, as they cross to the runtime. Integers and doubles stay exact both ways.

import { invalid } from "./errors.js";

const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;

/** The runtime would take any other object as a list of bytes, and a string as zeros. */
export function bytesOf(file, what) {
  if (ArrayBuffer.isView(file)) return new Uint8Array(file.buffer, file.byteOffset, file.byteLength);
  if (file instanceof ArrayBuffer) return new Uint8Array(file);
  throw invalid(`${what} must be the bytes of a file, in a Uint8Array or an ArrayBuffer`);
}

/** Returns what a file says that it holds, if it is one of Lathe's. Its header is JSON, and starts with that. */
export const kindOf = (bytes) =>
  /^\{\s*"kind":\s*"([a-z ]+)"/.exec(new TextDecoder().decode(bytes.subarray(16, 64)))?.[1];

function numerals(value, name, isReal) {
  if (typeof value === "object" && value !== null && "length" in value)
    return Array.from(value, (each) => numerals(each, name, isReal));
  if (typeof value === "bigint") return `${value}`;
  if (Number.isSafeInteger(value) || ["string", "boolean"].includes(typeof value)) return value;
  if (isReal(value)) return value;
  const advice = Number.isInteger(value) ? "may have been rounded; give it as a BigInt" : "is not a finite number";
  throw invalid(`input ${name}: ${String(value)} ${advice}`);
}

/** Returns a case as what `JSON.stringify` writes without loss. The runtime refuses a stray fraction. */
export function written(inputs, ports) {
  if (typeof inputs !== "object" || inputs === null || Array.isArray(inputs))
    throw invalid("a case must be an object of inputs by name, like {x: [1, 2, 3]}");
  const isReal = (name) => (number) =>
    Number.isFinite(number) && (!Number.isInteger(number) || ports?.[name]?.kind === "real");
  return mapValues(inputs, (value, name) => numerals(value, name, isReal(name)));
}

/** Reads JSON. An integer that a double cannot hold becomes a numeral in a string. */
export const parsed = (text) =>
  JSON.parse(
    text.replace(STRING_OR_NUMBER, (token) =>
      /[".eE]/.test(token) || Number.isSafeInteger(Number(token)) ? token : `"${token}"`,
    ),
  );

/** Converts integers to the type that holds every value of a port. */
export function typed(value, port) {
  if (port.kind) return value;
  if (Array.isArray(value)) return value.map((each) => typed(each, port));
  return typeof port.low === "number" && typeof port.high === "number" ? value : BigInt(value);
}

export const mapValues = (object, convert) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, convert(value, name)]));
