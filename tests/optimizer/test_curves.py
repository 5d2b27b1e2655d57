"""The Pareto front, and the comparisons with publications."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from support.exhaustive import least_cost

from benchmarks.runner.cases import Options
from benchmarks.runner.tables import markdown
from benchmarks.tools import concrete_tables, paper
from lathe.optimizer.curves import front
from lathe.optimizer.goal import Goal
from lathe.optimizer.query import Query, find

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("cost_model", ["time", "operations"])
def test_the_front_answers_every_limit_on_keys(cost_model):
    query, goal = Query(5, 9), Goal(cost_model=cost_model)
    sets = front(query, goal)
    assert all(a.cost < b.cost and a.evaluation_key_bytes > b.evaluation_key_bytes for a, b in pairwise(sets))
    assert sets[0].cost == find(query, goal).cost
    assert sets[-1].evaluation_key_bytes == find(query, replace(goal, cost_model="key-size")).evaluation_key_bytes
    for limit in np.linspace(sets[-1].evaluation_key_bytes, sets[0].evaluation_key_bytes, 7).astype(int):
        on_front = next(each for each in sets if each.evaluation_key_bytes <= limit)
        assert on_front.cost == pytest.approx(find(query, replace(goal, max_key_bytes=int(limit))).cost)


def test_the_front_misses_no_point_of_an_exhaustive_search():
    bounds = (("polynomial_size", 512, 2048), ("pbs_level", 1, 2), ("pbs_base_log", 14, 24), ("ks_base_log", 2, 6))
    query, goal = Query(2, 3, "ks-pbs"), Goal(bounds=(*bounds, ("ks_level", 1, 5), ("lwe_dimension", 700, 920)))
    demands, sets = query.demands(query.variants(goal)), front(query, goal)
    assert len(sets) > 2
    for larger, smaller in zip(sets, [*sets[1:], None], strict=True):
        expected = least_cost(demands, replace(goal, max_key_bytes=larger.evaluation_key_bytes - 1))
        assert expected == pytest.approx(smaller.cost if smaller else np.inf)


def documented(table: str) -> bool:
    return table in (ROOT / "docs" / "reference" / "paper.md").read_text(encoding="utf-8")


def test_no_set_of_the_paper_is_cheaper_than_the_optimum():
    rows = list(paper.sets(Options()))
    assert [row.cells["Set"] for row in rows if row.right] == list(range(1, 13))
    assert documented(markdown(rows))
    assert documented(markdown(paper.highest_precisions(Options())))


def test_no_row_of_concretes_tables_is_cheaper_under_its_formulas():
    if not ((reference := ROOT.parent / "shared" / "reference") / "concrete_model.py").is_file():
        pytest.skip("Concrete's tables are not in ../shared/reference")
    rows = list(concrete_tables.comparisons(reference))
    assert len(rows) == 507
    assert all(row.cost_ratio <= 1 and row.p_fail <= concrete_tables.P_FAIL for row in rows)
    assert all(row.cost_ratio == 1 for row in rows if row.same_shape)
