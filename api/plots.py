"""Pictures of curves, fronts and graphs of lookups."""

from collections.abc import Callable, Sequence
from math import hypot
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from lathe.curves import Curves
from lathe.errors import InputError
from lathe.figures import Picture, render
from lathe.fronts import Front
from lathe.optimizer.atomic_patterns import pattern_names
from lathe.optimizer.curves import CurvePoint
from lathe.optimizer.goal import Goal
from lathe.optimizer.graphs import GraphSolution
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.quantities import failure_exponent, format_bytes, format_cost, format_count

if TYPE_CHECKING:
    from lathe.compiler.explanation import Explanation

MOST_ARROWS, MOST_LABELS = 200, 24

# One style for each pattern. Markers differ too, for readers who cannot tell the colours apart.
_COLOURS = (
    *("#0072B2", "#56B4E9", "#999999", "#009E73", "#882255", "#999933", "#CC79A7", "#E69F00"),
    *("#D55E00", "#332288", "#44AA99", "#661100", "#DDCC77", "#117733", "#AA4499", "#000000", "#EE3377"),
)
_MARKERS = "osxDPXv^h*<>dp+1H"
_COST_LABELS = {
    "time": "time on one thread",
    "operations": "operations",
    "key-size": "evaluation keys",
    "custom": "cost",
}


def plot(answer: "Curves | Front | GraphSolution | Explanation") -> Figure:
    """Draws what `lathe.curve`, `lathe.front`, `lathe.optimize(graph=...)` or `lathe.explain` returned.

    The result is a Matplotlib figure. It shows in a notebook, and `.savefig(path)` writes it.
    """
    if isinstance(answer, Curves):
        return (batch_figure if answer.by_batch else sweep_figure if answer.swept else curves_figure)(
            answer, answer.goal
        )
    if isinstance(answer, Front):
        return front_figure(answer, answer.goal)
    if isinstance(answer, GraphSolution):
        return graph_figure(answer)
    from lathe.compiler.explanation import Explanation
    from lathe.drawing import program_figure

    if isinstance(answer, Explanation) and answer.outline:
        return program_figure(answer, answer.outline)
    makers = "lathe.curve, lathe.front, lathe.optimize(graph=...) or lathe.explain"
    raise InputError(f"plot takes what {makers} returns, not {type(answer).__name__}")


def picture(answer: "Curves | Front | GraphSolution | Explanation", kind: str) -> bytes:
    """Draws an answer as a "png" or "svg" file."""
    return render(plot(answer), kind)


def curves_figure(points: Sequence[CurvePoint], goal: Goal) -> Figure:
    """A panel for each norm, and a line for each pattern."""
    norms = sorted({point.norm for point in points})
    figure, panels = _panels(len(norms), 2, f"Cost of one lookup: {_conditions(goal)}")
    for norm, axes in zip(norms, panels, strict=True):
        here = [point for point in points if point.norm == norm]
        for place, pattern in enumerate(pattern_names()):
            _line(axes, [point for point in here if point.pattern == pattern], pattern, place)
        if len({point.pattern for point in points}) > 1:
            winners = [(point.precision, point.cost) for point in here if point.winner]
            axes.plot(*zip(*winners, strict=True), "o", ms=10, mfc="none", mec="black", mew=0.9, label="cheapest")
        _dress(axes, f"norm {norm:g}", goal)
    return _with_legend(figure, panels)


def sweep_figure(points: Sequence[CurvePoint], goal: Goal) -> Figure:
    """A panel for each pattern and norm, and a line for each failure probability."""
    order = pattern_names()
    cases = sorted({(point.norm, order.index(point.pattern)) for point in points})
    targets = sorted({point.target_log2_p_fail for point in points}, reverse=True)
    title = f"Cost of one lookup by failure probability: {goal.security:g} bits of security"
    figure, panels = _panels(len(cases), 2 if len(cases) <= 4 else 4, title, shared=False)
    for (norm, pattern), axes in zip(cases, panels, strict=True):
        here = [point for point in points if (point.norm, point.pattern) == (norm, order[pattern])]
        for place, target in enumerate(targets):
            line = [point for point in here if point.target_log2_p_fail == target]
            _line(axes, line, f"$2^{{{failure_exponent(target):g}}}$", 8 + 4 * place)
        _dress(axes, f"{order[pattern]}, norm {norm:g}", goal)
    return _with_legend(figure, panels)


