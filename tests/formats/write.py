"""Writes the samples that no version's folder has yet: `python tests/formats/write.py`. Released ones never change."""

import json
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
from sklearn.linear_model import LogisticRegression
from support.bgv_toys import only_ring, toy_bgv_program, toy_plan
from support.commands import lathe_command
from support.forests import toy_forest
from support.mixed_toys import toy_stages
from support.packed import steps_of
from support.samples import CASES, VALUES
from support.toys import toy_parameters, toy_program, toy_program_in_parts

import lathe
from lathe.compiler.autotune.arrays import ByRegions, region_lowerings
from lathe.compiler.autotune.finishing import finished
from lathe.compiler.autotune.sizes import size_of
from lathe.compiler.graph.assumptions import assumed_part
from lathe.compiler.network import Strategy
from lathe.compiler.options import Options
from lathe.compiler.program.compiled import Search
from lathe.compiler.program.compression import Compression
from lathe.compiler.program.demands import extended
from lathe.compiler.storage import VERSION, changed
from lathe.compiler.tfhe.codegen import Partition, Plan, generate_code
from lathe.compiler.tfhe.codegen.groups import grouped
from lathe.compiler.tfhe.integers import Representation, lower_in
from lathe.compiler.tfhe.lowering import lower
from lathe.optimizer import slots
from lathe.optimizer.goal import Goal
from lathe.optimizer.parameters import Parameters

HERE = Path(__file__).parent
COUNTER = """.model counter
.inputs enable invert
.outputs count[0] count[1]
.latch next0 low 0
.latch next1 high 0
.names enable low next0
10 1
01 1
.names enable low high next1
110 1
0-1 1
-01 1
.names invert low count[0]
10 1
01 1
.names invert high count[1]
10 1
01 1
"""
SMALL = {"size": 64, "lwe_dimension": 4, "ks_base_log": 15, "ks_level": 2}

on_x_y_p = lathe.function(x=lathe.Int(-4, 3, shape=2), y=lathe.Int(0, 2), p=lathe.Int(-1, 1, secret=False))


@on_x_y_p
def blocks(x, y, p):
    return {"product": x[0] * x[1] * y % 7, "scaled": p * x + p, "tables": (y * y ^ p) + (y + 1) % 3 * 4, "odd": y & 1}


@on_x_y_p
def single(x, y, p):
    return x >> 1, y * y + p, y * y % 3


@on_x_y_p
def again(x, y, p):
    return {"x": np.minimum(x + (p * p) % 2, 3), "y": lathe.assume(y + p, 0, 2)}


@on_x_y_p
def table(x, y, p):
    return x[y & 1], x[1] + y + p


@on_x_y_p
def packed(x, y, p):
    square = x * x * y
    return {"product": square * x * p + square * [0, -3] + y, "total": x.sum() + p}


@on_x_y_p
def residues(x, y, p):
    return x[0] * x[1] * 3 + y + p


@on_x_y_p
def bits(x, y, p):
    return x + lathe.assume(y, 1, 2), np.stack([x[0], x[0]]) + p


@on_x_y_p
def rows(x, y, p):
    spread = (x[:, None] + np.arange(20) % 4 > y).ravel()
    scrambled = spread[np.arange(40) ** 2 % 37] + p
    sums = scrambled @ (np.arange(40)[:, None] % [7, 9] == 0)
    last, _ = lathe.scan(lambda state, each: ((2 * state + each) % 3, state), y, spread)
    clear, _ = lathe.scan(lambda state, each: ((state * p + each) % 5, state), p, np.arange(40))
    return {"sums": sums, "last": last + clear}


@lathe.function(x=lathe.Int(-4, 3, shape=2), y=lathe.Int(0, 2))
def forest(x, y):
    first = np.where(x[0] > 1, np.where(x[1] < -1, 5, -2), np.where(y == 1, 3, 0))
    return first + np.where(y > 0, np.where(x[1] >= 0, 1, 2), -1)


