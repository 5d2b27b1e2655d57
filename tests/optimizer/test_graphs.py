"""The optimizer for graphs of lookups, against an exhaustive search and against the optimizer for one lookup."""

import json
import random
from math import log2
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from support import exhaustive_graphs
from support.commands import lathe_command

import lathe
from lathe.errors import InputError, NoSolutionError
from lathe.goals import goal_from

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "lookups.json"
GRAPH = json.loads(EXAMPLE.read_text())
SPACE = {
    "lwe_dimension": (839, 846),
    "polynomial_size": (512, 2048),
    "glwe_dimension": (1, 3),
    "pbs_base_log": (17, 18),
    "pbs_level": (1, 2),
    "ks_base_log": (3, 4),
    "ks_level": (3, 4),
}
EVERY_N = {
    "lwe_dimension": (660, 880),
    "pbs_base_log": 21,
    "pbs_level": 1,
    "ks_base_log": 3,
    "ks_level": 4,
    "unfolding": 1,
}


def random_lookups(seed, size, most_bits=4, most_norm=40):
    rng, lookups = random.Random(seed), {}
    for place in range(size):
        sources = rng.sample(["input", *lookups], min(rng.randint(1, 2), place + 1))
        bits = rng.randint(1, most_bits)
        reads = {source: round(most_norm ** rng.random(), 1) for source in sources}
        lookups[f"n{place}"] = {"precision": bits, "count": rng.randint(1, 4 ** (most_bits + 1 - bits)), "reads": reads}
    return lookups


def row_of(chosen, goal):
    """The quantities of one parameter set, as the exhaustive search tabulates them."""
    given = chosen.parameters
    names = [*SPACE, "ks_degree", "unfolding", "seeded_keys"]
    pinned = goal_from(target=goal.target.name, bounds={name: getattr(given, name) for name in names})
    return exhaustive_graphs.table(pinned)


CASES = [
    (3, {"target": "tfhe-rs", "p_fail": "2^-30", "max_keys": 2}),
    (4, {"target": "tfhe-rs", "p_fail_per_bootstrap": "2^-40", "max_keys": 2}),
    (
        3,
        {
            "target": "tfhe-rs",
            "p_fail": "2^-24",
            "max_keys": 3,
            "bounds": {"lwe_dimension": (841, 842), "ks_base_log": 4, "glwe_dimension": (1, 4)},
        },
    ),
    (3, {"target": "paper", "p_fail": "2^-20", "max_keys": 2, "cost_model": "operations"}),
    (3, {"p_fail": "2^-30", "max_keys": 2, "bounds": {"unfolding": (1, 2), "ks_base_log": 4}}),
    (
        3,
        {
            "p_fail": "2^-30",
            "max_keys": 2,
            "max_key_size": "130MB",
            "bounds": {"unfolding": 1, "seeded_keys": (0, 1), "ks_base_log": 4},
        },
    ),
    (
        3,
        {"p_fail": "2^-20", "max_keys": 2, "keys": "block-binary", "security": 100, "bounds": {"block_length": (2, 3)}},
    ),
    (3, {"p_fail": "2^-30", "max_keys": 2, "bounds": EVERY_N}),
    (4, {"target": "tfhe-rs", "p_fail": "2^-40", "max_keys": 2, "bounds": EVERY_N}),
]


def agrees_with_exhaustive_search(seed, size, settings):
    """Returns the number of sets."""
    lookups, settings = (
        random_lookups(seed, size, most_norm=8),
        settings | {"bounds": SPACE | settings.get("bounds", {})},
    )
    goal = goal_from(**settings)
    try:
        found = lathe.optimize(graph={"lookups": lookups}, pattern="ks-pbs", **settings)
    except NoSolutionError:
        assert exhaustive_graphs.least_cost(lookups, goal, np.inf) == np.inf
        return 0
    assert found.search.complete
    assert exhaustive_graphs.least_cost(lookups, goal, found.cost * 1.001) == pytest.approx(found.cost, rel=1e-9)
    return len(found.sets)


@pytest.mark.parametrize("case", range(len(CASES)))
def test_a_small_graph_costs_what_an_exhaustive_search_finds(case):
    size, settings = CASES[case]
    assert agrees_with_exhaustive_search(int("keys" in settings), size, settings) == settings["max_keys"]


@pytest.mark.slow
@pytest.mark.parametrize("case", range(len(CASES)))
@pytest.mark.parametrize("seed", range(12))
def test_many_small_graphs_do(seed, case):
    agrees_with_exhaustive_search(seed, *CASES[case])