def batch_figure(points: Sequence[CurvePoint], goal: Goal) -> Figure:
    """A panel for each precision and norm, and a line for each pattern."""
    cases = sorted({(point.norm, point.precision) for point in points})
    figure, panels = _panels(len(cases), 2, f"Cost of one lookup in a batch: {_conditions(goal)}")
    for (norm, bits), axes in zip(cases, panels, strict=True):
        here = [point for point in points if (point.norm, point.precision) == (norm, bits)]
        for place, pattern in enumerate(pattern_names()):
            _line(axes, [point for point in here if point.pattern == pattern], pattern, place, "batch")
        _dress(axes, f"{bits} bits, norm {norm:g}", goal)
        axes.set(xscale="log", xlabel="lookups in a batch")
    return _with_legend(figure, panels)


def front_figure(sets: Sequence[ParameterSet], goal: Goal) -> Figure:
    """The steps show the least cost that each limit on keys allows."""
    title = f"A lookup of {sets[0].precision} bits at norm {sets[0].norm:g}\n{_conditions(goal)}"
    figure, (axes,) = _panels(1, 1, title)
    sizes, costs = [each.evaluation_key_bytes or 0 for each in sets], [each.cost or 0.0 for each in sets]
    axes.step(sizes, costs, where="pre", color="#bbbbbb", linewidth=1)
    for place, pattern in enumerate(pattern_names()):
        if own := [
            (size, cost) for size, cost, each in zip(sizes, costs, sets, strict=True) if each.pattern == pattern
        ]:
            axes.plot(*zip(*own, strict=True), linestyle="", ms=5, label=pattern, **_style(place))
    axes.set(xscale="log", yscale="log", xlabel=_COST_LABELS["key-size"], ylabel=_COST_LABELS[goal.cost_model])
    _label_ticks(axes, "x", format_bytes, max(sizes) / min(sizes))
    _label_ticks(axes, "y", lambda cost: format_cost(cost, goal.cost_model), max(costs) / min(costs))
    axes.grid(alpha=0.25)
    return _with_legend(figure, [axes])


def graph_figure(found: GraphSolution) -> Figure:
    """The lookups by precision and norm, each joined to the one that dominates it, beside what the search pruned."""
    figure = Picture(figsize=(11, 5), layout="constrained")
    axes, bars = figure.subplots(1, 2, width_ratios=(5, 2))
    cost = format_cost(found.cost, found.cost_model)
    figure.suptitle(
        f"{format_count(len(found.sets), 'parameter set')} for {found.goal.target}: {cost}, "
        f"failure probability $2^{{{failure_exponent(found.log2_p_fail):g}}}$"
    )
    _draw_front(axes, found)
    search = found.search
    counts = {
        "divisions\namong sets": (search.divisions, search.divisions_searched),
        "choices of\nparameters": (search.points, search.points_tried),
    }
    for side, (label, colour) in enumerate((("all", "#bbbbbb"), ("not pruned", "#333333"))):
        heights = [each[side] for each in counts.values()]
        drawn = bars.bar([0.4 * side - 0.2, 0.4 * side + 0.8], heights, 0.38, color=colour, label=label)
        bars.bar_label(drawn, [f"{height:,.0f}" if height < 1e7 else f"{height:.1e}" for height in heights], fontsize=8)
    bars.set_xticks([0, 1], list(counts))
    bars.set(yscale="log", ylim=(0.5, 30 * search.points), title="Branch and bound")
    return _with_legend(figure, [axes, bars])


