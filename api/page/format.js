// Figures as the command line prints them.

import { html } from "./dom.js";

export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

const threeDigits = (number) => Number(Number(number).toPrecision(3));

function prefixed(number, units) {
  const rounded = threeDigits(number);
  const place = Math.min(Math.floor(Math.log10(Math.max(rounded, 1)) / 3), units.length - 1);
  return `${threeDigits(rounded / 1000 ** place)} ${units[place]}`.trim();
}

export const bytes = (number) => prefixed(number, ["B", "kB", "MB", "GB", "TB", "PB"]);

export const seconds = (time) => (time < 0.9995 ? `${threeDigits(time * 1e3)} ms` : `${count(threeDigits(time))} s`);

export const COSTS = {
  time: { text: seconds, name: "predicted time on one thread" },
  operations: { text: (number) => prefixed(number, ["", "k", "M", "G", "T", "P"]), name: "operations" },
  "key-size": { text: bytes, name: "evaluation keys in memory" },
};

export const power = (exponent, places = 0) => [
  "2",
  html("span", { class: "unseen" }, "^"),
  html("sup", {}, exponent.toFixed(places).replace("-", "−")),
];

// Security rounds down and failure probability up, so that neither claims more than it has.
export const security = (bits) =>
  bits === null ? "unproven" : bits === 0 ? "not rated" : `${(Math.floor(bits * 10) / 10).toFixed(1)} bits`;

export const probability = (log2) => (log2 < -10000 ? ["under ", power(-10000)] : power(Math.ceil(log2 * 10) / 10, 1));
