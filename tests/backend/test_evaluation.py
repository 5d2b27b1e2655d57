"""Real ciphertexts, on toy parameters: results, determinism, interruption and memory."""

import os
import signal
import threading

import numpy as np
import psutil
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support.programs import as_lists, plans, programs, quick, strategies
from support.toys import bits, toy_program

import lathe
from lathe.backend import _native
from lathe.backend.client import decrypt, encrypt
from lathe.backend.evaluation import evaluate, keys_for, working_bytes
from lathe.backend.machine import INSTRUCTION_SET_VARIABLE, machine
from lathe.backend.runtime import expanded_keys
from lathe.compiler.network import Strategy
from lathe.compiler.program.demands import extended
from lathe.compiler.report import report
from lathe.compiler.tfhe.codegen import Plan, UnfitError, emit
from lathe.optimizer.operators import Rounding


@quick(150)
@given(programs(), strategies(), plans(), st.sampled_from(["refined", "classic"]))
def test_random_programs_decrypt_to_their_plain_results(source, strategy, plan, kind):
    size = 256 if plan.rotation == "ks-free" or kind == "classic" else 1024
    try:
        program = toy_program(source.graph, strategy, plan, size=size, circuit_bootstrap=kind)
    except (UnfitError, lathe.InputError):
        assume(False)
    assume(report(program).log2_p_fail < -40)
    keys = keys_for(program, None)
    for values in source.samples(2):
        results = evaluate(program, keys.evaluation, encrypt(program, keys.secret, values))
        assert as_lists(decrypt(program, keys.secret, results)) == source.reference(values)


@lathe.function(x=lathe.Int(0, 7, shape=21), y=lathe.Int(0, 7, shape=21))
def mixed(x, y):
    return (x * y % 7).sum() % 5, x * x % 3, x * x % 5


VALUES = {"x": np.arange(21) % 8, "y": np.arange(21) * 3 % 8}
PLANS = [Plan(), Plan(blocks="tree", sharing="multi-value")]


@pytest.mark.parametrize("plan", PLANS)
def test_output_bits_depend_on_neither_threads_nor_batches(plan, monkeypatch):
    program = toy_program(mixed.graph, Strategy(8, 8, 8, 8), plan)
    keys = keys_for(program, None)
    inputs = encrypt(program, keys.secret, VALUES)
    expected = bits(evaluate(program, keys.evaluation, inputs, threads=1))
    for threads, batch in ((2, 256), (7, 256), (3, 1), (1, 5)):
        monkeypatch.setattr(emit, "BATCH", batch)
        rebatched = toy_program(mixed.graph, Strategy(8, 8, 8, 8), plan)
        assert bits(evaluate(rebatched, keys.evaluation, inputs, threads)) == expected


@pytest.mark.parametrize("instructions", _native.instruction_sets())
def test_keys_made_here_work_on_every_instruction_set(instructions, monkeypatch):
    gadgets = {
        "pbs_base_log": 8,
        "pbs_level": 6,
        "pack_base_log": 8,
        "pack_level": 6,
        "cbs_base_log": 4,
        "cbs_level": 5,
    }
    program = lathe.Program(toy_program(mixed.graph, Strategy(8, 8, 8, 8), **gadgets))
    assert program.report.log2_p_fail < -30
    keys = program.keygen(allow_insecure=True)
    monkeypatch.setenv(INSTRUCTION_SET_VARIABLE, instructions)
    found = program.decrypt(keys, program.evaluate(keys.evaluation, program.encrypt(keys, **VALUES)))
    assert all(map(np.array_equal, found, mixed(**VALUES)))


def test_dead_ciphertexts_do_not_count():
    def chain(length):
        @lathe.function(x=lathe.Int(0, 3, shape=32))
        def steps(x):
            for _ in range(length):
                x = (x + np.roll(x, 1)) % 4
            return x

        return working_bytes(toy_program(steps.graph, Strategy(4, 8)))

    assert chain(30) == chain(3)


@pytest.mark.slow
def test_keys_that_would_not_fit_are_refused_before_they_are_made(monkeypatch):
    program = lathe.compile(mixed)
    monkeypatch.setattr("lathe.backend.machine.free_memory", lambda: 10**7)
    with pytest.raises(lathe.InputError, match=r"would take .* MB of memory, but only 10 MB is free"):
        program.keygen()


def test_ctrl_c_stops_a_kernel_from_another_python_thread():
    """The timer's thread can only run if the kernel has released the GIL. Uninterrupted, this would take minutes."""
    squares = lathe.function(x=lathe.Int(0, 3, shape=256))(lambda x: x * x)
    program = toy_program(squares.graph, size=2**15, lwe_dimension=100, pbs_base_log=3, pbs_level=2, ks_level=1)
    program = program.model_copy(update={"graph": extended(program.graph, lambda plain: Rounding(plain.boxes, 16))})
    keys = keys_for(program, None)
    inputs, finished = encrypt(program, keys.secret, {"x": [1] * 256}), []

    def interrupt_once_rotating(done, total):
        finished.append(done / total)
        if len(finished) == 1:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()

    with pytest.raises(KeyboardInterrupt):
        evaluate(program, keys.evaluation, inputs, 1, interrupt_once_rotating)
    assert 0 < finished[-1] < 0.1


def test_keys_report_their_progress_and_are_neither_copied_nor_expanded_twice():
    squares = lathe.function(x=lathe.Int(0, 3))(lambda x: x * x)
    program, told = toy_program(squares.graph, size=4096, lwe_dimension=400), []
    stored, process = program.keys.stored_bytes, psutil.Process()
    record = keys_for(program, 1, lambda *pair: told.append(pair)).evaluation._stored
    assert told == sorted(told) and told[-1] == (stored, stored)

    before = process.memory_info().rss
    copies = [lathe.EvaluationKeys(record) for _ in range(20)]
    held = [expanded_keys(program, copies[0], 1) for _ in range(20)]
    assert process.memory_info().rss - before < 5 * program.keys.expanded_bytes < len(held) * stored


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_can_work_and_repeats_no_randomness(tmp_path):
    program = lathe.Program(toy_program(mixed.graph, Strategy(8, 8, 8, 8)))
    keys = program.keygen(allow_insecure=True)
    if not (child := os.fork()):
        try:
            program.encrypt(keys, **VALUES).save(tmp_path / "child")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    bundles = lathe.load(tmp_path / "child")._bundle, program.encrypt(keys, **VALUES)._bundle
    assert len({bundle.encrypted[name].seeded.seed for bundle in bundles for name in "xy"}) == 4


@pytest.mark.parametrize("threads", [1, 2])
def test_a_dense_linear_map_with_few_weights_is_exact(threads):
    random, rows, terms = np.random.default_rng(0), 21, 40
    words, constants = (random.integers(0, 2**64, shape, np.uint64) for shape in ((terms, 71), rows))
    weights = random.integers(-3, 4, (rows, terms)).view(np.uint64)
    entries = np.arange(rows + 1, dtype=np.uint32) * terms, np.tile(np.arange(terms, dtype=np.uint32), rows)
    found = _native.linear_map(machine(threads), [words], 70, (*entries, weights.ravel()), constants).reshape(rows, 71)
    expected = weights @ words
    expected[:, -1] += constants
    assert np.array_equal(found, expected)
