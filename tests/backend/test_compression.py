"""Results in their smallest form."""

import numpy as np
import pytest
from support.bare import result_phases
from support.sampling import assert_mean
from support.toys import toy_program

import lathe
from lathe.backend import client, evaluation
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.compression import Compression
from lathe.compiler.program.demands import compression_noise
from lathe.compiler.report import report
from lathe.compiler.tfhe.codegen import Plan


@lathe.function(x=lathe.Int(0, 7, shape=40))
def source(x):
    return {"table": x * x % 5, "sum": x.sum(), "constant": 3}


def compressing(program, **compressions):
    graph = program.demands.compressing(dict.fromkeys(program.graph.outputs) | compressions).graph
    return CompiledProgram(**{name: getattr(program, name) for name in CompiledProgram.model_fields} | {"graph": graph})


@pytest.mark.parametrize("plan", [Plan(), Plan("pbs-ks")], ids=lambda plan: plan.rotation)
def test_compressed_results_are_as_small_as_reported_and_decrypt(plan, tmp_path):
    program, x = lathe.Program(toy_program(source.graph, plan=plan, size=256)), np.arange(40) % 8
    keys, found = program.keygen(allow_insecure=True), program.report
    whole = program.evaluate(keys.evaluation, program.encrypt(keys, x=x))
    program.compress(keys.evaluation, program.compress(keys.evaluation, whole)).save(tmp_path / "results")
    results = lathe.load(tmp_path / "results")
    assert (
        sum(each.compressed.words.nbytes for each in results._bundle.encrypted.values())
        == found.compressed_result_bytes
    )
    assert found.compressed_result_bytes < found.result_bytes / 4
    values = program.decrypt(keys, results)
    assert (values["table"].tolist(), values["sum"], values["constant"]) == ((x * x % 5).tolist(), x.sum(), 3)
    assert program.decrypt(keys, program.compress(keys.evaluation, whole["sum"])) == x.sum()


@pytest.mark.parametrize(
    ("chosen", "changes", "least"),
    [
        (Compression(bits=14), {}, 0.75),
        (Compression(bits=14, switched=True), {"lwe_dimension": 40, "ks_base_log": 4, "ks_level": 4}, 0.75),
        (Compression(bits=14, packed=True), {"plan": Plan(widest=0), "lwe_dimension": 4}, 0.25),
        (Compression(bits=50, packed=True), {"plan": Plan(widest=0), "lwe_dimension": 4, "pack_base_log": 8}, 0.25),
    ],
    ids=["rounded", "switched", "packed", "traced"],
)
def test_the_added_noise_is_as_predicted(chosen, changes, least):
    """A packed rounding is priced for a key of all ones, at twice its mean."""
    program = compressing(toy_program(source.graph, size=64, **changes), table=chosen)

    def added():
        keys, x = evaluation.keys_for(program, 1), np.arange(40) % 8
        whole = evaluation.evaluate(program, keys.evaluation, client.encrypt(program, keys.secret, {"x": x}), 1)[
            "table"
        ]
        both = whole, evaluation.compressed(program, keys.evaluation, whole, 1)
        phases = [result_phases(program, keys, each, "table") for each in both]
        return np.mean(((phases[1] - phases[0]).view(np.int64) / 2.0**64) ** 2)

    sources = program.joint_demand.variances(program.parameter_sets, program.goal)
    predicted = compression_noise(program.graph, "table", chosen) @ sources
    assert_mean(lambda: added() / predicted, least, 1.25, first=20)


@pytest.mark.parametrize("count", [5, 64, 131])
def test_a_trace_key_packs_results_into_the_ring(count, tmp_path):
    table = lathe.function(x=lathe.Int(0, 3, shape=count))(lambda x: x * x % 5)
    toy = toy_program(table.graph, plan=Plan(widest=0), size=64, lwe_dimension=4, glwe_dimension=2)
    program = lathe.Program(compressing(toy, out=Compression(bits=13, packed=True)))
    keys, x = program.keygen(allow_insecure=True), np.random.default_rng(0).integers(4, size=count)
    program.compress(keys.evaluation, program.evaluate(keys.evaluation, program.encrypt(keys, x=x))).save(
        tmp_path / "r"
    )
    found = lathe.load(tmp_path / "r")._bundle.encrypted["out"].compressed
    assert found.packed and found.words.nbytes == program.report.compressed_result_bytes
    assert program.decrypt(keys, lathe.load(tmp_path / "r")).tolist() == table(x).tolist()


@pytest.mark.parametrize("goal", [{}, {"p_fail_per_bootstrap": "2^-30"}], ids=["run", "bootstrap"])
@pytest.mark.parametrize(
    ("function", "pattern"),
    [(lambda x: x * x % 5, "ks-pbs"), (lambda x: x * x % 5, "tree-trace"), (lambda x: x.sum(), None)],
)
def test_the_bits_are_the_fewest_that_keep_the_goal(function, pattern, goal):
    program = lathe.compile(lathe.function(x=lathe.Int(0, 15, shape=10))(function), pattern=pattern, **goal)._compiled
    chosen = program.graph.outputs["out"].compression
    assert (chosen.switched, chosen.packed) == (pattern == "ks-pbs", pattern == "tree-trace")

    def failure(bits):
        found = report(compressing(program, out=chosen.model_copy(update={"bits": bits})))
        return found.log2_p_fail_per_bootstrap if goal else found.log2_p_fail

    assert failure(chosen.bits) <= program.requirements.log2_p_fail < failure(chosen.bits - 1)


def test_a_result_that_may_be_fed_back_stays_whole():
    step = lathe.function(n=lathe.Int(0, 7))(lambda n: (3 * n + 1) % 8)
    program = lathe.compile(step, reusable=True, security=80, p_fail="2^-40")
    keys = program.keygen()
    state = program.encrypt(keys, n=2)
    for _ in range(2):
        state = program.compress(keys.evaluation, program.evaluate(keys.evaluation, state))
    assert program.decrypt(keys, state) == step(step(2))


def test_a_program_cannot_claim_a_compression_that_it_has_no_key_for():
    program = toy_program(source.graph, plan=Plan("ks-free"), size=64)
    graph = program.demands.compressing(dict.fromkeys(program.graph.outputs, Compression(bits=20, switched=True))).graph
    with pytest.raises(ValueError, match="output table cannot be compressed"):
        type(graph)(**{name: getattr(graph, name) for name in type(graph).model_fields})
    with pytest.raises(ValueError, match="without a trace key"):
        compressing(program, sum=Compression(bits=20, packed=True))