@pytest.mark.parametrize(("size", "target"), [(5, "tfhe-rs"), (300, "tfhe-rs"), (8, "lathe")])
def test_the_figures_are_those_of_every_lookup_and_conversion(size, target):
    lookups, goal = random_lookups(2, size, most_bits=6, most_norm=300), goal_from(target=target, p_fail="2^-64")
    found = lathe.optimize(graph={"lookups": lookups}, target=target, p_fail="2^-64", pattern="ks-pbs")
    sets = [row_of(each, goal) for each in found.sets]
    cost, key_bytes, failure = exhaustive_graphs.figures(lookups, found.assignment, sets, goal, alone=False)
    assert found.conversions and failure <= -64
    assert (found.log2_p_fail, found.evaluation_key_bytes) == pytest.approx((failure[0], key_bytes[0]), rel=1e-8)
    assert found.cost == pytest.approx(cost[0], rel=1e-9 if target == "tfhe-rs" else 0.01)
    assert found.cost == pytest.approx(sum(found.set_costs))
    for name, number in found.assignment.items():
        assert found.sets[number].precision >= lookups[name]["precision"]
    assert all(lathe.check(each, p_fail="2^-64").ok for each in found.sets)


@pytest.mark.parametrize(
    ("bits", "target", "pattern"), [(4, "tfhe-rs", "ks-pbs"), (7, "lathe", "extended"), (11, "lathe", "wop")]
)
def test_a_chain_of_like_lookups_gets_the_set_of_one_such_lookup(bits, target, pattern):
    chain = {"first": {"precision": bits}, "later": {"precision": bits, "reads": {"first": 9}}}
    goal = {"target": target, "p_fail_per_bootstrap": "2^-40"}
    (found,) = lathe.optimize(graph={"lookups": chain}, max_keys=1, **goal).sets
    one = lathe.optimize(bits, 9, pattern=pattern, radices=[2**bits] * (pattern == "wop"), **goal)
    assert found == one


def test_more_sets_never_cost_more():
    graph = {"lookups": random_lookups(5, 12, most_bits=5)}
    answers = [lathe.optimize(graph=graph, target="tfhe-rs", max_keys=most) for most in (1, 2, 3)]
    assert [len(each.sets) for each in answers] == [1, 2, 3]
    assert [each.cost for each in answers] == sorted((each.cost for each in answers), reverse=True)
    assert answers[2].one_set_cost == pytest.approx(answers[0].cost)
    assert not answers[2].search.complete


def test_a_wide_lookup_is_read_without_padding_beside_narrow_ones():
    wide = {"precision": 12, "count": 2, "reads": {"bits": 3}}
    found = lathe.optimize(graph={"lookups": {"bits": {"precision": 2, "count": 900}, "wide": wide}})
    assert found.sets[found.assignment["wide"]].pattern == "wop"
    assert found.log2_p_fail <= -128
    assert all(lathe.check(each).ok for each in found.sets)
    # Each of its twelve bits is switched from the other set.
    assert [each.count for each in found.conversions] == [24] * (len(found.sets) - 1)


def test_the_front_is_what_no_other_lookup_dominates():
    lookups = random_lookups(7, 60, most_bits=5)
    lookups["twin"] = lookups["n59"]
    found = lathe.optimize(graph={"lookups": lookups}, target="tfhe-rs", max_keys=1)

    def load(name):
        squares = {source: round(100 * norm**2) for source, norm in lookups[name]["reads"].items()}
        return np.array(
            [lookups[name]["precision"], sum(squares.values()) - squares.get("input", 0), sum(squares.values())]
        )

    beaten = {a for a in lookups for b in lookups if (load(b) >= load(a)).all() and (load(b) > load(a)).any()}
    assert set(found.front) == lookups.keys() - beaten - {"twin"}
    assert found.dominated.keys() == lookups.keys() - set(found.front)
    assert all(winner in found.front and (load(winner) >= load(name)).all() for name, winner in found.dominated.items())
    assert 0 < found.search.points_tried < found.search.points / 1000


def test_the_failure_probability_is_shared_by_all_lookups():
    def found(count):
        return lathe.optimize(graph={"lookups": {"a": {"precision": 4, "count": count}}}, target="tfhe-rs")

    few, many = found(1), found(2**30)
    assert many.log2_p_fail == pytest.approx(many.log2_p_fail_per_bootstrap + log2(2**30))
    assert many.log2_p_fail <= -128 and many.cost > 2**30 * few.cost


