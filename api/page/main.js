// Keeps each section of the page in step with the settings.

import { Chart } from "./chart.js";
import * as demonstration from "./demonstration.js";
import { announce, find } from "./dom.js";
import { COSTS, plural } from "./format.js";
import * as lookups from "./lookups.js";
import { Panel } from "./panel.js";
import { compile } from "./program.js";
import { describeSet } from "./reports.js";
import { Problem, choices, onToken, request } from "./service.js";
import * as settings from "./settings.js";
import { SNIPPETS } from "./snippets.js";

const CURVE_RANGES = [12, 16, 24];
const CURVE_FIELDS = ["norm", "batch", "target", ...settings.GOAL];

const [answer, curves, snippet] = ["answer", "curves", "snippet"].map((id) => new Panel(id));
/** @type {Chart | null} */
let chart = null;

function update() {
  const [asked, { copy }] = [settings.current(settings.LOOKUP), settings.current(["copy"])];
  answer.ask(asked, (signal) => showSet(asked, signal));
  snippet.ask([copy, asked], (signal) => SNIPPETS[copy](asked, signal));
  const widest = CURVE_RANGES.find((bits) => asked.precision <= bits) ?? CURVE_RANGES[0];
  const query = { precision: `1..${widest}`, ...settings.current(CURVE_FIELDS) };
  curves.ask(query, (signal) => showCurves(query, widest, signal));
  selectInChart();
  lookups.follow();
  compile();
  demonstration.follow();
}

async function showSet(asked, signal) {
  settings.markInvalid(settings.LOOKUP, []);
  try {
    const set = await request("v1/optimize", { body: asked, fields: settings.LOOKUP, signal });
    const cost = COSTS[set.cost_model].text(set.cost);
    announce(`${set.pattern} for ${plural(set.precision, "bit")}: ${cost}. ${set.warnings ?? ""}`);
    return describeSet(set);
  } catch (problem) {
    if (problem instanceof Problem && !signal.aborted) {
      if (problem.errors.length) settings.markInvalid(settings.LOOKUP, problem.fields);
      else problem.fields.forEach(settings.unfold);
    }
    throw problem;
  }
}

async function showCurves(query, widest, signal) {
  const points = await request("v1/curves", { query, fields: CURVE_FIELDS, signal }).catch((problem) => {
    if (problem.unsolvable) problem.message = "No pattern meets this goal at any precision.";
    throw problem;
  });
  chart = new Chart(points, widest, settings.choose);
  selectInChart();
  return chart.element;
}

function selectInChart() {
  const { precision, pattern } = settings.current(["precision", "pattern"]);
  chart?.select(precision, pattern);
}

onToken(() => {
  snippet.stop();
  update();
  find("precision").focus();
});
settings.watch(update);

const description = await request("openapi.json");
for (const name of ["pattern", "cost_model", "target"])
  settings.offer(name, choices(description, "/v1/optimize", name));