def _draw_front(axes: Axes, found: GraphSolution) -> None:
    places = {kind.name: (kind.precision, hypot(kind.norm, kind.input_norm)) for kind in found.kinds}
    for name in [name for name in places if name in found.dominated][:MOST_ARROWS]:
        arrow = {"arrowstyle": "->", "color": "#aaaaaa", "shrinkA": 4, "shrinkB": 8, "connectionstyle": "arc3,rad=0.08"}
        axes.annotate("", places[found.dominated[name]], places[name], arrowprops=arrow, zorder=1)
    for number in range(len(found.sets)):
        own = [places[kind.name] for kind in found.kinds if kind.set == number]
        axes.plot(*zip(*own, strict=True), linestyle="", label=f"set {number}", **_style(4 * number))
    front = [places[name] for name in found.front]
    axes.plot(*zip(*front, strict=True), "o", ms=13, mfc="none", mec="black", mew=0.9, label="Pareto front")
    axes.plot([], [], color="#aaaaaa", label="lost to")
    for name in places if len(places) <= MOST_LABELS else found.front[:MOST_LABELS]:
        axes.annotate(name[:24], places[name], (9, 5), textcoords="offset points", fontsize=8, parse_math=False)
    axes.set(title="Lookups", yscale="log", xlabel="precision (bits)", ylabel="norm on all sources")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.margins(0.12)
    low, high = axes.get_ylim()
    _label_ticks(axes, "y", "{:.3g}".format, high / low)
    axes.grid(alpha=0.25)


def _conditions(goal: Goal) -> str:
    each = " per bootstrap" if goal.per_bootstrap else ""
    target = "" if goal.target.name == "lathe" else f", target {goal.target.name}"
    exponent = failure_exponent(goal.log2_p_fail)
    return f"{goal.security:g} bits of security, failure probability $2^{{{exponent:g}}}${each}{target}"


def _panels(count: int, columns: int, title: str, shared: bool = True) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows, width = -(-count // columns), {1: 7.5, 2: 5.5}.get(columns, 3.8)
    figure = Picture(figsize=(width * columns, 0.66 * width * rows + 0.8), layout="constrained")
    figure.suptitle(title)
    panels = [figure.add_subplot(rows, columns, 1)]
    like = panels[0] if shared else None
    panels += [figure.add_subplot(rows, columns, place + 1, sharex=like, sharey=like) for place in range(1, count)]
    return figure, panels


def _style(place: int) -> dict[str, Any]:
    return {"marker": _MARKERS[place % len(_MARKERS)], "color": _COLOURS[place % len(_COLOURS)]}


def _line(axes: Axes, points: Sequence[CurvePoint], label: str, style: int, across: str = "precision") -> None:
    if points:
        places, costs = zip(*sorted((getattr(point, across), point.cost) for point in points), strict=True)
        (line,) = axes.plot(places, costs, ms=4, label=label, **_style(style))
        line.set(linewidth=1.3, zorder=3 - style / 100)  # Where two coincide, the one that wins ties shows.


def _dress(axes: Axes, title: str, goal: Goal) -> None:
    axes.set(title=title, yscale="log", xlabel="precision (bits)", ylabel=_COST_LABELS[goal.cost_model])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 4, 10], min_n_ticks=1))
    axes.grid(alpha=0.25)
    low, high = axes.get_ylim()
    _label_ticks(axes, "y", lambda cost: format_cost(cost, goal.cost_model), high / low)


def _label_ticks(axes: Axes, name: str, write: Callable[[float], str], span: float) -> None:
    """A logarithmic axis that spans few decades needs ticks between them."""
    axis = axes.xaxis if name == "x" else axes.yaxis
    axis.set_major_locator(MaxNLocator(6) if span < 5 else LogLocator(subs=(1, 2, 5) if span < 100 else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: write(value) if value > 0 else ""))
    axis.set_minor_formatter(NullFormatter())


def _with_legend(figure: Figure, panels: Sequence[Axes]) -> Figure:
    handles = {label: line for axes in panels for line, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    columns = min(len(handles), int(figure.get_figwidth() / 1.3))
    figure.legend(list(handles.values()), list(handles), loc="outside lower center", ncols=columns, frameon=False)
    return figure
