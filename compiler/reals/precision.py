"""Searches for the coarsest precisions at which the proven errors are within a tolerance, and makes the integer graph.

Cost grows with the logarithm of each precision, and errors add up, so it is least when each precision is to blame for
about the same share of the tolerance. The search finds each one's share with all the others fine, scales them together
until the tolerance is just met, and then coarsens them one by one. It only estimates the errors of long tables. The
bounds that are reported come from a last run, which proves them on every entry.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from math import inf
from numbers import Real
from typing import cast

import numpy as np

from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.graph import Graph, Int, Scaling
from lathe.compiler.graph.accuracy import Accuracy, Band
from lathe.compiler.graph.building import Builder
from lathe.compiler.graph.scaling import LARGEST_SCALED
from lathe.compiler.reals.fixed import Emitter
from lathe.compiler.reals.graph import RealGraph, error_at, is_real
from lathe.compiler.reals.intervals import magnitude
from lathe.compiler.reals.lowering import Knob, Lowering, Outcome
from lathe.compiler.reals.tables import MOST_ENTRIES
from lathe.compiler.storage import changed
from lathe.errors import InputError, SettingError
from lathe.spelling import setting

FINEST, _FIRST_SHARE, COARSEST = 2.0**-44, 2.0**-10, 0.5
LONGEST_OPTIONAL_TABLE = 2**10
"""A product or a selection that depends on one value becomes a table only if that has at most this many entries."""
_MOST_KNOBS = 40
"""The most precisions that are searched separately. With more, those of one line and one operation are tied together,
and then those of one role.
"""
_EFFORT = 2**15
"""About how many nodes the search may lower, beyond what it needs for an answer."""
_ROLES = {"round": 1.0, "input": 1.0, "entries": 0.5, "weights": 0.25}
"""The share of the tolerance that each role of precision gets, in the order in which they are coarsened. A bit of a
table's index costs the most.
"""
_EXACT_WEIGHTS = 2**20

Shares = Mapping[Hashable, float]


def check_tolerance(tolerance: object) -> float | None:
    if tolerance is None:
        return None
    if isinstance(tolerance, bool) or not isinstance(tolerance, Real) or not 1e-200 < cast(float, tolerance) < 1e200:
        raise SettingError("tolerance", f"must be a positive number, such as 0.01, not {tolerance!r:.40}")
    return float(tolerance)


def on_integers(graph: Graph | RealGraph, tolerance: float | None) -> Graph:
    """Returns a graph of integers with scaled ports, whose outputs are proven to be within the tolerance.

    Without a tolerance, the real values must be exact multiples of integers, as a mean of integers is.
    """
    tolerance = check_tolerance(tolerance)
    if isinstance(graph, RealGraph):
        return _lowered(graph, tolerance or check_tolerance(graph.tolerance))
    if tolerance is not None and (graph.input_scalings or graph.output_scalings):
        raise SettingError("tolerance", f"{graph.name} is already in fixed point, so it cannot be given a tolerance")
    return graph


@lru_cache(maxsize=8)
def _lowered(graph: RealGraph, tolerance: float | None) -> Graph:
    """Lowers a real-valued graph to integers. The result is cached, since each plain call traces its function anew."""
    with np.errstate(all="ignore"):
        lowering = Lowering(graph)
        return _exact(lowering) if tolerance is None else _Search(lowering, tolerance).finished()


def _exact(lowering: Lowering) -> Graph:
    lowering.plan(set(lowering.ranges.bases.values()))
    causes = [*lowering.parts.real_inputs, *lowering.tables]
    if not causes:
        trial = lowering.run(lambda _: FINEST, Emitter())
        causes = [name for name, each in trial.nodes.items() if each.bands or each.entries]
    if not causes:
        emit, outcome = _emitted(lowering, lambda _: FINEST)
        is_close = all(
            np.max(each.value.errors.worst) <= 2.0**-36 * np.max(magnitude(each.value.box))
            for name, each in outcome.outputs.items()
            if is_real(lowering.parts, lowering.graph.outputs[name])
        )
        if is_close and emit.largest_weight <= _EXACT_WEIGHTS:
            return _graph(lowering, emit, outcome, None)
        causes = [name for name in lowering.order if is_real(lowering.parts, name)][::-1]
    advice = f"Give {setting('tolerance', 0.01)}, or whatever error you allow in each output."
    raise error_at(
        lowering.parts,
        causes[0],
        f"this real value must be rounded to fixed point, and no tolerance says how finely\n{advice}",
    )


class _Search:
    def __init__(self, lowering: Lowering, tolerance: float) -> None:
        self._lowering, self._tolerance = lowering, tolerance
        self._groups: dict[Knob, Hashable] = {}
        self._always: set[str] = set()
        """The outputs that are held to the tolerance inside the bands too, since no decision makes them jump."""
        self._runs_left, self._least = 0, 0.0
        """How many runs it may still make, and the share of the tolerance that the finest precisions take."""

    def finished(self) -> Graph:
        lowering, direct = self._lowering, set[str]()
        while True:
            shares = self._shares()
            nodes = self._run(shares).nodes
            long = {name for name in lowering.optional if nodes[name].entries > LONGEST_OPTIONAL_TABLE}
            if not long:
                break
            lowering.plan(direct := direct | {lowering.ranges.bases[name] for name in long})
        for _ in range(24):
            self._refuse_long_tables(self._run(shares))
            emit, outcome = _emitted(lowering, lambda knob: self._share(shares, knob))  # noqa: B023  (called at once)
            if (excess := self._excess(outcome)) <= 1:
                return _graph(lowering, emit, outcome, self._tolerance)
            shares = _scaled(shares, min(max(1 / excess, 1 / 16), 0.84))
        raise self._unreachable(outcome)

    def _share(self, shares: Shares, knob: Knob) -> float:
        return shares.get(self._groups.get(knob), FINEST)

    def _run(self, shares: Shares) -> Outcome:
        self._runs_left -= 1
        return self._lowering.run(lambda knob: self._share(shares, knob), Emitter())

    def _errors(self, outcome: Outcome) -> dict[str, float]:
        """Returns everything that the tolerance bounds, by node: the errors of the real outputs, and the widths of the
        bands.
        """
        errors = _bands(outcome)
        for output, name in self._lowering.graph.outputs.items():
            if is_real(self._lowering.parts, name):
                usual, worst = outcome.outputs[output].value.errors
                errors[name] = float(np.max(worst if output in self._always else usual))
        return {name: inf if np.isnan(error) else error for name, error in errors.items()}

    def _excess(self, outcome: Outcome) -> float:
        return max(self._errors(outcome).values(), default=0) / self._tolerance

    def _shares(self) -> Shares:
        self._runs_left = _EFFORT // (len(self._lowering.order) + self._lowering.parts.work // 2**16)
        finest = self._run({})
        bounds = {output: np.max(each.value.errors.worst) for output, each in finest.outputs.items()}
        self._always = {output for output, bound in bounds.items() if bound <= self._tolerance / 2}
        self._least = self._excess(finest)
        if self._least > 1:
            raise self._unreachable(finest)
        weights = self._grouped(finest)
        rounds, total = 3 if self._runs_left > 8 * len(weights) else 1, sum(weights.values())
        shares = {group: self._alone(group, weight / total, rounds) for group, weight in weights.items()}
        finest_share = min(filter(None, shares.values()), default=_FIRST_SHARE)
        return self._coarsened(self._fitted({group: share or finest_share for group, share in shares.items()}))

    def _grouped(self, outcome: Outcome) -> dict[Hashable, float]:
        """Ties the knobs into groups, and returns each group's claim on the tolerance."""
        owners = {
            knob: name for name, each in (*outcome.nodes.items(), *outcome.outputs.items()) for knob in each.knobs
        }
        knobs = sorted(owners, key=lambda knob: list(_ROLES).index(knob[0]))
        nodes = self._lowering.parts.real_nodes

        def line(knob: Knob) -> Hashable:
            node = nodes.get(str(knob[1])) or nodes.get(owners[knob])
            return (knob[0], node.source, node.op) if node and knob[0] != "input" else knob

        for tie in (lambda knob: knob, line, lambda knob: knob[0]):
            self._groups = {knob: tie(knob) for knob in knobs}
            if len(set(self._groups.values())) <= _MOST_KNOBS:
                break
        return {group: _ROLES[knob[0]] for knob, group in self._groups.items()}

    def _alone(self, group: Hashable, allowed: float, rounds: int) -> float | None:
        """Returns about the precision at which a group alone takes that share of the tolerance, if it takes any."""
        share = _FIRST_SHARE
        for _ in range(rounds):
            excess = self._excess(self._run({group: share}))
            if excess <= 2 * self._least:  # Its weights are exact, or it decides nothing.
                return None if share == _FIRST_SHARE else share
            share = _clamped(share * max(allowed / excess, 2.0**-20))
            if 0.5 < excess / allowed < 2:
                break
        return share

    def _fitted(self, shares: Shares) -> Shares:
        """Scales all the precisions together, until the tolerance is just met."""
        if (excess := self._excess(self._run(shares))) <= 1:
            for _ in range(8):
                if self._excess(self._run(coarser := _scaled(shares, 2**0.5))) > 1:
                    break
                shares = coarser
        while excess > 1:
            shares = _scaled(shares, min(max(1 / excess, 2.0**-8), 2**-0.5))
            excess = self._excess(self._run(shares))
        return shares

    def _coarsened(self, shares: Shares) -> Shares:
        for factor in (2, 2**0.25):
            for group in shares:
                for _ in range(16 if factor == 2 else 3):
                    coarser = {**shares, group: _clamped(shares[group] * factor)}
                    if self._runs_left <= 0 or coarser == shares or self._excess(self._run(coarser)) > 1:
                        break
                    shares = coarser
        return shares

    def _refuse_long_tables(self, outcome: Outcome) -> None:
        name, longest = max(outcome.nodes.items(), key=lambda each: each[1].entries)
        if longest.entries > MOST_ENTRIES:
            raise error_at(
                self._lowering.parts,
                name,
                f"its table would have {longest.entries:,.0f} entries, and the limit is {MOST_ENTRIES:,}\n"
                f"Raise {setting('tolerance')}, or narrow the argument's range with np.clip.",
            )

    def _unreachable(self, outcome: Outcome) -> InputError:
        name, error = max(self._errors(outcome).items(), key=lambda each: each[1])
        return error_at(
            self._lowering.parts,
            name,
            f"cannot prove an error under {self._tolerance:g} here: at the finest precision, the bound is {error:.3g}\n"
            f"Raise {setting('tolerance')}, or narrow the ranges that it is computed from.",
        )


