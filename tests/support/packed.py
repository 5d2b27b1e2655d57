"""Programs lowered to BGV steps on rings of any size, and held to their sources."""

from math import prod

import numpy as np

from lathe.compiler.analysis.ranges import ranges_of
from lathe.compiler.bgv.effort import Effort
from lathe.compiler.bgv.forms import proposed_forms
from lathe.compiler.bgv.lowering import lower
from lathe.compiler.bgv.placement import Timing, placed
from lathe.compiler.graph import check_inputs
from lathe.compiler.program.simulator import simulate, simulated_slots


def steps_of(function, ring_size=64, order="padded", adder=None, variant="standard", policy=None, **timing):
    """With an adder and no policy, every value is in bits."""
    graph, ranges = function.graph, ranges_of(function.graph)
    [forms] = proposed_forms(graph, ranges, (policy or ("all-bits" if adder else "polynomials"),))
    lowered = lower(graph, ranges, forms, ring_size, order, adder or "kogge-stone", Effort())
    return placed(lowered, ring_size, variant, False, Timing(**timing)).graph((2**31 - 1, 2**59 - 55))


def count(graph, kind):
    return sum(step.kind == kind for step in graph.steps)


def levels(graph):
    return 1 + max(state.level for state in graph.states)


def simulated(graph, inputs, values):
    """The outputs as lists, once no slot is found to hold anything else."""
    values = check_inputs(inputs, values)
    modulus = prod(graph.plaintext_primes) if graph.plaintext_primes else 2 * graph.computation.span + 101
    for name, slots in simulated_slots(graph, values, modulus).items():
        for block, found in zip(graph.outputs[name].port.blocks, slots, strict=True):
            assert (found == np.resize(np.where(block > 0, found[: len(block)], 0), len(found))).all()
    return {name: array.tolist() for name, array in simulate(graph, values).items()}


def random_values(inputs, seed=0):
    """A third of them at an end of their range."""
    random = np.random.default_rng(seed)

    def drawn(declared):
        low, span = declared.low, declared.span
        inside = [low + int.from_bytes(random.bytes(span.bit_length() // 8 + 4)) % span for _ in range(declared.size)]
        ends = np.array([low, declared.high], object)[random.integers(2, size=declared.size)]
        return np.where(random.random(declared.size) < 1 / 3, ends, np.array(inside, object)).reshape(declared.shape)

    return {name: drawn(declared) for name, declared in inputs.items()}


def runs_right(function, program, **keygen):
    values, keys = random_values(program.inputs), program.keygen(**keygen)
    found = program.decrypt(keys, program.evaluate(keys.evaluation, program.encrypt(keys, **values)))
    return np.array_equal(found, function(**values)) and np.array_equal(program.simulate(**values), found)
