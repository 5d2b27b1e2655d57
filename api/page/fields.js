// A field for each input of a program, and the values in them.

import { html } from "./dom.js";
import { parse, stringify } from "./json.js";

/** A value of a port to start from. The elements differ, and lie near zero. */
function sample({ kind, low, high, shape }) {
  if (kind === "real") return shape.reduceRight((row, length) => Array(length).fill(row), (low + high) / 2);
  const [least, most] = [BigInt(low), BigInt(high)];
  const first = least > 0n ? least : most < 0n ? most : 0n;
  let place = 0n;
  const filled = (axes) =>
    axes.length
      ? Array.from({ length: axes[0] }, () => filled(axes.slice(1)))
      : first + ((3n * place++ + 1n) % (most - first + 1n));
  return filled(shape);
}

export const written = (value) => stringify(value).replaceAll(",", ", ");

export function fieldsOf(ports) {
  return Object.entries(ports).map(([name, port], number) => {
    const id = `input-${number}`;
    const [one, many] = port.kind === "real" ? ["A number", "numbers"] : ["An integer", "integers"];
    const shape = port.shape.length ? `${port.shape.join(" × ")} ${many}` : one;
    const seen = port.secret ? "Encrypted." : "Public: the server sees it.";
    const control = { id, name, spellcheck: "false", autocapitalize: "off", "aria-describedby": `${id}-note` };
    return html(
      "div",
      { class: "field" },
      html("label", { for: id }, name),
      html("input", { ...control, value: written(sample(port)) }),
      html("p", { id: `${id}-note`, class: "note" }, `${shape} from ${port.low} to ${port.high}. ${seen}`),
    );
  });
}

export function valuesIn(parent) {
  const entry = ({ name, value }) => {
    try {
      return [name, parse(value)];
    } catch {
      throw new Error(`input ${name}: write a number, or a list like [1, 2, 3]`);
    }
  };
  return Object.fromEntries([...parent.querySelectorAll("input")].map(entry));
}