def _clamped(share: float) -> float:
    return min(max(share, FINEST), COARSEST)


def _scaled(shares: Shares, factor: float) -> Shares:
    return {group: _clamped(share * factor) for group, share in shares.items()}


def _bands(outcome: Outcome) -> dict[str, float]:
    widths = dict[str, float]()
    for each in outcome.nodes.values():
        widths |= {name: max(width, widths.get(name, 0)) for name, width in each.bands.items()}
    return widths


def _emitted(lowering: Lowering, precision: Callable[[Knob], float]) -> tuple[Emitter, Outcome]:
    graph, inputs = lowering.graph, dict[str, Int]()
    for name, declared in graph.inputs.items():
        inputs[name] = declared if isinstance(declared, Int) else lowering.port(name, precision(("input", name)))[0]
    parts = Graph(
        name=graph.name, inputs={}, outputs={}, tables=dict(graph.tables), bodies=graph.bodies, lines=graph.lines
    )
    emit = Emitter(Builder(parts, inputs))
    return emit, lowering.run(precision, emit)


def _graph(lowering: Lowering, emit: Emitter, outcome: Outcome, tolerance: float | None) -> Graph:
    assert emit.builder
    source, proven = lowering.graph, Ranges(emit.builder)
    results, scalings, integer_bounds, outside_bands = {}, {}, dict[str, float](), dict[str, float]()
    for output, name in source.outputs.items():
        value = outcome.outputs[output].value
        usual, worst = (float(np.max(each)) for each in value.errors)
        results[output] = value.q
        if not is_real(lowering.parts, name):
            integer_bounds |= {output: float(np.floor(min(worst, 1e308)))} if worst else {}
            continue
        if max(map(abs, proven.hull(value.q))) > LARGEST_SCALED:
            reach = np.ceil((np.max(magnitude(value.box)) + worst) / value.scale) + 1
            if reach > LARGEST_SCALED:
                raise error_at(lowering.parts, name, "at this precision the result has more bits than a float holds")
            results[output] = emit.clip(value.q, -reach, reach)
        scalings[output] = Scaling(scale=value.scale, offset=value.offset, error_bound=worst)
        outside_bands |= {output: usual} if worst > (tolerance or inf) else {}
    widths = dict[tuple[str, str], float]()
    for name, width in _bands(outcome).items():
        node = lowering.parts.real_nodes[name]
        place = node.source or f"node {name!r}", node.op
        widths[place] = max(width, widths.get(place, 0))
    bands = tuple(Band(source=line, op=op, width=width) for (line, op), width in widths.items())
    ports = {
        name: lowering.port(name, outcome.nodes[name].knobs["input", name])[1] for name in lowering.parts.real_inputs
    }
    return changed(
        emit.builder.finish(results),
        returns=source.returns,
        input_scalings=ports,
        output_scalings=scalings,
        accuracy=Accuracy(tolerance=tolerance, bands=bands, integer_bounds=integer_bounds, outside_bands=outside_bands),
    )
