"""The benchmark programs lower correctly, and to no more lookups than they should."""

import numpy as np
import pytest
from support.networks import assert_matches, check_structure, run_network, spans
from support.workloads import workloads

from lathe.compiler.network import Strategy
from lathe.compiler.tfhe.lowering import lower
from lathe.errors import InputError

STRATEGIES = [Strategy(), Strategy(64, 1024, 16), Strategy(4, 4, 2, 4)]

# How many lookups each takes when the cheapest holds 16 values and the widest 1024, and the widest among them.
LOOKUPS = {
    "life": (36, 18),
    "hamming64": (64, 3),
    "tree": (21, 64),
    "levenshtein": (29, 63),
    "mlp": (8, 239),
    "blur": (16, 241),
    "max8x8": (7, 511),
    "kv16": (64, 511),
    "lut6": (1, 64),
    "lt8": (1, 511),
}


@pytest.mark.parametrize("name", LOOKUPS)
def test_lookup_counts(name):
    found = spans(lower(workloads()[name].graph, Strategy(capacity=16, widest=1024)))
    assert (len(found), *found[-1]) == LOOKUPS[name]


@pytest.mark.parametrize("name", [*LOOKUPS, "lut12", "lut16", "mul8", "lt16", "addwrap16"])
def test_networks_are_exact(name):
    graph, random = workloads()[name].graph, np.random.default_rng(1)
    for strategy in STRATEGIES:
        network = lower(graph, strategy)
        check_structure(network, strategy)
        for _ in range(4):
            assert_matches(
                graph, network, {k: random.integers(d.low, d.high + 1, d.shape) for k, d in graph.inputs.items()}
            )


@pytest.mark.parametrize("strategy", STRATEGIES, ids=str)
def test_pitfalls(strategy):
    pitfalls = workloads("pitfalls.py")
    for name, values, answer in pitfalls["CASES"]:
        assert pitfalls[name](**values) == answer, name
        assert run_network(lower(pitfalls[name].graph, strategy), values)["out"] == answer, name


@pytest.mark.parametrize("name", ["mul32", "lt32", "mulwrap32", "packed_add32"])
def test_programs_that_are_too_wide_are_refused_at_their_line(name):
    with pytest.raises(InputError, match=r"(?s)\Aprograms.py:\d+: .*too wide.* bits\)"):
        lower(workloads()[name].graph, Strategy())
