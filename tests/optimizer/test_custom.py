"""Noise models, cost models and patterns from outside the package."""

import runpy
from pathlib import Path

import pytest
from support import exhaustive

import lathe
from lathe.custom import CostModel, NoiseModel, Target, TfheRsNoise
from lathe.errors import InputError
from lathe.goals import goal_from
from lathe.optimizer.goal import Goal
from lathe.optimizer.query import demand_of

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
EXACT, COSTS, PATTERN = (runpy.run_path(EXAMPLES / f"own_{name}.py") for name in ("noise", "costs", "pattern"))
Streaming = COSTS["Streaming"]
SPACE = {"lwe_dimension": (760, 900), "polynomial_size": (512, 4096), "pbs_level": (1, 2), "ks_level": (2, 5)}
GRAPH = {"lookups": {"a": {"precision": 2, "count": 500}, "b": {"precision": 5, "reads": {"a": 4}}}}


@pytest.mark.parametrize("name", ["noise", "costs", "pattern"])
def test_the_examples_run_and_show_a_difference(name, capsys):
    runpy.run_path(EXAMPLES / f"own_{name}.py", run_name="__main__")
    first, second = (line.split(": ")[1].rpartition(",")[0] for line in capsys.readouterr().out.splitlines())
    assert first != second


@pytest.mark.parametrize(
    "settings", [{"target": EXACT["LIBRARY"]}, {"target": "tfhe-rs", "cost_model": Streaming(4e11, 4e9)}]
)
def test_the_search_stays_exact(settings):
    settings |= {"bounds": SPACE | {"ks_base_log": (3, 6)}, "p_fail": "2^-40"}
    found = lathe.optimize(3, 20, pattern="ks-pbs", **settings)
    least = exhaustive.least_cost([demand_of(found)], goal_from(**settings), found.cost * 1.01)
    assert found.cost == pytest.approx(least)


def test_the_cost_is_the_users_formula_and_follows_a_change_to_the_model():
    model = Streaming(1.0, 1.0)
    for model.switch_bytes_per_second in (1.0, 0.01):
        found = lathe.optimize(3, cost_model=model, pattern="ks-pbs")
        p = found.parameters
        rotation = p.lwe_dimension * (p.glwe_dimension + 1) ** 2 * p.pbs_level * p.polynomial_size
        switch = p.dimension * (p.lwe_dimension + 1) * p.ks_level / model.switch_bytes_per_second
        assert (found.cost_model, found.cost) == ("custom", pytest.approx(8 * (rotation + switch)))
        assert found == lathe.optimize(3, cost_model=Streaming(1.0, model.switch_bytes_per_second), pattern="ks-pbs")


def test_a_pattern_without_prices_does_not_compete():
    assert lathe.optimize(9, cost_model=Streaming(1, 1)).pattern == "extended"
    with pytest.raises(InputError, match="with this cost model, has no pattern wop"):
        lathe.optimize(9, cost_model=Streaming(1, 1), pattern="wop")


def test_a_negacyclic_table_costs_what_one_of_a_bit_less_does():
    library = PATTERN["LIBRARY"]
    found = lathe.optimize(5, 5, target=library)
    assert (found.pattern, found.target) == ("negacyclic", "signs")
    assert found.parameters == lathe.optimize(4, 5, target=library, pattern="ks-pbs").parameters
    assert lathe.check(found, target=library).ok
    assert not lathe.check(found, target=library, pattern="ks-pbs").ok
    assert {point.pattern for point in lathe.curve("3..4", 5, target=library) if point.winner} == {"negacyclic"}

    narrower = {
        "lookups": {name: node | {"precision": node["precision"] - 1} for name, node in GRAPH["lookups"].items()}
    }
    own, classic = (
        lathe.optimize(graph=GRAPH, target=library),
        lathe.optimize(graph=narrower, target=library, pattern="ks-pbs"),
    )
    assert len(own.sets) == 2
    assert [each.parameters for each in own.sets] == [each.parameters for each in classic.sets]


def test_a_graph_takes_a_users_noise_and_costs():
    found = lathe.optimize(graph=GRAPH, target=EXACT["LIBRARY"], cost_model=Streaming(1, 1))
    assert found.search.complete and found.log2_p_fail <= -128
    assert "bootstrap_fft" not in found.noise_shares


class Quadratic(NoiseModel):
    def fft(self, x, gadget, polynomials, filled=1.0):
        return 1e-30 * x.n


def costs(bootstrap, key_switch=lambda x: x.n):
    return type("Own", (CostModel,), {"bootstrap": staticmethod(bootstrap), "key_switch": staticmethod(key_switch)})()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": Target("lathe", TfheRsNoise())}, "a name of its own"),
        ({"target": Target("own", TfheRsNoise)}, "an instance of a NoiseModel"),
        ({"target": Target("own", Quadratic())}, "bootstrap_fft must be affine in n"),
        ({"target": Target("own", TfheRsNoise(), patterns=["ks_pbs"])}, "unknown pattern"),
        ({"target": Target("own", TfheRsNoise(), patterns=[PATTERN["Negacyclic"]])}, "an instance of a Pattern"),
        ({"cost_model": costs(lambda x: x.n**2)}, "rotation must be affine in n"),
        ({"cost_model": costs(lambda x: x.n / x.pbs.level)}, "must not fall as k or a level grows"),
        ({"cost_model": costs(lambda x: x.n * x.pbs.base_log)}, "depend on a base"),
        ({"cost_model": costs(lambda x: x.n, lambda x: x.n * x.N)}, "for one coefficient"),
        ({"cost_model": costs(lambda x: -x.n)}, "not negative"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_that_the_search_cannot_rely_on_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        lathe.optimize(3, **settings)


def test_a_program_takes_no_cost_model_of_a_users():
    with pytest.raises(InputError, match="Lathe's own kernels"):
        lathe.compile(EXAMPLES / "score.py", cost_model=Streaming(1, 1))


def test_a_custom_goal_without_costs_is_refused():
    with pytest.raises(InputError, match="needs costs of its own"):
        Goal(cost_model="custom")
