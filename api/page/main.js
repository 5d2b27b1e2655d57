// Keeps each section of the page in step with the settings.

import { Chart } from "./chart.js";
import { announce, find } from "./dom.js";
import { COSTS, plural } from "./format.js";
import { Panel } from "./panel.js";
import { compileWith } from "./program.js";
import { describeSet } from "./reports.js";
import { choices, onToken, request } from "./service.js";
import * as settings from "./settings.js";
import { SNIPPETS } from "./snippets.js";

const CURVE_RANGES = [12, 16, 24];

const [answer, curves, snippet] = ["answer", "curves", "snippet"].map((id) => new Panel(id));
let chart = null;

function update() {
  const { copy, top, cycles, ...asked } = settings.current();
  const { precision, pattern, norm, target, ...goal } = asked;
  answer.ask(asked, (signal) => showSet(asked, signal));
  snippet.ask([copy, asked], (signal) => SNIPPETS[copy](asked, signal));
  const widest = CURVE_RANGES.find((bits) => precision <= bits) ?? CURVE_RANGES[0];
  const query = { precision: `1..${widest}`, norm, target, ...goal };
  curves.ask(query, (signal) => showCurves(query, widest, signal));
  selectInChart();
  compileWith({ ...goal, ...(top && { top }), ...(cycles && { cycles }) });
}

async function showSet(asked, signal) {
  settings.markInvalid([]);
  try {
    const set = await request("v1/optimize", { body: asked, signal });
    announce(`${set.pattern} for ${plural(set.precision, "bit")}: ${COSTS[set.cost_model].text(set.cost)}`);
    return describeSet(set);
  } catch (problem) {
    if (!signal.aborted) settings.markInvalid(problem.errors ?? []);
    throw problem;
  }
}

async function showCurves(query, widest, signal) {
  const points = await request("v1/curves", { query, signal });
  if (!points.length) throw new Error("No pattern meets this goal at any precision.");
  chart = new Chart(points, widest, settings.choose);
  selectInChart();
  return chart.element;
}

function selectInChart() {
  const { precision, pattern } = settings.current();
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
