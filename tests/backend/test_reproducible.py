"""Exact products: the same ciphertexts on every instruction set, at the price that the optimizer states."""

import hashlib
import warnings
from pathlib import Path

import numpy as np
import pytest
from support.bare import bare_results
from support.commands import lathe_command
from support.toys import toy_program

import lathe
from lathe.backend import _native
from lathe.backend.machine import INSTRUCTION_SET_VARIABLE, machine
from lathe.compiler.autotune.finishing import finished
from lathe.optimizer.limbs import limbs
from lathe.optimizer.point import Gadget, Point

SAMPLES = Path(__file__).parents[1] / "formats" / "version-1"
DIGESTS = {
    "bgv-bits": "6bf931dda493e309",
    "bgv-qe": "2358b9f14702ff72",
    "bgv-ss": "bfd1880aa53cf3dd",
    "bgv-standard": "62aec1d2fb3cc9be",
    "classic": "d19c0f7669e794de",
    "lmp": "5ffc5bc5ee9b190a",
    "parts": "b12108758f2953e5",
    "pbs-ks": "8a057c7fb8e363d1",
    "refined": "b83351f8a2a65c35",
    "tree": "f35f705c15814e16",
}
"""Parties compare these bits, so no later version may change them."""


def digest(results):
    arrays = (
        [block.words for block in each.blocks] if each.port.in_slots else each.rows
        for each in results._bundle.encrypted.values()
    )
    return hashlib.sha256(b"".join(np.array(each, "<u8").tobytes() for each in arrays)).hexdigest()[:16]


def digests(program, keys, inputs, monkeypatch):
    """On each instruction set that this processor has, with as many threads as its place."""
    found = set()
    for threads, name in enumerate(_native.instruction_sets(), 1):
        monkeypatch.setenv(INSTRUCTION_SET_VARIABLE, name)
        found.add(digest(program.evaluate(keys.evaluation, inputs, threads=threads)))
    return found


@pytest.mark.parametrize("folder", sorted(SAMPLES.iterdir()), ids=lambda folder: folder.name)
def test_every_stored_operation_gives_the_same_bits_everywhere(folder, monkeypatch):
    """The samples hold every operation and every kind of key. One that cannot be exact must be refused."""
    with warnings.catch_warnings(action="ignore"):
        stored = lathe.load(folder / "program")
    compiled, keys, inputs = stored._compiled, lathe.load(folder), lathe.load(folder / "inputs")
    if stored.report.scheme == "bgv":  # It has no floating point.
        assert digests(stored, keys, inputs, monkeypatch) == {DIGESTS[folder.name]}
        assert digest(bare_results(stored, keys, inputs)) == digest(lathe.load(folder / "results"))
        return
    try:
        sets = [each.made_reproducible() for each in compiled.parameter_sets]
    except ValueError as error:
        assert "reproducible" in str(error) and folder.name not in DIGESTS
        return
    program = lathe.Program(
        finished(compiled.name, (compiled.inputs, compiled.returns), compiled.graph, sets, compiled.goal)
    )
    (found,) = digests(program, keys, inputs, monkeypatch)
    assert found == DIGESTS.get(folder.name, found)
    values = [
        program.decrypt(keys, program.evaluate(keys.evaluation, inputs)),
        stored.decrypt(keys, lathe.load(folder / "results")),
    ]
    np.testing.assert_equal(*values)


@pytest.mark.parametrize("reproducible", [False, True])
def test_a_ring_that_fills_the_widest_vectors(reproducible, monkeypatch):
    source = lathe.function(x=lathe.Int(0, 7, shape=3))(lambda x: (x * x % 7) ** 2 % 5)
    switch = {"lwe_dimension": 16, "ks_degree": 16, "ks_base_log": 5, "ks_level": 7}
    program = lathe.Program(toy_program(source.graph, size=2048, reproducible=reproducible, **switch))
    keys = program.keygen(allow_insecure=True)
    found = digests(program, keys, program.encrypt(keys, x=[1, 5, 6]), monkeypatch)
    assert len(found) == (1 if reproducible else len(_native.instruction_sets()))


