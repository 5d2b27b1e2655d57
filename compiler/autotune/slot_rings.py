"""Fits a ring of slots to a graph: the margins and the digits of its `slots` operations, and a whole parameter set."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import log2, sqrt
from typing import NamedTuple

import numpy as np

from lathe.compiler.autotune.pricing import fitting
from lathe.compiler.autotune.tuning import variants
from lathe.compiler.program import operations as ops
from lathe.compiler.program.demands import Demands
from lathe.compiler.program.slot_noise import FLOOD, is_flooded, output_margins, table_count
from lathe.errors import NoSolutionError
from lathe.optimizer import slots
from lathe.optimizer.demand import SOURCES, noise
from lathe.optimizer.goal import Goal
from lathe.optimizer.noise_models.failure import standard_score
from lathe.optimizer.noise_models.model import public_key_factor
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import Floats
from lathe.optimizer.search.with_slots import around, outer_keys, tight_margin
from lathe.optimizer.slots.lookups import ORDERS

SHARE_OF_A_ROTATION, SHARE_OF_OTHERS = 1 / 8, 1 / 2
"""The share of a check's margin that the errors of slots may take: at a blind rotation, and at any other check."""
HIDING_BITS = 8
"""The errors of slots in an output should stay this many bits under the flooding noise that hides them."""
FINEST_HIDDEN = 2.0**-20
"""The least error that hiding asks of a table. A smaller one would take wide primes."""
SWITCHES = noise(modulus_switch=1, selector_switch=1) > 0


class Fit(NamedTuple):
    analysis: Demands
    parameters: Parameters


def fitted(analysis: Demands, goal: Goal, given: Parameters | None) -> Fit:
    """Finds the fastest ring of slots and parameters that meet the goal, on the smallest GLWE key that has any.

    Narrow margins ask for precise results before them, and wide ones for series of a higher order, so it tries both.
    Flooded outputs get their `HIDING_BITS` if any ring gives them. With `given` parameters, it only chooses the margins
    and the digits.
    """
    problem = (
        "lookups in slots need a GLWE key of 2,048 coefficients or more, and the bounds and size limits allow none"
    )
    if given and not given.slots:
        raise NoSolutionError("the parameters given have no ring of slots")
    tried = set[tuple[slots.Glwe, tuple[slots.Request, ...]]]()
    for glwe, hiding in product([given.glwe] if given else outer_keys(goal), ([*_hiding(analysis)], [])):
        rings = []
        for order in ORDERS:
            if (glwe, requests := tuple(_requests(analysis, glwe, goal, order, hiding))[::-1]) in tried:
                continue
            tried.add((glwe, requests))
            try:
                rings.append(slots.search(requests, glwe, goal, parameters=given.slots if given else None))
            except NoSolutionError as error:
                problem = str(error)
        fits = list(filter(None, (_completed(analysis, ring, glwe, goal, given) for ring in rings)))
        if fits:
            return min(fits, key=lambda fit: fit[0])[1]
        if rings:
            problem = "the inputs of its lookups in slots are too noisy, or the other keys are too large"
    raise NoSolutionError(f"no parameters for a ring of slots: {problem}")


def _completed(
    analysis: Demands, ring: slots.Solution, glwe: slots.Glwe, goal: Goal, given: Parameters | None
) -> tuple[float, Fit] | None:
    """Returns the cost and the whole fit, if any parameters suit that ring."""
    pairs = zip(analysis.graph.slots.items(), ring.lookups, strict=True)
    divided = analysis.with_slots({at: _with_digits(op, lookup) for (at, op), lookup in pairs})
    demands = [divided.demand(*each) for each in variants(divided, [0], goal, None)]
    if given:
        found = fitting(demands, goal, given)
        return (found.cost, Fit(divided, given)) if found else None
    found = around(ring.parameters, glwe, demands, goal)
    return (found.cost, Fit(divided, found.parameters)) if found else None


