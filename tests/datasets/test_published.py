"""The published parameter sets, and the table of their security in the docs."""

import re
from pathlib import Path

import pytest

from lathe.datasets.published import published_sets
from lathe.optimizer.security import Lwe, security_bits, tuniform_bound_log2

SETS = published_sets()
DOCS = (Path(__file__).parents[2] / "docs" / "reference" / "security.md").read_text(encoding="utf-8")
ROWS = {
    name: [float(cell.strip(" ≥")) for cell in cells.split("|")]
    for name, cells in re.findall(r"^\| `([\w-]+)` \|((?:[\d. ≥]+\|){3}[\d. ]+)\|$", DOCS, re.MULTILINE)
}


def keys(name):
    p = SETS[name].parameter_set["parameters"]
    dimensions = {"lwe": p["lwe_dimension"], "glwe": p["glwe_dimension"] * p["polynomial_size"]}
    return [
        Lwe(n, p[f"{key}_log2_std"], p.get(f"{key}_log2_modulus", 64), noise=p.get("noise", "gaussian"))
        for key, n in dimensions.items()
    ]


def test_the_default_set_of_tfhe_rs():
    published = SETS["tfhe-rs-2-2"]
    assert published.claimed_log2_p_fail == -129.581
    assert [tuniform_bound_log2(key.log2_std) for key in keys("tfhe-rs-2-2")] == [45, 17]
    assert published.parameter_set == {
        "pattern": "ks-pbs",
        "precision": 4,
        "norm": 5,
        "target": "tfhe-rs",
        "parameters": {
            "lwe_dimension": 918,
            "glwe_dimension": 1,
            "polynomial_size": 2048,
            "pbs_base_log": 23,
            "pbs_level": 1,
            "ks_base_log": 4,
            "ks_level": 4,
            "lwe_log2_std": -19.7925,
            "glwe_log2_std": -47.7925,
            "modulus_switch": "centered",
            "noise": "tuniform",
        },
    }


@pytest.mark.parametrize("name", SETS)
def test_a_set_is_consistent(name):
    parameter_set = SETS[name].parameter_set
    p = parameter_set["parameters"]
    lwe, glwe = keys(name)
    assert p["polynomial_size"].bit_count() == 1
    assert p["pbs_base_log"] * p["pbs_level"] <= glwe.log2_modulus
    assert p["ks_base_log"] * p["ks_level"] <= lwe.log2_modulus
    assert ("radices" in parameter_set) == ("cbs_level" in p) == (parameter_set["pattern"] == "wop")
    assert max(parameter_set.get("radices", [2])) <= 2 ** parameter_set["precision"]


def test_callers_cannot_change_the_sets():
    published_sets()["bergerat-5"].parameter_set["parameters"]["lwe_dimension"] = 1
    assert published_sets()["bergerat-5"].parameter_set["parameters"]["lwe_dimension"] == 784


def test_the_docs_list_every_set():
    assert list(ROWS) == list(SETS)


@pytest.mark.parametrize("name", SETS)
def test_the_docs_give_the_claim_and_the_rating(name):
    claimed, lwe, glwe, rating = ROWS[name]
    assert claimed == SETS[name].claimed_security
    assert rating == round(min(map(security_bits, keys(name))), 1)
    assert min(lwe, glwe) - 2.5 <= rating <= min(lwe, glwe)