@pytest.mark.parametrize(("size", "base_log", "level"), [(64, 5, 1), (256, 9, 2), (512, 12, 2), (1024, 3, 9)])
def test_a_blind_rotation_is_that_of_integers_on_the_key_as_the_model_rounds_it(size, base_log, level):
    """The table is all mask, and the key is one GGSW ciphertext, so the result is one gadget product."""
    random, exact = np.random.default_rng(size), machine(1, exact=True)
    seed, bodies = bytes(32), random.integers(2**64, size=2 * level * size, dtype=np.uint64)
    key = _native.KeySpec("bootstrap", 1, (1, size), (base_log, level), False, 1).expand(exact, seed, bodies)
    masks = _native.expand(exact, seed, np.zeros(2 * level, np.uint64), size).reshape(2 * level, -1)[:, :size]
    bits, number = map(int, limbs(Point(N=size), Gadget(base_log, level), 2))
    unit = 2 ** (64 - bits * number)
    rows = (np.stack([masks, bodies.reshape(-1, size)], axis=1) + np.uint64(unit // 2)) & np.uint64(2**64 - unit)
    digits = random.integers(-(2**base_log) // 2 + 1, 2**base_log // 2, (2, level, size))
    weights = [2 ** (63 - base_log * (place + 1)) for place in range(level)]
    table = np.einsum("plj,l->pj", digits, weights).view(np.uint64)
    # An exponent of N turns the table into its negation, so the product is with -2 times the table.
    half_turn = np.array([[2**63, 2**64 - 2**62]], np.uint64), np.zeros(1, np.uint32)
    found = _native.bootstrap(exact, key, half_turn, (1, False, 1, 0, 1), table.reshape(1, -1), np.zeros(1, np.uint32))
    expected = table.copy()
    for digit, row in zip((-digits).reshape(-1, size).view(np.uint64), rows, strict=True):
        for column in range(2):
            product = np.append(np.convolve(digit, row[column]), np.uint64(0))
            expected[column] += product[:size] - product[size:]
    extracted = np.concatenate([expected[0, :1], -expected[0, :0:-1], expected[1, :1]])
    assert abs((found - extracted).view(np.int64)).max() <= (0 if bits * number <= 51 else 2**13)


def test_the_optimizer_prices_it():
    plain, exact = (lathe.optimize(4, 5, reproducible=flag, bounds={"unfolding": 1}) for flag in (False, True))
    assert exact.parameters.reproducible and exact.log2_p_fail <= -128
    assert 1.5 < exact.cost / plain.cost < 3 and exact.evaluation_key_bytes > 2 * plain.evaluation_key_bytes


@pytest.mark.parametrize("pattern", ["ks-pbs", "tree", "wop"])
def test_a_program_stores_it_and_reports_the_keys_that_it_expands(pattern, tmp_path):
    source = lathe.function(x=lathe.Int(0, 15))(lambda x: x * x % 11)
    lathe.compile(source, pattern=pattern, p_fail="2^-30", reproducible=True).save(tmp_path / "program")
    program = lathe.load(tmp_path / "program")
    assert program.report.parameters.reproducible
    assert program.report.evaluation_key_bytes == program._compiled.keys.expanded_bytes


def test_the_commands_take_the_flag(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("square.py").write_text("import lathe\nsquare = lathe.function(x=lathe.Int(0, 3))(lambda x: x * x)\n")
    goal = "--security", "80", "--p-fail", "2^-30"
    ran = lathe_command("run", "square.py", "--input", "x=3", "--reproducible", *goal, "--json").json
    assert (ran["outputs"], ran["parameters"]["reproducible"]) == ({"out": 9}, True)
    sizes = [
        lathe_command("check", "tfhe-rs-2-2", "--target", "lathe", *flag, "--json").json["evaluation_key_bytes"]
        for flag in ([], ["--reproducible"])
    ]
    assert sizes[1] - sizes[0] == 4 * 918 * 4 * 2048 * 8
    assert lathe_command("compile", "square.py", *goal, "-o", "plain").status == 0
    refusals = {
        "check plain --reproducible": (1, "it is not reproducible"),
        "run plain --input x=1 --reproducible": (2, "already compiled"),
        "optimize --precision 2 --reproducible --target tfhe-rs": (2, "is for Lathe's own kernels"),
    }
    for command, (status, message) in refusals.items():
        outcome = lathe_command(*command.split())
        assert (outcome.status, message in " ".join((outcome.out + outcome.err).split())) == (status, True), outcome