def _with_digits(op: ops.Slots, lookup: slots.Lookup) -> ops.Slots:
    """Gives a `slots` operation the digits and margin of `lookup`. If the top digit has grown, the tables ignore its
    new low bits.
    """
    digits = tuple((digit.bits, digit.order) for digit in lookup.digits)
    tables = op.tables.repeat(2 ** (digits[-1][0] - op.digits[-1][0]), axis=1)
    return op.model_copy(update={"digits": digits, "margin": int(lookup.margin * 2**64), "tables": tables})


def _hiding(analysis: Demands) -> Iterator[tuple[float, Floats]]:
    """Yields, for each flooded output, the error that it should stay within, and the weight of each table's noise in
    it.
    """
    graph, count = analysis.graph, table_count(analysis.graph)
    for name, rows in analysis.output_noise.items():
        if is_flooded(graph, name):
            heard, left = rows[:, -2 * count :].max(axis=0, initial=0), min(output_margins(graph, name))
            wanted = max(left * FLOOD / (1 - FLOOD) / 2**HIDING_BITS, FINEST_HIDDEN * float(heard[count:].sum()))
            yield from [(wanted, heard)] * (wanted < left * SHARE_OF_OTHERS)


def _requests(
    analysis: Demands, glwe: slots.Glwe, goal: Goal, order: int, hiding: Sequence[tuple[float, Floats]]
) -> Iterator[slots.Request]:
    """Yields a request for each `slots` operation, from the last to the first, since the margin of each follows from
    those of its readers.
    """
    graph, readers = analysis.graph, list(hiding)
    for check in analysis.demand_beside_slots("refined").checks:
        own, heard = np.split(check.noise, [len(SOURCES)])
        readers.append((check.margin * (SHARE_OF_A_ROTATION if own[SWITCHES].any() else SHARE_OF_OTHERS), heard))
    first = count = table_count(graph)
    rows = sum(len(op.labels) * graph.times(at) for at, op in graph.slots.items())
    score = float(standard_score(goal.log2_p_fail - 3 - log2(rows)))
    fresh = noise(large_input=1, public_input=float(public_key_factor(glwe.rank * glwe.size))) * 4.0**glwe.log2_std
    fresh += noise(conversion=1)
    for at, op in reversed(graph.slots.items()):
        first -= len(op.tables)
        needs = tuple(_need(slots.span(table), readers, column, count) for column, table in enumerate(op.tables, first))
        inputs = np.array([weights for _, weights, _ in analysis.slot_inputs[at]]).reshape(-1, len(SOURCES) + 2 * count)
        (own, from_slots), top = np.split(inputs, [len(SOURCES)], axis=1), op.digits[-1][0]
        least, is_noisy = score * sqrt((own @ fresh).max(initial=0)) + 2.0**-60, own[:, fresh == 0].any()
        margin = least + (tight_margin(needs, top, op.bits - top, order) if is_noisy or from_slots.any() else 0)
        margin = min(margin, 2.0 ** -(op.bits + 2))
        readers += [
            (margin * SHARE_OF_OTHERS if is_noisy else max(margin - least, margin / 8), each) for each in from_slots
        ]
        yield slots.Request(top, op.bits - top, needs, len(op.labels) * graph.times(at), margin)


def _need(span: float, readers: Sequence[tuple[float, Floats]], table: int, count: int) -> slots.Need:
    """Sums up the checks that read table number `table`, of `count`, as one `Need` that is as strict as any of them.

    Each reader comes with the margin that it leaves to slots, which the tables that it reads share equally.
    """
    heard = [
        (margin, weights, np.count_nonzero(weights[count:])) for margin, weights in readers if weights[count + table]
    ]
    if not heard:
        return slots.Need(span, 1 / 4)
    least = min(margin / tables for margin, _, tables in heard)
    norm1 = max(weights[count + table] * tables / margin for margin, weights, tables in heard)
    norm2 = max(sqrt(weights[table] * tables) / margin for margin, weights, tables in heard)
    return slots.Need(span, least, float(norm1 * least), float(norm2 * least))