@on_x_y_p
def crossing(x, y, p):
    return {"total": ((x * x > 5) * y).sum() + p, "sign": x[0] * x[1] < 0}


@lathe.function(w=lathe.Int(0, 192, shape=2))
def deep(w):
    for _ in range(3):
        w = (w * w + 3) % 193
    return {"w": np.roll(w, 1)}


@lathe.function(y=lathe.Int(0, 2))
def cycle(y):
    return {"y": (y + 2) % 3}


@on_x_y_p
def shares(x, y, p):
    return lathe.assume(x[0] + y, 0, 5) + p


@lathe.function(key=lathe.Int(0, 2**20 - 1))
def sparse(key):
    return lathe.table({5: 1, 777_777: 2, 1_000_003: 3}, default=0)[key]


@lathe.function(r=lathe.Real(-1, 1))
def real(r):
    return np.where(r > 0.25, np.tanh(r), 0.0)


@lathe.function(z=lathe.Int([0, 1], [1, 3]), y=lathe.Int(0, 2))
def uneven(z, y):
    return {"scaled": z * y}


PLANS = {
    "refined": (blocks, Plan(sharing="many-lut", widest=4), {}),
    "classic": (blocks, Plan(), {"circuit_bootstrap": "classic", "pack_base_log": 25, "pack_level": 1}),
    "tree": (blocks, Plan(blocks="tree", sharing="multi-value"), {"pack_base_log": 25, "pack_level": 1}),
    "lmp": (single, Plan("lmp"), {"lwe_log2_std": -28}),
    "rgsw": (blocks, Plan(blocks="tree", sharing="multi-value", extract=True, packing="rgsw"), {}),
    "tensor": (single, Plan("fdfb-tensor"), {"lwe_log2_std": -28}),
    "pbs-ks": (single, Plan("pbs-ks"), {"modulus_switch": "plain"}),
    "block-binary": (single, Plan(), {"key_distribution": "block-binary", "block_length": 2, "seeded_keys": 1}),
    "unfolded": (single, Plan(), {"unfolding": 2}),
    "ternary": (
        single,
        Plan(),
        {"key_distribution": "ternary", "polynomial_size": 256, "ks_base_log": 15, "ks_level": 2},
    ),
}


def in_parts():
    """Two sets that take the lookups in turn, with key switches from one to the other."""
    network, plan = lower(blocks.graph, Strategy(4, 4, 4, 4)), Plan()
    partition = Partition([number % 2 for number in range(len(grouped(network, plan)))], {"y": 1}, frozenset())
    changes = [{"size": 64, "lwe_dimension": 4 + part, "ks_base_log": 15, "ks_level": 2} for part in range(2)]
    return toy_program_in_parts(blocks.graph, network, plan, partition, *changes)


def reusable():
    """With an assumption, and a public value that is computed."""
    parameters = toy_parameters(toy_program(single.graph).graph, **SMALL | {"size": 256})
    return lathe.compile(again, parameters=parameters, pattern="ks-pbs", reusable=True)._compiled


def toy(function, built, **changes):
    plain = function.graph
    return finished(plain.name, (plain.inputs, plain.returns), built, toy_parameters(built, **changes), Goal())


def compressing(program, compression):
    graph = program.demands.compressing(dict.fromkeys(program.graph.outputs, compression)).graph
    return changed(program, graph=graph)


def counter():
    """A netlist, compiled for another goal than the default, with a profile of its own and a record of its search."""
    noise = {"noise": "tuniform", "lwe_log2_std": -44.7925, "glwe_log2_std": -57.7925}
    parameters = toy_parameters(toy_program(single.graph).graph, **SMALL | noise | {"size": 128})
    with TemporaryDirectory() as folder:
        (design := Path(folder) / "counter.blif").write_text(COUNTER, "utf-8")
        goal = {"p_fail_per_bootstrap": "2^-64", "profile": Path(__file__).parent / "json-1" / "profile.json"}
        program = lathe.compile(design, cycles=4, lut_size=2, parameters=parameters, **goal)._compiled
    return changed(program, search=Search(lower_bound=0.001, cut_short=("parameter sets",)))