def test_a_file_a_mapping_and_a_networkx_graph_give_one_answer():
    graph = nx.DiGraph()
    for name, node in GRAPH["lookups"].items():
        graph.add_node(name, precision=np.int64(node["precision"]), count=node["count"], colour="red")
    for name, node in GRAPH["lookups"].items():
        graph.add_edges_from((source, name, {"norm": norm}) for source, norm in node["reads"].items())
    printed = lathe_command("optimize", "--graph", EXAMPLE, "--target", "tfhe-rs", "--max-keys", 2, "--json").json
    for source in (GRAPH, graph, EXAMPLE):
        assert lathe.optimize(graph=source, target="tfhe-rs", max_keys=2).model_dump(mode="json") == printed


def test_the_answer_is_drawn_checked_and_exported(tmp_path):
    sets, rust, picture = (tmp_path / name for name in ("sets.json", "sets.rs", "front.svg"))
    for _ in range(2):  # Each replaces an earlier one of its kind.
        for output in (sets, picture):
            outcome = lathe_command(
                "optimize", "--graph", EXAMPLE, "--target", "tfhe-rs", "--max-keys", 2, "-o", output
            )
            assert outcome.status == 0 and "features, pooled, sign" in outcome.out
        assert lathe_command("export", sets, "--name", "net", "-o", rust).status == 0
    assert all(word in picture.read_text() for word in ("Pareto front", "hidden", "not pruned"))
    found = json.loads(sets.read_text())
    for number in range(len(found["sets"])):
        assert lathe_command("check", f"{sets}:{number}").status == 0
        assert lathe.export(f"{sets}:{number}", name=f"net_{number}").rust in rust.read_text()
    assert found["conversions"]
    assert all(f"NET_{each['source']}_TO_{each['target']}:" in rust.read_text() for each in found["conversions"])
    assert "add one of :0, :1" in lathe_command("check", sets).err
    assert "no set 7" in lathe_command("check", f"{sets}:7").err
    with pytest.raises(InputError, match="chosen for the target paper"):
        lathe.export(lathe.optimize(graph=GRAPH, target="paper", max_keys=1))


def one(**node):
    return {"lookups": {"a": {"precision": 2} | node}}


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ({}, "must have lookups by name"),
        ({"lookups": [{"precision": 2}]}, "must have lookups by name"),
        ({"lookups": {}}, "at least 1 item"),
        ({"format": "lathe-graph"}, "a program's graph"),
        (one() | {"p_fail": 0.5}, "p_fail: there is no such field"),
        (one(norm=3), "lookups.a.norm: there is no such field"),
        ({"lookups": {"a": {"count": 2}}}, "lookups.a.precision: this field is required"),
        (one(precision=25), "the limit is 24 bits"),
        (one(precision=2.5), "lookups.a.precision"),
        (one(precision=True), "must be a number"),
        (one(count=0), "lookups.a.count"),
        (one(reads={}), "lookups.a.reads"),
        (one(reads={"input": -1}), "lookups.a.reads.input"),
        (one(reads={"input": float("nan")}), "lookups.a.reads.input"),
        (one(reads={"inputs": 1}), "'a' reads 'inputs', which is not a lookup of this graph; did you mean 'input'"),
        (one(reads={"a": 1}), "cycle, a → a"),
        ({"lookups": {"input": {"precision": 2}}}, "no lookup can be named input"),
        (nx.Graph([(1, 2)]), "DiGraph"),
        (nx.DiGraph([("input", "a")]), "lookups.a.precision: this field is required"),
        ("nowhere.json", "cannot read nowhere.json"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_bad_graph_is_refused_with_its_reason(graph, message):
    with pytest.raises(InputError, match=message):
        lathe.optimize(graph=graph)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"graph": one(), "precision": 3}, InputError, "precision: it describes one lookup"),
        ({"graph": one(), "pattern": "pbs-ks"}, InputError, "ks-pbs, extended, wop"),
        ({"graph": one(), "pattern": "wop", "target": "tfhe-rs"}, InputError, "has no pattern wop"),
        ({"precision": 3, "max_keys": 2}, InputError, "it applies only with graph"),
        ({}, InputError, "give precision for one lookup, or graph"),
        ({"graph": one(precision=12), "target": "tfhe-rs"}, NoSolutionError, "the lookup 'a', of 12 bits: the noise"),
        ({"graph": one(precision=24)}, NoSolutionError, "split it into narrower lookups"),
        ({"graph": GRAPH, "target": "tfhe-rs", "max_key_size": "1MB"}, NoSolutionError, "the smallest keys for it"),
    ],
)
def test_what_cannot_be_done_says_why(settings, error, message):
    with pytest.raises(error, match=message):
        lathe.optimize(**settings)
