"""Random programs: plain evaluation means what Python means, and every network means what plain evaluation does."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.networks import check_structure, run_network
from support.programs import as_lists, programs, quick, strategies

from lathe.compiler.frontends import dump_graph, parse_graph
from lathe.compiler.graph import evaluate
from lathe.compiler.graph.arithmetic import ELEMENTWISE
from lathe.compiler.graph.intervals import BOUNDS
from lathe.compiler.tfhe.lowering import lower


def check_lowering(program, strategy):
    network = lower(program.graph, strategy)
    check_structure(network, strategy)
    for values in program.samples(12):
        assert as_lists(run_network(network, values)) == program.reference(values)


@quick(150)
@given(programs(max_span=256, max_steps=10, max_value_span=2**12), st.data())
def test_evaluation_is_pythons_arithmetic_before_and_after_json(program, data):
    values = data.draw(program.values())
    stored = parse_graph(dump_graph(program.graph))
    assert stored == program.graph
    assert as_lists(evaluate(stored, values)) == program.reference(values)


@quick(300)
@given(programs(max_span=8, max_steps=10, max_value_span=64), strategies())
def test_narrow_programs_lower_exactly(program, strategy):
    check_lowering(program, strategy)


@quick(100)
@given(programs(max_span=100, max_steps=4, max_length=2, max_value_span=512), strategies())
def test_wide_programs_lower_exactly(program, strategy):
    check_lowering(program, strategy)


@quick(40)
@given(programs(), strategies(), strategies())
def test_a_network_does_not_depend_on_what_was_lowered_before(program, strategy, other):
    lower(program.graph, other)
    after = lower(program.graph, strategy)
    fresh = lower(program.graph.model_copy(update={"name": "another"}), strategy)
    assert (after.wires, after.outputs, after.layouts) == (fresh.wires, fresh.outputs, fresh.layouts)
    assert [table.tolist() for table in after.tables] == [table.tolist() for table in fresh.tables]


intervals = st.lists(st.integers(-20, 20), min_size=2, max_size=2).map(lambda ends: tuple(sorted(ends)))


@quick(100)
@given(intervals, intervals)
def test_interval_rules_hold_every_result(a, b):
    for op in BOUNDS.keys() & ELEMENTWISE.keys():
        second = tuple(sorted(map(abs, b))) if op in ("pow", "lshift", "rshift") else b
        ranges = [a, second][: ELEMENTWISE[op].arity]
        grids = np.meshgrid(*(np.arange(low, high + 1).astype(object) for low, high in ranges))
        results = ELEMENTWISE[op].apply(*grids)
        low, high = BOUNDS[op](*ranges)
        assert low <= results.min() <= results.max() <= high, op
