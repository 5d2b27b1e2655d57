"""The search against an exhaustive one, and against the plain formulas."""

from dataclasses import replace
from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.exhaustive import least_cost

from lathe.optimizer.assessment import assess
from lathe.optimizer.atomic_patterns import PATTERNS
from lathe.optimizer.demand import Check, Demand, Work, noise
from lathe.optimizer.floors import cheapest_lookup
from lathe.optimizer.goal import Goal
from lathe.optimizer.method import CLASSIC
from lathe.optimizer.operators import CMUX, KEY_SWITCH, ROTATION, Rounding, key_switch_work, multi_value_noise
from lathe.optimizer.parameters import SEARCHED, Parameters
from lathe.optimizer.query import Query, find
from lathe.optimizer.search import branch_and_bound, cheapest
from lathe.optimizer.search.pareto import undominated, useful_bases, useful_gadgets
from lathe.optimizer.targets import LATHE, PAPER, TFHE_RS

COST_MODELS = ("time", "operations", "key-size")
SEEDED = settings(derandomize=True, database=None, deadline=None)


def demands_of(query: Query, goal: Goal) -> list[Demand]:
    return query.demands(query.variants(goal))


def around(found: Parameters, shifts: dict[str, int] | None = None) -> tuple[tuple[str, int, int], ...]:
    """Bounds that leave each parameter a few values near these, or beside them where it is shifted."""
    bounds = []
    for name in SEARCHED:
        value, shift = getattr(found, name), (shifts or {}).get(name, 0)
        if name == "polynomial_size":
            bounds.append((name, value // 2 * 2 ** max(shift, 0), value * 2))
        elif name == "lwe_dimension" and found.ks_level:
            reach = 3 if found.cbs_level else 12 if found.pack_level else 40
            bounds.append((name, value + reach * (shift - 1), value + reach * (shift + 1)))
        elif value and name not in ("lwe_dimension", "ks_degree"):
            narrow = bool(found.cbs_level) and name.startswith(("ks", "pack", "glwe"))
            bounds.append((name, value + shift - 1 + narrow, value + shift + 1))
    return tuple(bounds)


def assert_optimal(demands: list[Demand], goal: Goal) -> float:
    found, expected = cheapest(demands, goal), least_cost(demands, goal)
    assert (found.cost if found else inf) == pytest.approx(expected, rel=1e-9)
    if found:
        assert_meets(found.parameters, demands[found.index], goal, found.cost)
    return expected


def assert_meets(parameters: Parameters, demand: Demand, goal: Goal, cost: float) -> None:
    figures = assess(parameters, demand, goal)
    assert figures.cost == pytest.approx(cost, rel=1e-9)
    assert (figures.log2_p_fail_per_bootstrap if goal.per_bootstrap else figures.log2_p_fail) <= goal.log2_p_fail
    assert figures.security_bits >= goal.security or goal.target.security_line is not None
    assert figures.evaluation_key_bytes <= (goal.max_key_bytes or inf)
    assert figures.ciphertext_bytes <= (goal.max_ciphertext_bytes or inf)
    for name, low, high in goal.bounds:
        assert low <= getattr(parameters, name) <= high or getattr(parameters, name) == 0


def few(demands: list[Demand], winner: int) -> list[Demand]:
    """The winner and its neighbours, which keeps the exhaustive search short."""
    return demands[max(winner - 1, 0) : winner + 2]


@pytest.mark.parametrize(("cost_model", "reproducible"), [*((name, False) for name in COST_MODELS), ("time", True)])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_optimum_is_that_of_an_exhaustive_search(pattern, cost_model, reproducible):
    goal = Goal(log2_p_fail=-64, cost_model=cost_model, reproducible=reproducible)
    demands = demands_of(Query(5, 7, pattern, message_modulus=27), goal)
    free = cheapest(demands, goal)
    bounded = replace(goal, bounds=around(free.parameters))
    assert assert_optimal(few(demands, free.index), bounded) == pytest.approx(free.cost, rel=1e-9)


def test_an_exact_rotation_keeps_the_base_that_is_quieter_only_over_many_steps():
    """Base 18 has the noisier first step, and the same limbs as base 17."""
    ring = (("glwe_dimension", 1, 1), ("polynomial_size", 4096, 4096), ("pbs_level", 1, 1), ("pbs_base_log", 17, 18))
    goal = Goal(log2_p_fail=-20, reproducible=True, bounds=(*ring, ("ks_level", 3, 4), ("ks_base_log", 3, 4)))
    assert_optimal(demands_of(Query(1, 8, "ks-pbs"), goal), goal)


@pytest.mark.parametrize("limit", ["max_key_bytes", "max_ciphertext_bytes"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_limit_that_binds_gives_the_exhaustive_answer(pattern, limit):
    goal = Goal(log2_p_fail=-40, cost_model="operations")
    demands = demands_of(Query(2, 40, pattern), goal)
    free = cheapest(demands, goal)
    figures = assess(free.parameters, demands[free.index], goal)
    size = figures.evaluation_key_bytes if limit == "max_key_bytes" else figures.ciphertext_bytes
    limited = replace(goal, **{limit: size - 1})
    near = cheapest(demands, limited) or free
    assert assert_optimal(few(demands, near.index), replace(limited, bounds=around(near.parameters))) >= free.cost


@pytest.mark.parametrize("goal", [Goal(), Goal(security=132, target=TFHE_RS)], ids=lambda goal: goal.target.name)
def test_a_wide_space_gives_the_exhaustive_answer(goal):
    wide = (("pbs_level", 1, 1), ("ks_level", 1, 4), ("ks_base_log", 1, 7), ("polynomial_size", 0, 2**11))
    goal = replace(goal, bounds=wide)
    demands = demands_of(Query(2, 3, "ks-pbs"), goal)
    found = cheapest(demands, goal)
    assert least_cost(demands, goal, ceiling=1.01 * found.cost) == pytest.approx(found.cost, rel=1e-9)


@st.composite
def goals(draw):
    return Goal(
        security=draw(st.sampled_from([80, 128, 192])),
        log2_p_fail=-draw(st.floats(2, 200)),
        per_bootstrap=draw(st.booleans()),
        cost_model=draw(st.sampled_from(COST_MODELS)),
        target=draw(st.sampled_from([LATHE, PAPER, replace(TFHE_RS, patterns=None)])),
    )


SHIFTS = st.dictionaries(st.sampled_from(SEARCHED), st.integers(-2, 3), max_size=3)


@settings(SEEDED, max_examples=150)
@given(
    st.sampled_from([*PATTERNS, "wop", "tree"]),
    st.integers(3, 40),
    st.floats(0, 9),
    st.sampled_from([1, 64]),
    goals(),
    SHIFTS,
    st.none() | st.floats(0.9, 1.3),
)
@pytest.mark.slow
def test_random_lookups_match_the_exhaustive_search(pattern, modulus, log2_norm, batch, goal, shifts, key_share):
    query = Query((modulus - 1).bit_length(), 2**log2_norm, pattern, message_modulus=modulus, batch=batch)
    demands = demands_of(query, goal)
    if (free := cheapest(demands, goal)) is None:
        assert least_cost(demands[:1], replace(goal, bounds=NARROW)) == inf
        return
    figures = assess(free.parameters, demands[free.index], goal)
    limit = key_share and int(key_share * figures.evaluation_key_bytes)
    bounded = replace(goal, bounds=around(free.parameters, shifts), max_key_bytes=limit)
    assert assert_optimal(few(demands, free.index), bounded) >= free.cost * (1 - 1e-9)


NARROW = (("glwe_dimension", 1, 1), ("pbs_level", 8, 8), ("ks_base_log", 1, 1), ("ks_level", 24, 24))
INCOMING = [ROTATION, noise(large_input=1), noise(small_input=1), multi_value_noise(40, 900), multi_value_noise(900, 9)]
CHECKS = st.tuples(
    st.integers(2, 20), st.sampled_from(range(len(INCOMING))), st.integers(1, 3000), st.integers(1, 10**6)
)


@settings(SEEDED, max_examples=60)
@given(st.lists(CHECKS, min_size=1, max_size=8), goals(), SHIFTS)
def test_programs_with_many_checks_match_the_exhaustive_search(rows, goal, shifts):
    checks = [Rounding(boxes).check("", weight * INCOMING[at] + KEY_SWITCH, count) for boxes, at, weight, count in rows]
    output = Check("output", 2**-8, ROTATION)
    demands = [
        Demand((*checks, output), Work.total([Rounding(2).work(500, 9), key_switch_work(300, 9)]), least_size=32)
    ]
    free = cheapest(demands, goal)
    assert assert_optimal(demands, replace(goal, bounds=around(free.parameters, shifts))) >= free.cost * (1 - 1e-9)


def test_a_loud_input_under_the_lwe_key_bounds_n_before_any_leaf_is_tried(monkeypatch):
    tried, attempt = [], branch_and_bound.Family._try
    monkeypatch.setattr(branch_and_bound.Family, "_try", lambda *args: tried.extend(args[-1]) or attempt(*args))
    loud = Rounding(4).check("", ROTATION + KEY_SWITCH + noise(small_input=2.0**36))
    demands, goal = [Demand((loud,), Work({"rotation": 1, "key_switch": 1}), least_size=8)], Goal()
    found = cheapest(demands, goal)
    assert len(tried) < 100
    assert assert_optimal(demands, replace(goal, bounds=around(found.parameters))) == pytest.approx(found.cost)


def test_checks_that_pass_alone_but_fail_together_are_added_up():
    one = Rounding(16).check("", 25 * ROTATION + KEY_SWITCH)
    work, goal = Work({"rotation": 1, "key_switch": 1}), Goal(log2_p_fail=-20, cost_model="operations")
    alone, apart, counted = (
        cheapest([Demand(checks, work)], goal) for checks in [(one,), (one,) * 4096, (replace(one, count=4096),)]
    )
    assert apart.parameters == counted.parameters
    assert apart.cost > alone.cost


@pytest.mark.parametrize("level", [9, 11, 13, 17])
def test_a_noisier_base_is_taken_when_it_keeps_the_key_switch_in_32_bits(level):
    goal = Goal(log2_p_fail=-40, bounds=(("ks_level", level, level), ("pbs_level", 1, 1), ("polynomial_size", 0, 2048)))
    assert assert_optimal(demands_of(Query(3, 1, "ks-pbs"), goal), goal) < inf


@pytest.mark.parametrize("unfolding", [1, 3])
@pytest.mark.parametrize("degree", [1, 16, 32, 64])
def test_each_degree_of_key_switch_has_the_exhaustive_optimum(degree, unfolding):
    ring = (("glwe_dimension", 1, 1), ("polynomial_size", 2048, 2048), ("pbs_level", 1, 1), ("pbs_base_log", 22, 22))
    switch = (("ks_degree", degree, degree), ("ks_base_log", 1, 6), ("ks_level", 1, 18), ("lwe_dimension", 701, 1000))
    goal = Goal(bounds=(*ring, *switch, ("unfolding", unfolding, unfolding)))
    assert assert_optimal(demands_of(Query(4, 2, "ks-pbs"), goal), goal) < inf


def test_ring_products_buy_more_levels_and_a_smaller_n():
    plain, found = (find(Query(4, 5, "ks-pbs"), Goal(bounds=each)) for each in ((("ks_degree", 1, 1),), ()))
    assert found.parameters.ks_degree > 1 and found.cost < 0.9 * plain.cost
    assert found.parameters.ks_level > plain.parameters.ks_level
    assert found.parameters.lwe_dimension < plain.parameters.lwe_dimension


@pytest.mark.parametrize("goal", [Goal(target=TFHE_RS), Goal(target=PAPER), Goal(keys="block-binary")])
def test_other_libraries_and_sparse_keys_keep_the_plain_key_switch(goal):
    assert find(Query(4, 5, "ks-pbs"), goal).parameters.ks_degree == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ks_degree": 8}, "ks_degree must be 1, 16, 32 or 64"),
        ({"lwe_dimension": 816}, "must be a multiple of ks_degree"),
        ({"ks_base_log": 6, "ks_level": 3}, "needs a ks_base_log of 1 to 5"),
        ({"key_distribution": "block-binary", "block_length": 2, "unfolding": 1}, "not rated as module keys"),
    ],
)
def test_a_ring_that_does_not_fit_the_key_switch_is_refused(changes, message):
    found = find(Query(4, 5, "ks-pbs"), Goal(bounds=(("ks_degree", 32, 32),))).parameters
    with pytest.raises(ValueError, match=message):
        Parameters(**dict(found) | changes)


@pytest.mark.parametrize("checks", [(), (Check("output", 2**-30, noise(large_input=1e4)),)])
def test_a_demand_with_no_bootstrap_needs_no_evaluation_keys(checks):
    demands = [Demand(checks, Work({"addition": 10}))]
    assert assert_optimal(demands, Goal()) < inf
    assert assess(cheapest(demands, Goal()).parameters, demands[0], Goal()).evaluation_key_bytes == 0


def test_a_circuit_bootstrap_is_not_trusted_past_the_depth_of_its_tail_bound():
    work = Work({"circuit_bootstrap": 1, "key_switch": 1}, {1: 1})
    fits, overflows = (Demand((Check("", 0.25, CMUX, 2.0**bits),), work, "refined") for bits in (31, 33))
    assert cheapest([fits], Goal()) is not None
    assert cheapest([overflows], Goal()) is None


@pytest.mark.parametrize("cost_model", COST_MODELS)
@pytest.mark.parametrize("pattern", PATTERNS)
def test_every_answer_meets_its_goal_and_costs_grow_with_the_norm(pattern, cost_model):
    goal = Goal(cost_model=cost_model)
    for bits in (2, 6, 13, 24):
        costs = []
        for norm in (1, 1000):
            demands = demands_of(Query(bits, norm, pattern), goal)
            if found := cheapest(demands, goal):
                assert_meets(found.parameters, demands[found.index], goal, found.cost)
            costs.append(found.cost if found else inf)
        assert costs[0] <= costs[1] * (1 + 1e-9)
        assert costs[1] < inf or bits > 2


@pytest.mark.parametrize("cost_model", COST_MODELS)
def test_demands_searched_together_give_the_best_of_each_searched_alone(cost_model):
    goal = Goal(cost_model=cost_model)
    demands = demands_of(Query(9, 30), goal)
    alone = [found.cost if (found := cheapest([demand], goal)) else inf for demand in demands]
    together = cheapest(demands, goal)
    assert together.index == next(at for at, cost in enumerate(alone) if cost <= min(alone) * (1 + 1e-14))
    assert together.cost == pytest.approx(min(alone), rel=1e-12)


def test_only_what_is_under_the_ceiling_is_returned():
    demands = demands_of(Query(4, 5), Goal())
    found = cheapest(demands, Goal())
    assert cheapest(demands, Goal(), ceiling=found.cost * 1.001) == found
    assert cheapest(demands, Goal(), ceiling=found.cost * 0.999999) is None
    assert cheapest([], Goal()) is None


@pytest.mark.parametrize("name", SEARCHED)
def test_an_empty_range_of_any_parameter_leaves_no_solution(name):
    goal = Goal(bounds=((name, 10**6, 10**6),))
    assert cheapest(demands_of(Query(4, 1, "wop"), goal), goal) is None


@SEEDED
@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3), max_size=25))
def test_the_front_is_one_of_each_row_that_no_other_passes(rows):
    expected = {row for row in rows if not any(other != row and min(np.subtract(other, row)) >= 0 for other in rows)}
    assert sorted(rows[at] for at in undominated(np.array(rows, dtype=float))) == sorted(expected)


