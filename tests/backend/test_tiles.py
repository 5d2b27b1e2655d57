"""Inputs are expanded and results compressed a tile at a time, so that memory follows the tile."""

import tracemalloc

import numpy as np
import pytest
from support.toys import toy_parameters, toy_program

import lathe
from lathe.backend import client, compression, dithering, evaluation
from lathe.backend.footprint import run_bytes, working_bytes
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


def peak_of(monkeypatch, program, x, public_key=False):
    """The most bytes of ciphertexts that a kernel gives at once, and the most that NumPy holds."""
    keys, widest = program.keygen(allow_insecure=True), [0]
    for name in ("expand_rows", "extract_packed", "decompress", "bootstrap"):
        kernel = getattr(compression._native, name)
        watched = lambda *given, kernel=kernel: widest.append((words := kernel(*given)).nbytes) or words  # noqa: E731
        monkeypatch.setattr(compression._native, name, watched)
    inputs = program.encrypt(keys.public if public_key else keys, x=x)
    tracemalloc.start()
    result = program.evaluate(keys.evaluation, inputs, threads=1, compress=True)
    found = program.decrypt(keys, result)
    held = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(found, TABLE[x])
    return max(widest), held


@pytest.mark.parametrize("public_key", [False, True])
def test_no_array_is_ever_whole(monkeypatch, public_key):
    monkeypatch.setattr(compression, "TILE_WORDS", 2**17)
    x = np.random.default_rng(1).integers(0, 4, 8000)
    program = toy(lookups(len(x)), public_key=public_key)
    whole = program.report.result_bytes
    assert max(peak_of(monkeypatch, program, x, public_key)) < whole / 4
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
def test_tiles_in_any_order_compress_to_the_same_words(form):
    wide = lathe.function(x=lathe.Int(0, 3, shape=2), y=lathe.Int(0, 3, shape=600))(lambda x, y: (x[0] * x[1] % 3, y))
    program = toy_program(wide.graph, plan=Plan(widest=0), size=256)
    outputs = program.graph.outputs | {"out1": changed(program.graph.outputs["out1"], compression=form)}
    limits = {name: changed(each, compressed=1) for name, each in program.noise_limits.items()}
    program = changed(program, graph=changed(program.graph, outputs=outputs), noise_limits=limits)
    keys, y = evaluation.keys_for(program, 1), np.arange(600) % 4
    whole = evaluation.evaluate(program, keys.evaluation, client.encrypt(program, keys.secret, {"x": [1, 2], "y": y}))
    small = compression.compress(program, keys.evaluation, whole)
    compressor = compression.Compressor(program, keys.evaluation, "out1", 1)
    for tile in np.array_split(np.random.default_rng(0).permutation(600), 7):
        compressor.add(tile, whole._bundle.encrypted["out1"].rows[tile])
    assert np.array_equal(compressor.finish(), small._bundle.encrypted["out1"].compressed.words)
    assert np.array_equal(client.decrypt(program, keys.secret, small)["out1"], y)


def test_the_dither_of_a_row_does_not_depend_on_its_tile(monkeypatch):
    monkeypatch.setattr(dithering, "_can_be_divided", lambda graph, name: True)
    graph, zeros = toy(lookups(10**5))._compiled.graph, np.zeros((6, 9), np.uint64)
    dither = dithering.Dither(graph, "out", {"x": zeros})
    whole = dither.added(np.arange(6), zeros)
    assert len(np.unique(whole)) == whole.size
    assert np.array_equal(dither.added(np.array([4, 1]), zeros[:2]), whole[[4, 1]])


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
