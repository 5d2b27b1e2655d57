"""Writes the sample files of a new format version: `python tests/formats/write.py`. Released ones never change."""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
from support.bgv_toys import toy_bgv_program
from support.packed import steps_of
from support.toys import toy_parameters, toy_program, toy_program_in_parts

import lathe
from lathe.compiler.autotune.finishing import finished
from lathe.compiler.graph.assumptions import assumed_part
from lathe.compiler.network import Strategy
from lathe.compiler.program.compiled import Search
from lathe.compiler.program.compression import Compression
from lathe.compiler.program.demands import extended
from lathe.compiler.storage import VERSION, changed
from lathe.compiler.tfhe.codegen import Partition, Plan, generate_code
from lathe.compiler.tfhe.codegen.groups import grouped
from lathe.compiler.tfhe.integers import Representation, lower_in
from lathe.compiler.tfhe.lowering import lower
from lathe.optimizer.goal import Goal

VALUES = {"x": [3, -2], "y": 2, "p": -1}
COUNTED = {"enable": [1, 1, 0, 1], "invert": 0}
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


@lathe.function(x=lathe.Int(-4, 3, shape=2), y=lathe.Int(0, 2), p=lathe.Int(-1, 1, secret=False))
def blocks(x, y, p):
    return {"product": x[0] * x[1] * y % 7, "scaled": p * x + p, "tables": (y * y ^ p) + (y + 1) % 3 * 4, "odd": y & 1}


@lathe.function(x=lathe.Int(-4, 3, shape=2), y=lathe.Int(0, 2), p=lathe.Int(-1, 1, secret=False))
def single(x, y, p):
    return x >> 1, y * y + p, y * y % 3


@lathe.function(x=lathe.Int(-4, 3, shape=2), y=lathe.Int(0, 2), p=lathe.Int(-1, 1, secret=False))
def again(x, y, p):
    return {"x": np.minimum(x + (p * p) % 2, 3), "y": lathe.assume(y + p, 0, 2)}


@lathe.function(x=lathe.Int(-4, 3, shape=2), y=lathe.Int(0, 2), p=lathe.Int(-1, 1, secret=False))
def table(x, y, p):
    return x[y & 1], x[1] + y + p


@lathe.function(x=lathe.Int(-4, 3, shape=2), y=lathe.Int(0, 2), p=lathe.Int(-1, 1, secret=False))
def packed(x, y, p):
    square = x * x * y
    return {"product": square * x * p + square * [0, -3] + y, "total": x.sum() + p}


@lathe.function(x=lathe.Int(-4, 3, shape=2), y=lathe.Int(0, 2), p=lathe.Int(-1, 1, secret=False))
def residues(x, y, p):
    return x[0] * x[1] * 3 + y + p


@lathe.function(x=lathe.Int(-4, 3, shape=2), y=lathe.Int(0, 2), p=lathe.Int(-1, 1, secret=False))
def bits(x, y, p):
    return x + lathe.assume(y, 1, 2), np.stack([x[0], x[0]]) + p


SAMPLES = {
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


def samples():
    yield "reusable", reusable()
    yield "netlist", counter()
    for kind in "crt", "native-crt":
        network = lower_in(residues.graph, Representation(kind))
        yield kind, toy(residues, generate_code(network, Plan()), **SMALL | {"size": 256})
    rotations = generate_code(lower(single.graph, Strategy(8, 8)), Plan())
    yield "extended", toy(single, extended(rotations, lambda plain: replace(plain, extension=2, companion=1)), **SMALL)
    yield "compressed-switched", compressing(toy(single, rotations, **SMALL), Compression(bits=14, switched=True))
    selecting = toy_program(single.graph, Strategy(8, 8), Plan(widest=0), **SMALL)
    yield "compressed-packed", compressing(selecting, Compression(bits=14, packed=True))
    adding = toy_bgv_program(steps_of(bits, 16, adder="packed-ripple"), "tuple", drops=1, last=2)
    yield "bgv-bits", changed(adding, name="bits", adder="packed-ripple", assumptions=assumed_part(bits.graph))
    for name, (function, plan, changes) in SAMPLES.items():
        strategy = Strategy(4, 4, 4, 4) if function is blocks else Strategy(8, 8)
        yield name, toy_program(function.graph, strategy, plan, size=64, lwe_dimension=4, **changes)
    yield "parts", in_parts()
    for form in ("ggsw", "packed-ggsw"):
        yield form, toy_program(table.graph, send={"y": form}, size=64, lwe_dimension=4)
    changes = {"size": 256, "lwe_dimension": 4, "ks_base_log": 15, "ks_level": 2, "reproducible": True}
    yield "public-key", toy_program(single.graph, Strategy(8, 8), Plan(public_key=True), **changes)
    for variant in "standard", "ss", "qe":
        graph = steps_of(packed, 16, variant=variant).model_copy(update={"public_key": variant == "qe"})
        program = toy_bgv_program(
            graph, copies=1 + (variant == "standard"), drops=1, last=3, digit_primes=1 + (variant != "ss")
        )
        yield f"bgv-{variant}", program.model_copy(update={"name": "packed"})


if __name__ == "__main__":
    for name, compiled in samples():
        folder, program = Path(__file__).parent / f"version-{VERSION}" / name, lathe.Program(compiled)
        if folder.exists():
            continue
        keys = program.keygen(allow_insecure=True)
        keys.save(folder)
        program.save(folder / "program")
        program.encrypt(keys.public or keys, **COUNTED if name == "netlist" else VALUES).save(folder / "inputs")
        results = program.evaluate(keys.evaluation, lathe.load(folder / "inputs"))
        compressed = keys.public or name.startswith("compressed")
        (program.compress(keys.evaluation, results) if compressed else results).save(folder / "results")
        print(name, program.decrypt(keys, results))
