// JSON whose integers stay exact. One that a double cannot hold is a BigInt, and travels as {"#": "digits"} inside.

const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;
const WRAPPED = /\{\s*"#":\s*"(-?\d+)"\s*\}/g;

export const isLongInteger = (text) => /^-?\d+$/.test(text) && !Number.isSafeInteger(Number(text));

export const parse = (text) =>
  JSON.parse(
    text.replace(STRING_OR_NUMBER, (token) => (isLongInteger(token) ? `{"#":"${token}"}` : token)),
    (_, value) => (typeof value?.["#"] === "string" && isLongInteger(value["#"]) ? BigInt(value["#"]) : value),
  );

export const stringify = (whole, indent = 0) =>
  JSON.stringify(whole, (_, value) => (typeof value === "bigint" ? { "#": `${value}` } : value), indent).replace(
    WRAPPED,
    "$1",
  );
