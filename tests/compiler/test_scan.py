"""`lathe.scan`, against Python's own loops."""

import itertools
import json
import random

import numpy as np
import pytest

import lathe
from lathe import Int
from lathe.compiler.analysis.ranges import ranges_of
from lathe.compiler.frontends import dump_graph, parse_graph
from lathe.compiler.graph import evaluate
from lathe.compiler.graph.inlining import with_scans_unrolled
from lathe.errors import InputError

MOVES = np.random.default_rng(3).integers(0, 8, (8, 4))
MACHINE, HOPS = lathe.table(MOVES), lathe.table([1] * 10 + [0])


def folding(step, length, start=0, **options):
    """A function that gives the last state."""
    body = lambda x: lathe.scan(lambda s, x: (step(s, x), None), start, x, **options)[0]  # noqa: E731
    return lathe.function(x=Int(0, 3, length))(body)


def looped(step, start, xs):
    return list(itertools.accumulate(xs, step, initial=start))


STEPS = {
    "machine": (lambda s, x: MACHINE[s, x], (0, 7)),
    "sum": (lambda s, x: s + x, (0, 3 * 10**6)),
    "difference": (lambda s, x: s - x + 1, (-2 * 10**6, 10**6)),
    "count": (lambda s, x: np.where(x == 2, s + 1, s), (0, 10**6)),
    "run": (lambda s, x: (s + 1) * (x > 0), (0, 10**6)),
    "best": (lambda s, x: np.maximum(s + x - 1, 0), (0, 2 * 10**6)),
    "hash": (lambda s, x: (s * s * 31 + x) % 65537, (0, 65536)),
    "saturated": (lambda s, x: np.minimum(s + x, 1000), (0, 1000)),
    "guarded": (lambda s, x: np.where(s < 100, s + x, s), (0, 102)),
    "average": (lambda s, x: (s + 64 * x) // 2, (0, 191)),
    "bits": (lambda s, x: (s << 1 ^ x) & 255, (0, 255)),
    "applied": (lambda s, x: lathe.apply(lambda v: (v + 1) % 200, s + x), (0, 199)),
    "stopping": (lambda s, x: s + HOPS[s], (1, 10)),
    "wrapped": (lambda s, x: (s * 3 + x).astype(np.uint8).astype(int), (0, 255)),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_scan_equals_its_loop_and_its_range_is_found_at_any_length(name):
    step, expected = STEPS[name]
    xs = np.random.default_rng(0).integers(0, 4, 300)
    assert folding(step, 300)(xs) == folding(step, 300).__wrapped__(xs) == looped(step, 0, xs)[-1]
    graph = parse_graph(dump_graph(folding(step, 10**6).graph))
    assert len(graph.nodes) < 5
    assert ranges_of(graph).hull(graph.outputs["out"]) == expected


def random_step(seed):
    def step(state, x):
        chance, values = random.Random(seed), [*state, x]
        for _ in range(3):
            a, b, c = (chance.choice(values) for _ in range(3))
            k = chance.randint(1, 9)
            choices = [a + b, a - k, np.roll(a, 1) + x, np.where(a > b, a - b, c), np.minimum(a, k), a * b % k, a // 2]
            values.append(chance.choice([*choices, np.maximum(a, b), a * (b > k), np.where(a < k, a + x, a)]))
        return (values[-1], chance.choice(values)), values[-2]

    return step


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.slow
def test_every_state_of_a_random_scan_lies_in_its_proven_range(seed):
    step, start, length = random_step(seed), (np.array([0, 5]), np.array([-3, 1])), (3, 150)[seed % 2]
    graph = lathe.function(x=Int(-2, [3, 1], (length, 2)))(lambda x: lathe.scan(step, start, x)[1]).graph
    ranges, [scan] = ranges_of(graph), [name for name, node in graph.nodes.items() if node.body]
    declared, (low, high) = list(ranges.body(scan).inputs.values()), ranges[graph.outputs["out"]]
    for xs in ([[3, 1]] * length, [[-2, -2]] * length, np.random.default_rng(seed).integers(-2, [4, 2], (length, 2))):
        state, ys = [each.astype(object) for each in start], []
        for x in np.array(xs).astype(object):
            assert all(
                np.all((each.bounds[0] <= s) & (s <= each.bounds[1])) for each, s in zip(declared, state, strict=False)
            )
            state, y = step(state, x)
            ys.append(y)
        assert np.all((low <= np.array(ys)) & (np.array(ys) <= high))
        assert np.array_equal(evaluate(graph, {"x": xs})["out"], ys)


@lathe.function(rows=Int(0, 3, (3, 2)), k=Int(0, 2))
def busy(rows, k):
    large, weights = k > 1, np.array([[1, 2], [0, 1]])

    def step(state, x):
        inner, _ = lathe.scan(lambda s, v: (s + v * k, None), state["total"], x[0] @ weights.T)
        state["counts"][0] += large & (x[1] > 5)
        seen = state["seen"] | (x[0][0] == 3)
        return {"seen": seen, "total": inner % 5, "counts": state["counts"]}, [~seen, None, x[1]]

    start = {"total": 0, "counts": np.zeros(2, int), "seen": False}
    state, (unseen, _, copies) = lathe.scan(step, start, (rows, [4, 6, 8]))
    power, _ = lathe.scan(lambda s, _: (s * k, None), 1, length=3)
    return {**state, "unseen": unseen, "copies": copies, "power": power}


def test_trees_closures_and_nested_scans_compile():
    rows = np.array([[1, 2], [3, 0], [2, 2]])
    expected = {"counts": [2, 0], "seen": 1, "unseen": [1, 0, 0], "copies": [4, 6, 8], "power": 8}
    expected["total"] = int(2 * (rows @ [[1, 0], [2, 1]]).sum() % 5)
    flat = evaluate(with_scans_unrolled(busy.graph), {"rows": rows, "k": 2})
    for found in (
        busy(rows, 2),
        busy.__wrapped__(rows, np.int64(2)),
        flat,
        lathe.compile(busy).simulate(rows=rows, k=2),
    ):
        assert {name: np.asarray(value).tolist() for name, value in found.items()} == expected


def test_a_counter_indexes_a_table_and_stays_public():
    table = lathe.table(np.arange(1000) % 7)

    @lathe.function(x=Int(0, 3, 1000))
    def weighted(x):
        return lathe.scan(lambda s, v: ((s[0] + 1, s[1] + table[s[0]] * v), None), (0, 0), x)[0][1]

    graph = weighted.graph
    [scan] = [name for name, node in graph.nodes.items() if node.body]
    assert list(ranges_of(graph).body(scan).inputs.values())[:2] == [Int(0, 999, secret=False), Int(0, 999 * 18)]
    assert weighted([1] * 1000) == sum(i % 7 for i in range(1000))


def test_within_is_proven_and_apply_sees_nothing_outside_it():
    seen = set()
    function = folding(lambda s, x: lathe.apply(lambda v: seen.add(v) or (v + 1) % 5000, s), 9999, within=Int(0, 4999))
    assert function([0] * 9999) == 4999
    assert seen == set(range(5000))


def test_a_stated_range_is_not_believed():
    data = json.loads(dump_graph(folding(lambda s, x: (2 * s + x) % 8, 10**6).graph))
    [body] = data["bodies"].values()
    next(iter(body["inputs"].values())).update(high=1)
    graph = parse_graph(json.dumps(data))
    assert ranges_of(graph).hull(graph.outputs["out"]) == (0, 7)
    next(node for node in body["nodes"].values() if node["op"] == "mod").update(op="add")
    with pytest.raises(InputError, match="cannot prove a range"):
        ranges_of(parse_graph(json.dumps(data)))


def leaking(x):
    kept = []
    lathe.scan(lambda s, v: (s, kept.append(v + 1)), 0, x)
    return kept[0]


def writing(x):
    return lathe.scan(lambda s, v: (s, x.__setitem__(0, 1)), 0, x)[0]


def test_a_reversed_scan_leaves_each_y_at_the_place_of_its_x():
    function = lathe.function(x=Int(0, 3, 4))(lambda x: lathe.scan(lambda s, v: (2 * s + v, s), 0, x, reverse=True))
    for run in function, function.__wrapped__:
        state, ys = run(np.array([1, 0, 2, 3]))
        assert (state, ys.tolist()) == (33, [16, 8, 3, 0])


def counting(step):
    calls = itertools.count(1)
    return lambda x: lathe.scan(lambda s, v: (step(s, v, x[0], next(calls)) % 7, None), 0, x)[0]


REFUSED = {
    "something else each time": counting(lambda s, v, outer, call: s + v * call),
    "each time that it is called": counting(lambda s, v, outer, call: s + outer * call),
    r"test_scan\.py:\d+: cannot prove a range(.|\n)*within=": folding(lambda s, x: 2 * s + x, 10**6),
    r"stays within 0\.\.9\n(.|\n)*gives 0\.\.12": folding(lambda s, x: s + x, 10**6, within=Int(0, 9)),
    r"stays within 0\.\.9\n(.|\n)*gives 0\.\.21": folding(lambda s, x: 2 * s + x, 10**6, within=Int(0, 9)),
    r"starts outside 1\.\.9": folding(lambda s, x: s, 5, within=Int(1, 9)),
    r"outside the table(.|\n)*within=": folding(lambda s, x: s + x + MACHINE[s, 0], 50),
    "changes the shape": folding(lambda s, x: s + np.zeros(2, int), 5),
    "must keep its form": folding(lambda s, x: (s[0],), 5, start=(0, 0)),
    "must agree": lambda x: lathe.scan(max, 0, x, length=2),
    "must return a pair": lambda x: lathe.scan(lambda s, v: s + v, 0, x),
    "used outside that step": leaking,
    "write only to its state": writing,
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_says_why(message):
    body = REFUSED[message]
    with pytest.raises(InputError, match=message):
        _ = (body if hasattr(body, "inputs") else lathe.function(x=Int(0, 3, 5))(body)).graph