def in_residues(kind):
    network = lower_in(residues.graph, Representation(kind))
    return toy(residues, generate_code(network, Plan()), **SMALL | {"size": 256})


def rotations():
    return generate_code(lower(single.graph, Strategy(8, 8)), Plan())


def planned(function, plan, changes):
    strategy = Strategy(4, 4, 4, 4) if function is blocks else Strategy(8, 8)
    return toy_program(function.graph, strategy, plan, size=64, lwe_dimension=4, **changes)


def bgv_bits():
    adding = toy_bgv_program(steps_of(bits, 16, adder="packed-ripple"), "tuple", drops=1, last=2)
    return changed(adding, name="bits", adder="packed-ripple", assumptions=assumed_part(bits.graph))


def bgv(variant, public_key=False):
    graph = steps_of(packed, 16, variant=variant).model_copy(update={"public_key": public_key})
    shape = {"copies": 1 + (variant == "standard"), "drops": 1, "last": 3, "digit_primes": 1 + (variant != "ss")}
    return toy_bgv_program(graph, **shape).model_copy(update={"name": "packed"})


def by_rotations(source, size=128, **options):
    parameters = toy_parameters(rotations(), **SMALL | {"size": size, "lwe_dimension": 2})
    return lathe.compile(source, parameters=parameters, pattern="ks-pbs", **options)._compiled


def in_regions():
    ways = region_lowerings(rows.graph, size_of(rows.graph), None, Options())
    network = next(each for each in ways if isinstance(each, ByRegions)).network(rows.graph)
    return toy(rows, generate_code(network, Plan()), **SMALL | {"size": 256, "lwe_dimension": 2})


def fitted_model():
    """Returns a model that tells whether the first feature is the greater, and its training data."""
    features = np.random.default_rng(0).uniform(-4, 4, (200, 2))
    return LogisticRegression().fit(features, np.where(features[:, 0] > features[:, 1], "first", "second")), features


def model():
    fitted, features = fitted_model()
    return changed(
        by_rotations(fitted, 256, calibration=features, bits=3, keep=["label"]), name="model", returns="dict"
    )


def stored():
    """A reusable program with a stored form, which the compiler adds only to parameters that it has searched for."""
    parameters = toy_parameters(rotations(), **SMALL | {"size": 128, "lwe_dimension": 2, "pbs_level": 2})
    graph = lathe.compile(cycle, parameters=parameters, pattern="ks-pbs", reusable=True)._compiled.graph
    graph = changed(graph, reuse=changed(graph.reuse, stored=graph.reuse.stored_form(parameters)))
    return finished("cycle", (cycle.graph.inputs, cycle.graph.returns), graph, parameters, Goal())


def on_slots():
    glwe, needs = slots.Glwe(1, 64, -58), (slots.Need(2**-3, 2**-8, 1, 1),)
    request, goal = slots.Request(3, 0, needs, 4, 2**-12), Goal(cost_model="key-size")
    ring = slots.search([request], glwe, goal, ring_size=256).parameters
    unused = dict.fromkeys(("pbs_base_log", "pbs_level", "ks_base_log", "ks_level"), 0)
    shape = {"lwe_dimension": 64, "glwe_dimension": 1, "polynomial_size": 64}
    parameters = Parameters(**shape, **unused, lwe_log2_std=-45, glwe_log2_std=-58, slots=ring)
    return lathe.compile(single, parameters=parameters, pattern="slots")._compiled


def mixed():
    with toy_stages(ring_size=64, **SMALL | {"lwe_dimension": 2}):
        return lathe.compile(crossing, scheme="mixed", public_key=True)._compiled


def refreshed():
    with only_ring(toy_plan(32, 16, 16, (3,), (3,), 2)):
        return lathe.compile(deep, scheme="bgv", reusable=True)._compiled


