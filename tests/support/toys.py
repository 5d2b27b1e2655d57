"""Parameters with no security at all, whose keys are made in an instant."""

from functools import cache

from lathe.compiler.autotune.finishing import finished
from lathe.compiler.network import Strategy
from lathe.compiler.program.demands import Demands
from lathe.compiler.tfhe.codegen import Plan, generate_code
from lathe.compiler.tfhe.lowering import lower
from lathe.compiler.tfhe.lowering.ggsw_inputs import sent_as
from lathe.optimizer import slots
from lathe.optimizer.goal import Goal
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import MAKING_GGSWS


def toy_parameters(graph, size=1024, circuit_bootstrap="refined", part=0, **changes):
    """With just the keys that one part of an FHE graph needs."""
    demand = Demands(graph).demand(circuit_bootstrap, part=part)
    gadgets = {
        "pbs": (13, 3) if demand.rotates else (0, 0),
        "ks": (8, 4) if demand.switches else (0, 0),
        "pack": (13, 3) if demand.conversion not in (None, "sent") else (0, 0),
        "cbs": (6, 4) if demand.conversion in MAKING_GGSWS else (0, 0),
    }
    fields = {
        "lwe_dimension": 12 if demand.switches else size,
        "glwe_dimension": 1,
        "polynomial_size": size,
        "lwe_log2_std": -45,
        "glwe_log2_std": -58,
        "circuit_bootstrap": demand.conversion if graph.parts[part].converts else None,
        **{f"{name}_base_log": base_log for name, (base_log, _) in gadgets.items()},
        **{f"{name}_level": level for name, (_, level) in gadgets.items()},
    }
    return Parameters(**fields | changes)


def toy_program(graph, strategy=Strategy(), plan=Plan(), send=None, **changes):  # noqa: B008  (both are frozen)
    built = generate_code(sent_as(lower(graph, strategy), send or {}), plan)
    return finished(graph.name, (graph.inputs, graph.returns), built, toy_parameters(built, **changes), Goal())


def toy_program_in_parts(graph, network, plan, partition, *changes):
    """`changes` has a dict for each part."""
    built = generate_code(network, plan, partition)
    sets = [toy_parameters(built, part=part, **changes[part]) for part in range(len(built.parts))]
    return finished(graph.name, (graph.inputs, graph.returns), built, sets, Goal())


@cache
def toy_slots(rotates=False):
    """A set whose ring has 1,024 slots, and reads up to 8 bits finely enough for a small layer to follow."""
    glwe, needs = slots.Glwe(1, 256, -58), (slots.Need(2**-6, 2**-18, 100, 20),)
    ring = slots.search([slots.Request(8, 8, needs, 4096, 2**-21)], glwe, Goal(), ring_size=1024).parameters
    pbs, ks = ((13, 3), (8, 4)) if rotates else ((0, 0), (0, 0))
    shape = {"lwe_dimension": 4 if rotates else 256, "glwe_dimension": 1, "polynomial_size": 256}
    gadgets = dict(zip(("pbs_base_log", "pbs_level", "ks_base_log", "ks_level"), pbs + ks, strict=True))
    return Parameters(**shape, **gadgets, lwe_log2_std=-45, glwe_log2_std=-58, slots=ring)


def bits(results):
    return [ciphertext.rows.tobytes() for ciphertext in results._bundle.encrypted.values()]