@SEEDED
@given(
    st.lists(st.tuples(st.integers(1, 4), st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=20),
    st.floats(0, 1),
)
def test_pruned_decompositions_keep_the_least_noise_of_every_mix(rows, share):
    levels, *noises = np.array(sorted(rows, key=lambda row: row[0]), dtype=float).T
    extremes, mix = np.array(noises)[:, None], share * noises[0] + (1 - share) * noises[1]
    (bases,), (gadgets,) = useful_bases(levels, extremes), useful_gadgets(levels, extremes)
    for level in set(levels):
        assert mix[bases & (levels == level)].min() == mix[levels == level].min()
        assert mix[gadgets & (levels <= level)].min() == mix[levels <= level].min()


@settings(SEEDED, max_examples=25)
@given(st.integers(1, 9), st.sampled_from([0.5, 1, 30]), st.sampled_from([1, 3]), st.sampled_from([1, 64]), goals())
def test_searching_some_families_last_changes_no_answer(precision, norm, tables, batch, goal):
    demands = demands_of(Query(precision, norm, tables=tables, batch=batch), goal)
    found, expected = cheapest_lookup(demands, goal), cheapest(demands, goal)
    assert (found and found.cost) == pytest.approx(expected and expected.cost, rel=1e-9)


BLOCKS = Goal(log2_p_fail=-64, keys="block-binary")
METHOD_CASES = {
    "blocks": (Query(4, 5, "ks-pbs"), BLOCKS),
    "blocks, few operations": (Query(1, 2, "pbs-ks"), replace(BLOCKS, cost_model="operations", security=100)),
    "blocks, small keys": (Query(2, 3, "lmp"), replace(BLOCKS, cost_model="key-size")),
    "blocks, limited": (Query(4, 5, "ks-pbs", batch=64), replace(BLOCKS, max_key_bytes=65_000_000)),
    "unfolded, extended": (Query(5, 3, "extended"), Goal()),
    "unfolded, extended, in a batch": (Query(6, 1, "extended", batch=16), Goal(log2_p_fail=-40)),
    "unfolded, the widest extension": (Query(7, 1, "extended"), Goal()),
    "blocks, extended": (Query(6, 5, "extended", batch=8), BLOCKS),
    "blocks, packed": (Query(6, 5, "tree"), BLOCKS),
    "blocks, selected": (Query(9, 5, "wop"), BLOCKS),
    "ternary": (Query(3, 5, "ks-pbs"), Goal(keys="ternary")),
    "ternary, shared": (Query(2, 5, "multi-value"), Goal(keys="ternary", cost_model="key-size")),
    "idle threads": (Query(4, 5, "ks-pbs"), Goal(idle=8)),
    "idle threads, selected": (Query(9, 5, "wop"), Goal(idle=4)),
    "idle threads, no switch": (Query(1, 1, "ks-free"), Goal(idle=4)),
    "several tables": (Query(4, 5, "ks-pbs", tables=4), Goal()),
    "seeded": (Query(4, 5, "ks-pbs", batch=64), Goal(max_key_bytes=45_000_000)),
}


@pytest.mark.parametrize("case", METHOD_CASES)
def test_the_best_method_is_that_of_an_exhaustive_search(case):
    query, goal = METHOD_CASES[case]
    demands = demands_of(query, goal)
    free = cheapest(demands, goal)
    assert free.parameters.method != CLASSIC
    bounded = replace(goal, bounds=around(free.parameters))
    assert assert_optimal(few(demands, free.index), bounded) == pytest.approx(free.cost, rel=1e-9)


def test_a_larger_n_can_be_the_cheaper_one_when_it_shortens_the_key_switch():
    (demand,) = demands_of(Query(1, 1, "ks-pbs"), BLOCKS)
    switching = replace(demand, work=replace(demand.work, operations={"rotation": 1, "key_switch": 1000}))
    shape = (("glwe_dimension", 3, 3), ("polynomial_size", 512, 512), ("pbs_level", 1, 2), ("ks_level", 1, 2))
    goal = replace(BLOCKS, bounds=(*shape, ("ks_base_log", 4, 12), ("pbs_base_log", 8, 18), ("block_length", 4, 4)))
    found = cheapest([switching], goal)
    assert found.parameters.lwe_dimension == 1532
    assert found.cost == pytest.approx(least_cost([switching], goal), rel=1e-9)


@pytest.mark.parametrize("goal", [Goal(), Goal(cost_model="operations", reproducible=True)], ids=["time", "exact"])
@pytest.mark.parametrize("query", [Query(9, 4096, "wop"), Query(10, 16, "rgsw")], ids=["wop", "rgsw"])
def test_charging_a_root_for_the_levels_it_needs_loses_no_optimum(query, goal):
    """With the level fixed there is no such charge. The space is too wide for an exhaustive search."""
    best = find(query, goal)
    level = best.parameters.cbs_level
    fixed = (find(query, replace(goal, bounds=(("cbs_level", each, each),))) for each in range(1, level + 4))
    assert best.cost == pytest.approx(min(each.cost for each in fixed if each), rel=1e-12)


def test_levels_that_add_nothing_to_the_keys_are_as_few_as_will_do():
    query, goal = Query(16, 5, "rgsw"), Goal(security=80, log2_p_fail=-14, cost_model="key-size")
    best = find(query, goal)
    fewer = find(query, replace(goal, bounds=(("cbs_level", 1, best.parameters.cbs_level - 1),)))
    assert best.cost == best.evaluation_key_bytes and best.log2_p_fail <= -14
    assert fewer.cost > best.cost