SAMPLES = {
    "reusable": reusable,
    "netlist": counter,
    **{kind: partial(in_residues, kind) for kind in ("crt", "native-crt")},
    "extended": lambda: toy(single, extended(rotations(), partial(replace, extension=2, companion=1)), **SMALL),
    "compressed-switched": lambda: compressing(toy(single, rotations(), **SMALL), Compression(bits=14, switched=True)),
    "compressed-packed": lambda: compressing(
        toy_program(single.graph, Strategy(8, 8), Plan(widest=0), **SMALL), Compression(bits=14, packed=True)
    ),
    **{name: partial(planned, *choices) for name, choices in PLANS.items()},
    "parts": in_parts,
    **{
        form: partial(toy_program, table.graph, send={"y": form}, size=64, lwe_dimension=4)
        for form in ("ggsw", "packed-ggsw")
    },
    "public-key": lambda: toy_program(
        single.graph, Strategy(8, 8), Plan(public_key=True), **SMALL | {"size": 256}, reproducible=True
    ),
    "bgv-bits": bgv_bits,
    **{f"bgv-{variant}": partial(bgv, variant, variant == "qe") for variant in ("standard", "ss", "qe")},
    # Those from here on came with version 2.
    "bgv-operations": partial(bgv, "standard", public_key=True),
    "bgv-refresh": refreshed,
    "compressed-ring-switch": lambda: compressing(
        toy(single, rotations(), size=128, lwe_dimension=16, ks_degree=16, ks_base_log=4, ks_level=6, pbs_level=2),
        Compression(bits=14, switched=True),
    ),
    "regions": in_regions,
    "batch": partial(by_rotations, uneven, batch=2),
    "assumption": partial(by_rotations, shares, public_key=True),
    "diagrams": partial(toy_forest, forest, "packed-ggsw", size=64),
    "sparse-table": partial(by_rotations, sparse, 256),
    "reals": partial(by_rotations, real, 256, tolerance=0.1),
    "model": model,
    "stored": stored,
    "mixed": mixed,
    "slots": on_slots,
}


def write_moved(program, keys, folder):
    """Stores a result under older keys, the keys that move it to the sample's own, and what they make of it."""
    old = program.keygen(allow_insecure=True)
    inputs = program.encrypt(old, **{name: VALUES[name] for name in program.inputs})
    (results := program.evaluate(old.evaluation, inputs, compress=True)).save(folder / "old-results")
    (rekeying := program.rekey(old, keys, allow_insecure=True)).save(folder / "rekeying.key")
    program.move(rekeying, results).save(folder / "moved")


def write_runs(folder):
    """Stores the files of a folder of runs, as the command writes them. The last run is short of a case."""
    with TemporaryDirectory() as scratch:
        (cases := Path(scratch) / "cases.json").write_text(json.dumps(CASES), "utf-8")
        options = "--inputs", cases, "--key-path", folder, "-o", Path(scratch) / "runs", "--allow-insecure"
        outcome = lathe_command("encrypt", folder / "client", *options)
        assert outcome.status == 0, outcome.err
        for path in Path(scratch, "runs").iterdir():
            (folder / path.name).write_bytes(path.read_bytes())


def write(name):
    folder, program = HERE / f"version-{VERSION}" / name, lathe.Program(SAMPLES[name]())
    keys = program.keygen(allow_insecure=True)
    keys.save(folder)
    program.save(folder / "program")
    if not program._compiled.assumptions:
        program.client.save(folder / "client")
    program.encrypt(keys.public or keys, **{each: VALUES[each] for each in program.inputs}).save(folder / "inputs")
    results = program.evaluate(keys.evaluation, lathe.load(folder / "inputs"))
    compressed = keys.public or name.startswith(("compressed", "stored"))
    (program.compress(keys.evaluation, results) if compressed else results).save(folder / "results")
    if name == "stored":
        write_moved(program, keys, folder)
    if program.batch > 1:
        write_runs(folder)
    print(name, program.decrypt(keys, results))


if __name__ == "__main__":
    for name in SAMPLES:
        if not any(HERE.glob(f"version-*/{name}")):
            write(name)
