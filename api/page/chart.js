// Cost against precision: a line for each pattern, and beside it their ranking at the chosen precision.

import { html, svg } from "./dom.js";
import { COSTS, plural } from "./format.js";

const MARGIN = { left: 56, right: 10, top: 10, bottom: 42 };
const COLOURS = 7;
// Markers differ too, for readers who cannot tell the colours apart.
const MARKERS = [
  "M-3.4 0a3.4 3.4 0 1 0 6.8 0a3.4 3.4 0 1 0-6.8 0",
  "M-3-3h6v6h-6z",
  "M0-4L4 3H-4z",
  "M0-4.2L4.2 0 0 4.2-4.2 0z",
  "M0 4L4-3H-4z",
  "M-1.3-4h2.6v2.7H4v2.6H1.3V4h-2.6V1.3H-4v-2.6h2.7z",
];

/** Every pattern drawn so far, so that each keeps its look when another drops out. */
const known = [];

export class Chart {
  #plot = html("div", { class: "plot" });
  #caption = html("h3");
  #list = html("ol");
  #buttons = new Map();
  #chosen = { precision: 0, pattern: "" };

  element = html("div", { class: "chart" }, this.#plot, html("div", { class: "ranking" }, this.#caption, this.#list));

  /** `choose(values)` changes settings. `points` run from 1 to `widest` bits. */
  constructor(points, widest, choose) {
    this.points = points;
    this.widest = widest;
    this.choose = choose;
    this.cost = COSTS[points[0].cost_model];
    this.patterns = [...new Set(points.map((point) => point.pattern))];
    for (const pattern of this.patterns) {
      if (!known.includes(pattern)) known.push(pattern);
      const click = () => choose({ pattern: this.#chosen.pattern === pattern ? "" : pattern });
      const key = svg(
        "svg",
        { viewBox: "-10 -6 20 12", "aria-hidden": true },
        this.#series(pattern, "M-10 0H10", [[0, 0]]),
      );
      this.#buttons.set(
        pattern,
        html("button", { type: "button", click }, key, html("span", {}, pattern), " ", html("b")),
      );
    }
    new ResizeObserver(() => this.#draw()).observe(this.#plot);
  }

  select(precision, pattern) {
    this.#chosen = { precision, pattern };
    const costs = new Map(
      this.points.filter((each) => each.precision === precision).map((each) => [each.pattern, each.cost]),
    );
    const ranked = this.patterns.toSorted(
      (one, other) => (costs.get(one) ?? Number.MAX_VALUE) - (costs.get(other) ?? Number.MAX_VALUE),
    );
    for (const [name, button] of this.#buttons) {
      button.lastChild.textContent = costs.has(name) ? this.cost.text(costs.get(name)) : "none";
      button.setAttribute("aria-pressed", name === pattern);
    }
    this.#caption.textContent = `At ${plural(precision, "bit")}`;
    const focused = document.activeElement;
    this.#list.replaceChildren(...ranked.map((name) => html("li", {}, this.#buttons.get(name))));
    if (focused instanceof HTMLElement && this.#list.contains(focused)) focused.focus({ preventScroll: true });
    this.#draw();
  }

  #series(pattern, line, places, faint = false) {
    const number = known.indexOf(pattern);
    const marker = (place) => svg("path", { d: MARKERS[number % MARKERS.length], transform: `translate(${place})` });
    const classes = `series colour-${number % COLOURS}${faint ? " faint" : ""}`;
    return svg("g", { class: classes }, svg("path", { class: "line", d: line }), places.map(marker));
  }

  /** In pixels, so that text keeps its size on a phone. */
  #draw() {
    const { clientWidth: width, clientHeight: height } = this.#plot;
    if (!width) return;
    const { precision, pattern } = this.#chosen;
    const logs = this.points.map((point) => Math.log10(point.cost));
    const [low, high] = [Math.min(...logs) - 0.12, Math.max(...logs) + 0.12];
    const [step, floor] = [(width - MARGIN.left - MARGIN.right) / this.widest, height - MARGIN.bottom];
    const x = (bits) => MARGIN.left + (bits - 0.5) * step;
    const y = (cost) => floor - ((Math.log10(cost) - low) / (high - low)) * (floor - MARGIN.top);
    const winners = this.points.filter((point) => point.winner);
    const place = (point) => [x(point.precision), y(point.cost)];

    const level = (cost) => [
      svg("path", { class: "grid", d: `M${MARGIN.left} ${y(cost)}H${width - MARGIN.right}` }),
      svg("text", { x: MARGIN.left - 8, y: y(cost) + 4, "text-anchor": "end" }, this.cost.text(cost)),
    ];
    const line = (name) => {
      const places = this.points.filter((point) => point.pattern === name).map(place);
      return this.#series(
        name,
        `M${places.join("L")}`,
        places,
        pattern ? name !== pattern : !winners.some((point) => point.pattern === name),
      );
    };
    const column = (bits) => [
      svg("rect", {
        class: bits === precision ? "column chosen" : "column",
        ...{ x: x(bits) - step / 2, y: MARGIN.top, width: step, height: floor - MARGIN.top + 22, rx: 4 },
        click: () => this.choose({ precision: bits }),
      }),
      (step > 18 || bits % 2 === 0) && svg("text", { x: x(bits), y: floor + 16 }, bits),
    ];
    const ring = ([cx, cy]) => svg("circle", { class: "winner", cx, cy, r: Math.min(7.5, step / 2) });
    const label = `The ${this.cost.name} of ${this.patterns.join(", ")}, from 1 to ${this.widest} bits`;
    this.#plot.replaceChildren(
      svg(
        "svg",
        { width, height, role: "img", "aria-label": label, "text-anchor": "middle" },
        Array.from({ length: this.widest }, (_, index) => column(index + 1)),
        ticks(low, high).map(level),
        this.patterns.toReversed().map(line),
        winners.map(place).map(ring),
        svg("text", { x: x((this.widest + 1) / 2), y: height - 4 }, "precision in bits; a ring marks the cheapest"),
      ),
    );
  }
}

function ticks(low, high) {
  const multiples = high - low > 3 ? [1] : high - low > 1.5 ? [1, 3] : [1, 2, 3, 5, 7];
  const decades = Array.from({ length: Math.ceil(high) - Math.floor(low) + 1 }, (_, index) => Math.floor(low) + index);
  const values = decades.flatMap((decade) => multiples.map((multiple) => multiple * 10 ** decade));
  return values.filter((value) => low <= Math.log10(value) && Math.log10(value) <= high);
}
