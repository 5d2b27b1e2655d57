// Takes a graph of lookups, typed or dropped, and shows its parameter sets, its Pareto front and the search's pruning.

import { announce, find, html, svg } from "./dom.js";
import { COSTS, count, plural } from "./format.js";
import { Panel, warningsOf } from "./panel.js";
import { block, figures, headline, noise, pairs, parameters } from "./reports.js";
import { reveal } from "./scrolling.js";
import { Problem, request } from "./service.js";
import { GOAL, current, markInvalid } from "./settings.js";
import { copyable } from "./snippets.js";

const FIELDS = ["target", "max_keys", ...GOAL];
const [MOST_NAMES, MOST_ROWS, MOST_POINTS] = [6, 20, 400];
const [WIDTH, HEIGHT, MARGIN] = [400, 260, 40];

const panel = new Panel("lookups");
const editor = /** @type {HTMLTextAreaElement} */ (find("lookups-text"));
/** The text that was last submitted. Its answer follows the goal. */
let submitted = null;

export async function follow() {
  if (submitted === null) return;
  const [text, query] = [submitted, current(FIELDS)];
  await panel.ask([text, query], (signal) => solve(text, query, signal));
}

/** Takes a file if it is a graph of lookups, and tells whether it was. */
export async function offer(file) {
  const start = await file.slice(0, 4096).text();
  if (!/"lookups"\s*:/.test(start) || start.includes('"lathe-graph"')) return false;
  submitted = editor.value = await file.text();
  reveal(panel.section);
  follow();
  return true;
}

async function solve(text, query, signal) {
  markInvalid(["max_keys"], []);
  const body = new File([text], "The graph");
  const found = await request("v1/optimize/graph", { body, query, fields: FIELDS, signal }).catch((problem) => {
    if (problem instanceof Problem && problem.fields.includes("max_keys")) markInvalid(["max_keys"], ["max_keys"]);
    throw problem;
  });
  announce(`${plural(found.sets.length, "parameter set")}: ${COSTS[found.cost_model].text(found.cost)}.`);
  if (found.goal.target !== "tfhe-rs") return describe(found);
  const goal = current(["security", "p_fail"]);
  const { rust } = await request("v1/export", { body: { ...found, kinds: [] }, query: goal, fields: GOAL, signal });
  return [describe(found), block("For tfhe-rs", copyable(rust, "Its sets, and the key switches between them."))];
}

const listed = (names) =>
  names.slice(0, MOST_NAMES).join(", ") + (names.length > MOST_NAMES ? ` and ${count(names.length - MOST_NAMES)} more` : "");
const namesWith = (mapping, value) => Object.keys(mapping).filter((name) => mapping[name] === value);

function describe(found) {
  const cost = COSTS[found.cost_model];
  const alone = found.sets.length > 1 && found.one_set_cost ? `, against ${cost.text(found.one_set_cost)} on one set` : "";
  const set = (each, number) =>
    block(
      `Set ${number}: ${cost.text(found.set_costs[number])}`,
      pairs("rows", [["Lookups", listed(namesWith(found.assignment, number))]]),
      parameters(each.parameters),
    );
  const conversion = (each) => [`Set ${each.source} to ${each.target}`, `${count(each.count)} for ${cost.text(each.cost)}`];
  const lost = (name) => [name, listed(namesWith(found.dominated, name)) || "none"];
  return [
    warningsOf(found),
    headline(cost.text(found.cost), cost.name + alone, [plural(found.sets.length, "set")]),
    figures(found),
    html(
      "div",
      { class: "columns" },
      found.sets.map(set),
      found.conversions.length > 0 && block("Key switches between sets", pairs("rows", found.conversions.map(conversion))),
      noise(found),
      block("The Pareto front", frontChart(found)),
      block("What each lookup on the front dominates", pairs("rows", found.front.slice(0, MOST_ROWS).map(lost))),
      block("Branch and bound", pruning(found)),
    ),
  ];
}

function pruning({ search, cost }) {
  const gap = `within ${(100 * (cost / search.lower_bound - 1)).toFixed(1)}% of the best way to assign ${search.classes} classes of lookups to sets`;
  return pairs("rows", [
    ["Divisions pruned", `${count(search.divisions - search.divisions_searched)} of ${count(search.divisions)}`],
    ["Parameters tried", `${count(search.points_tried)} of ${Number(search.points).toExponential(1)}`],
    ["Proven", search.complete ? "the cheapest" : gap],
  ]);
}

/** Each lookup by its precision and its norm, with a line to the one that it lost to. */
function frontChart(found) {
  const [front, byName] = [new Set(found.front), new Map(found.kinds.map((kind) => [kind.name, kind]))];
  const kinds = found.kinds.filter((kind, place) => place < MOST_POINTS || front.has(kind.name));
  const normOf = (kind) => Math.hypot(kind.norm, kind.input_norm);
  const [bits, logs] = [kinds.map((kind) => kind.precision), kinds.map((kind) => Math.log2(normOf(kind)))];
  const [left, right] = [Math.min(...bits), Math.max(...bits)];
  const [low, high] = [Math.ceil(Math.min(...logs)) - 1, Math.floor(Math.max(...logs)) + 1];
  const x = (precision) => MARGIN + ((precision - left + 0.5) / (right - left + 1)) * (WIDTH - MARGIN);
  const y = (log) => HEIGHT - MARGIN - ((log - low) / (high - low)) * (HEIGHT - MARGIN - 16);
  const place = (kind) => [x(kind.precision), y(Math.log2(normOf(kind)))];
  const steps = (from, to, step) => Array.from({ length: Math.floor((to - from) / step) + 1 }, (_, at) => from + at * step);

  const level = (log) => [
    svg("path", { class: "grid", d: `M${MARGIN} ${y(log)}H${WIDTH}` }),
    svg("text", { x: MARGIN - 5, y: y(log) + 4, "text-anchor": "end" }, 0 <= log && log < 13 ? 2 ** log : `2^${log}`),
  ];
  const loss = (kind) =>
    !front.has(kind.name) && svg("path", { class: "loss", d: `M${place(kind)}L${place(byName.get(found.dominated[kind.name]))}` });
  const point = (kind) => {
    const [cx, cy] = place(kind);
    const title = svg("title", {}, `${kind.name}, on set ${kind.set}`);
    return [
      svg("circle", { class: `series colour-${(3 * kind.set) % 7}`, cx, cy, r: 4 }, title),
      front.has(kind.name) && svg("circle", { class: "winner", cx, cy, r: 8 }),
      kinds.length <= MOST_ROWS && svg("text", { x: cx, y: cy - 11 }, kind.name.slice(0, 16)),
    ];
  };
  return [
    svg(
      "svg",
      { class: "front", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Lookups by precision and norm" },
      steps(low, high, Math.ceil((high - low) / 6)).map(level),
      steps(left, right, 1).map((each) => svg("text", { x: x(each), y: HEIGHT - MARGIN + 16 }, each)),
      svg("text", { x: (WIDTH + MARGIN) / 2, y: HEIGHT - 4 }, "precision in bits, against the norm"),
      kinds.map(loss),
      kinds.map(point),
    ),
    html("p", { class: "note" }, "Circled lookups are on the Pareto front. A line joins each other lookup to one that dominates it. Colours show the parameter sets."),
  ];
}

find("lookups-solve").addEventListener("click", () => {
  submitted = editor.value;
  follow();
});
