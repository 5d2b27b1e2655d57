// Checks a user's goal, and writes its probabilities as logarithms.

import { invalid } from "./errors.js";

const POWER = /^(2|10)\s*(?:\^|\*\*)\s*[({]?([^)}]+)[)}]?$/;

function log2Of(probability) {
  if (probability === undefined) return undefined;
  const text = String(probability).trim().replace("−", "-");
  const power = POWER.exec(text);
  const bits = power ? Number(power[2]) * Math.log2(Number(power[1])) : Math.log2(Number(text));
  if (Number.isFinite(bits) && bits < 0) return bits;
  throw invalid(`${text} is not a failure probability; write it like "2^-128" or 1e-12`);
}

/** @param {import("./index.js").Goal} goal */
export function checkedGoal({ security, pFail, pFailPerBootstrap, allowInsecure, ...others }) {
  const [unknown] = Object.keys(others);
  if (unknown) throw invalid(`a goal has security, pFail, pFailPerBootstrap and allowInsecure, and no ${unknown}`);
  if (security !== undefined && typeof security !== "number") throw invalid("security must be a number of bits");
  if (pFail !== undefined && pFailPerBootstrap !== undefined)
    throw invalid("give pFail or pFailPerBootstrap, not both");
  return {
    security,
    log2PFail: log2Of(pFail),
    log2PFailPerBootstrap: log2Of(pFailPerBootstrap),
    allowInsecure: allowInsecure === true,
  };
}

/** The runtime's advice names the options of the command. */
export const withOptionNames = (message) =>
  message.replace(/--(security|p-fail[a-z-]*)/g, (_, flag) => flag.replace(/-(.)/g, (_, first) => first.toUpperCase()));
