// A parameter set, and a compiled program's report.

import { html } from "./dom.js";
import { COSTS, bytes, count, plural, power, probability, seconds, security } from "./format.js";
import { warningsOf } from "./panel.js";

const GADGETS = { pbs: "Bootstrap", ks: "Key switch", pack: "LWE-to-GLWE packing", cbs: "Circuit bootstrap" };
const SOURCES = {
  large_input: "Encryption, GLWE key",
  small_input: "Encryption, LWE key",
  bootstrap_rounding: "Bootstrap decomposition",
  bootstrap_fft: "Bootstrap FFT",
  cmux: "CMux",
};

const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
const variable = (name) => html("var", {}, name);

export const pairs = (kind, rows) =>
  html(
    "dl",
    { class: kind },
    rows.filter(Boolean).map(([name, ...value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))),
  );

export const block = (title, ...content) => html("div", {}, html("h3", {}, title), content);

export function headline(figure, caption, patterns) {
  const names = patterns.map((pattern) => html("span", { class: "badge" }, pattern));
  return html("p", { class: "headline" }, html("strong", {}, figure), " ", html("span", {}, caption), " ", names);
}

export function figures(found) {
  return pairs("figures", [
    ["Security", security(found.security_bits)],
    ["Failure probability", probability(found.log2_p_fail)],
    ["Evaluation keys", bytes(found.evaluation_key_bytes)],
    ["Ciphertext", bytes(found.ciphertext_bytes)],
  ]);
}

/** What has no row of its own is listed by its name, so that no parameter is ever left out. */
export function parameters(set) {
  const { lwe_dimension, lwe_log2_std, glwe_dimension, polynomial_size, glwe_log2_std, circuit_bootstrap, ...rest } =
    set;
  const { slots, ks_degree, ...others } = rest;
  const deviation = (log2) => [", ", variable("σ"), " = ", power(log2, 2)];
  const ring = [variable("k"), ` = ${glwe_dimension}, `, variable("N"), ` = ${polynomial_size}`];
  const gadget = ([name, title]) =>
    set[`${name}_level`] && [
      title,
      "base ",
      power(set[`${name}_base_log`]),
      `, ${plural(set[`${name}_level`], "level")}`,
      name === "ks" && ks_degree > 1 && `, in a ring of degree ${ks_degree}`,
      name === "cbs" && `, ${circuit_bootstrap}`,
    ];
  const inGadget = (name) => name.replace(/_(base_log|level)$/, "") in GADGETS;
  return pairs("rows", [
    set.ks_level && ["LWE key", variable("n"), ` = ${lwe_dimension}`, deviation(lwe_log2_std)],
    ["GLWE key", ring, deviation(glwe_log2_std)],
    ...Object.entries(GADGETS).map(gadget),
    slots && ["Ring of slots", `${count(slots.slots)} lookups, `, variable("N"), ` = ${slots.ring_size}`],
    ...Object.entries(others)
      .filter(([name]) => !inGadget(name))
      .map(([name, value]) => [words(name), [value].flat().join(", ")]),
  ]);
}

export function noise({ noise_shares: shares, binding }) {
  const sorted = Object.entries(shares ?? {}).sort((one, other) => other[1] - one[1]);
  const row = ([source, share]) => {
    const bar = html("span", { class: "bar" });
    bar.style.setProperty("--share", `${100 * share}%`);
    return [SOURCES[source] ?? words(source), bar, share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`];
  };
  const note = html("p", { class: "note" }, `Shares of the variance at ${binding}, where failure is likeliest.`);
  return sorted.length > 0 && block("Where the noise goes", pairs("rows shares", sorted.map(row)), note);
}

export function describeSet(set) {
  const cost = COSTS[set.cost_model];
  return [
    warningsOf(set),
    headline(cost.text(set.cost), cost.name, [set.pattern]),
    figures(set),
    html("div", { class: "columns" }, block("Parameters", parameters(set.parameters)), noise(set)),
  ];
}

function tfheBlocks(report) {
  const sets = report.parameter_sets;
  const work = pairs("rows", [
    ["Blind rotations", count(report.blind_rotations)],
    ["Key switches", count(report.key_switches)],
    report.circuit_bootstraps && ["Circuit bootstraps", count(report.circuit_bootstraps)],
    report.diagram_nodes && ["CMuxes in decision diagrams", count(report.diagram_nodes)],
    report.slot_lookups && ["Lookups in slots", count(report.slot_lookups)],
    report.slot_lookups && ["Ring bootstraps", count(report.ring_bootstraps)],
    ["Keys on disk", bytes(report.stored_key_bytes)],
    report.search?.lower_bound && ["Gap to the lower bound", `${Math.round(100 * report.search.gap)}%`],
    report.search?.cut_short.length && ["Searches that stopped early", report.search.cut_short.join(", ")],
    report.search?.left_out.length && ["Not tried", report.search.left_out.join("; ")],
  ]);
  const title = (set, number) =>
    sets.length > 1 ? `Parameter set ${number}, for ${plural(set.blind_rotations, "rotation")}` : "Parameters";
  return [
    block("One run", work),
    noise(report),
    sets.map((set, number) => block(title(set, number), parameters(set.parameters))),
  ];
}

const ring = (set) => pairs("rows", Object.entries(set).map(([name, value]) => [words(name), [value].flat().join(", ") || "none"]));

function bgvBlocks(report) {
  const steps = ["products", "plaintext_products", "relinearizations", "rotations", "modulus_switches", "refreshes"];
  const work = [...steps.map((name) => [words(name), count(report[name])]), report.adder && ["Adder", report.adder]];
  return [
    block("One run", pairs("rows", [...work, ["Keys on disk", bytes(report.stored_key_bytes)]])),
    block("Parameters", ring(report.parameters)),
  ];
}

function mixedBlocks(report) {
  const work = ["blind_rotations", "key_switches", "products", "plaintext_products", "rotations"];
  const crossing = (each) => [each.source, each.to === "lwe" ? `${plural(each.values, "value")} to LWE` : `${plural(each.values, "bit")} to slots`];
  const set = ({ parameters: own }, number) => block(`Parameter set ${number}`, own.ring_size ? ring(own) : parameters(own));
  return [
    block("One run", pairs("rows", work.map((name) => [words(name), count(report[name])]))),
    block("Crossings between BGV and TFHE", pairs("rows", report.crossings.map(crossing))),
    report.parameter_sets.map(set),
  ];
}

export function describeProgram(report, name) {
  const badges = [...(report.scheme === "tfhe" ? [] : ["BGV"]), ...report.patterns];
  const blocks = { tfhe: tfheBlocks, bgv: bgvBlocks, mixed: mixedBlocks }[report.scheme](report);
  const assumed = report.assumptions.map((each) => [each.source, `${each.low}..${each.high}`]);
  return [
    warningsOf(report),
    headline(seconds(report.predicted_seconds), `for one run of ${name}, predicted on one thread`, badges),
    figures(report),
    html(
      "div",
      { class: "columns" },
      ...blocks,
      assumed.length > 0 && block("Ranges that are assumed, not proven", pairs("rows", assumed)),
    ),
  ];
}
