"""Inputs are expanded and results compressed a tile at a time, so that memory follows the tile."""

import tracemalloc

import numpy as np
import psutil
import pytest
from support.bare import bare_results
from support.toys import toy_parameters, toy_program

import lathe
from lathe.backend import client, evaluation
from lathe.backend.evaluation import ciphertexts_of, run_bytes, working_bytes
from lathe.backend.machine import host
from lathe.compiler.explanation import explain, outline
from lathe.compiler.program.compression import Compression
from lathe.compiler.storage import changed
from lathe.compiler.tfhe.codegen import Plan

pytestmark = pytest.mark.filterwarnings("ignore:.*not as secure")

TABLE = np.random.default_rng(0).permutation(4)


def lookups(count):
    return lathe.function(x=lathe.Int(0, 3, shape=count))(lambda x: lathe.table(TABLE)[x])


def toy(function, **options):
    """With parameters that have no security, and bootstrap in microseconds."""
    parameters = toy_parameters(toy_program(lookups(1).graph).graph, size=512)
    return lathe.compile(function, parameters=parameters, pattern="ks-pbs", **options)


def growth_of(work):
    """Returns its result, and the most memory that this process gained while it ran."""
    samples = [psutil.Process().memory_info().rss]
    result = work(lambda *_: samples.append(psutil.Process().memory_info().rss))
    return result, max(samples) - samples[0]


@pytest.mark.parametrize("public_key", [False, True])
def test_no_array_is_ever_whole(public_key):
    x = np.random.default_rng(1).integers(0, 4, 8000)
    program = toy(lookups(len(x)), public_key=public_key)
    whole = program.report.result_bytes
    keys = program.keygen(allow_insecure=True)
    inputs = program.encrypt(keys.public if public_key else keys, x=x)
    [result], growth = growth_of(evaluation.prepared(program._compiled, keys.evaluation, [inputs], 1, compress=True))
    tracemalloc.start()
    assert np.array_equal(program.decrypt(keys, result), TABLE[x])
    held = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(growth, held) < whole / 4
    assert run_bytes(program._compiled, compress=True) < whole / 4 < whole < run_bytes(program._compiled)


def test_the_guard_counts_tiles_that_wait_for_a_later_reader():
    def waiting(finish):
        function = lathe.function(x=lathe.Int(0, 3, shape=20_000))(lambda x: finish(lathe.table(TABLE)[x]))
        program = toy(function)._compiled
        return run_bytes(program, compress=True) - program.result_bytes(True) - working_bytes(program)

    whole = 20_000 * 8 * 513
    assert waiting(lambda y: (y[1:] + y[:-1]) % 3) < whole / 10
    assert waiting(lambda y: (y + y[::-1]) % 3) > 0.9 * whole


@pytest.mark.parametrize("form", [Compression(bits=20), Compression(bits=20, packed=True)])
def test_a_result_compresses_to_the_same_words_as_it_is_made_and_afterwards(form):
    wide = lathe.function(x=lathe.Int(0, 3, shape=2), y=lathe.Int(0, 3, shape=600))(lambda x, y: (x[0] * x[1] % 3, y))
    program = toy_program(wide.graph, plan=Plan(widest=0), size=256)
    outputs = program.graph.outputs | {"out1": changed(program.graph.outputs["out1"], compression=form)}
    limits = {name: changed(each, compressed=1) for name, each in program.noise_limits.items()}
    program = changed(program, graph=changed(program.graph, outputs=outputs), noise_limits=limits)
    keys, y = evaluation.keys_for(program, 1), np.arange(600) % 4
    inputs = client.encrypt(program, keys.secret, {"x": [1, 2], "y": y})
    whole = evaluation.evaluate(program, keys.evaluation, inputs)
    small = evaluation.compressed(program, keys.evaluation, whole)
    [at_once] = evaluation.prepared(program, keys.evaluation, [inputs], 1, compress=True)(None)
    assert np.array_equal(*(each._bundle.encrypted["out1"].compressed.words for each in (small, at_once)))
    assert np.array_equal(client.decrypt(program, keys.secret, small)["out1"], y)


def test_the_dither_of_a_row_does_not_depend_on_its_tile():
    """The digit is made to fill its modulus, and has met a weight of 3."""
    program = toy(lathe.function(x=lathe.Int(0, 1, shape=(5000, 2)))(lambda x: x @ np.array([1, 3])))
    port = (output := program._compiled.graph.outputs["out"]).port
    port = changed(port, encodings=tuple(changed(each, modulus=5) for each in port.encodings))
    graph = changed(program._compiled.graph, outputs={"out": changed(output, port=port)})
    program = lathe.Program(changed(program._compiled, graph=graph))
    keys = program.keygen(allow_insecure=True)
    inputs = program.encrypt(keys, x=np.zeros((5000, 2), int))
    by_tiles, bare = program.evaluate(keys.evaluation, inputs), bare_results(program, keys, inputs)
    [rows, bare_rows] = (each._bundle.encrypted["out"].rows for each in (by_tiles, bare))
    run = evaluation.admitted(program._compiled, keys.evaluation.id, inputs)
    at_once = ciphertexts_of(run.results(host(1), {"out": bare_rows.ravel()}))
    assert np.array_equal(at_once._bundle.encrypted["out"].rows, rows)
    assert len(np.unique((rows - bare_rows)[:, :4], axis=0)) == len(rows)


def test_reports_and_outlines_count_every_lane_and_step():
    scanned = lathe.function(x=lathe.Int(0, 1, shape=10**6))(
        lambda x: lathe.scan(lambda state, bit: (lathe.table([1, 2, 0, 2])[state + bit], None), 0, x)[0]
    )
    for function, count in ((lookups(10**7), 10**7), (scanned, 10**6)):
        program = lathe.compile(function, pattern="ks-pbs")
        found, stages = explain(program._compiled, {}), outline(program._compiled).stages
        assert program.report.blind_rotations == found.blind_rotations == count
        assert sum(stage.blind_rotations for stage in stages) == stages[0].ciphertexts == count
        assert found.predicted_seconds == pytest.approx(program.report.predicted_seconds)
        assert lathe.check(program).ok
