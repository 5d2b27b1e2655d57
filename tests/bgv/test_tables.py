"""Tables, comparisons, public indices and remainders in BGV, against NumPy."""

import itertools

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support.packed import count, levels, random_values, runs_right, simulated, steps_of
from support.programs import programs, quick

import lathe
from lathe import InputError, Int, NoSolutionError
from lathe.compiler.bgv.forms import POLICIES
from lathe.compiler.program.compiled import load_program
from lathe.compiler.schemes import scheme_of
from lathe.optimizer.bgv.assessment import check_fit

ADDERS = ("kogge-stone", "packed-kogge-stone")


def agrees(body, inputs, values=None, **choices):
    """The body runs on NumPy's arrays too, so the reference shares nothing with the compiler."""
    graph, values = steps_of(lathe.function(**inputs)(body), **choices), values or random_values(inputs)
    expected = body(**{name: np.asarray(each, np.int64) for name, each in values.items()})
    found = list(simulated(graph, inputs, values).values())
    assert found == [np.asarray(each, np.int64).tolist() for each in expected]
    return graph


@quick(150)
@given(programs(max_steps=3), st.sampled_from([8, 256]), st.sampled_from(POLICIES), st.sampled_from(ADDERS), st.data())
def test_random_programs_in_every_form(program, ring_size, policy, adder, data):
    try:
        graph = steps_of(program.function, ring_size, adder=adder, policy=policy, shares=data.draw(st.booleans()))
    except NoSolutionError:
        assume(False)
    for values in program.samples(2):
        assert simulated(graph, program.inputs, values) == program.reference(values)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    "ends", [(5, 5), (0, 1), (0, 2), (-1, 1), (0, 15), (1, 50), (-9, 20), (-7, -3), (1000, 1010), (-128, 127)]
)
def test_random_tables_on_every_value(ends, policy):
    x = np.arange(ends[0], ends[1] + 1)
    entries = np.random.default_rng(len(x)).integers(-1000, 1000, len(x))
    table = lathe.table(entries)

    def body(x):
        return table[x - ends[0]], (x > ends[0] + 1) & (x != ends[1]), abs(x) // 3, np.where(x < 0, -1, 0), x

    assert np.array_equal(body(x)[0], entries)
    agrees(body, {"x": Int(*ends, len(x))}, {"x": x}, policy=policy)


@pytest.mark.parametrize("policy", POLICIES[:3])
@pytest.mark.parametrize("adder", ADDERS)
def test_pairs_of_narrow_values_on_every_pair(policy, adder):
    def body(x, y, p):
        pairs = x < y, x == y, np.maximum(x, y), x & y, x % y, x >= p, np.minimum(p, y), np.where(x, y, p)
        return *pairs, (x + y > 4) * x, (x * y) ^ (x << 20), np.pad(x, 1) > 1, x.reshape(-1, 3).max(1)

    x, y, p = np.array(list(itertools.product(range(-3, 5), range(1, 7), (0, 3)))).T
    inputs = {"x": Int(-3, 4, len(x)), "y": Int(1, 6, len(x)), "p": Int(0, 3, len(x), secret=False)}
    agrees(body, inputs, {"x": x, "y": y, "p": p}, policy=policy, adder=adder, ring_size=512)


@pytest.mark.parametrize(
    ("bits", "policy", "depth", "products"),
    [(4, "free-bits", 2, 5), (8, "free-bits", 3, 37), (4, "polynomials", 4, 7), (8, "polynomials", 8, 33)],
)
def test_what_a_table_takes(bits, policy, depth, products):
    table = lathe.table([0, *np.random.default_rng(0).integers(1, 10**6, 2**bits - 1)])
    graph = agrees(lambda x: (table[x],), {"x": Int(0, 2**bits - 1, 64)}, policy=policy)
    assert (levels(graph), count(graph, "multiply")) == (depth, products)


@pytest.mark.parametrize(("policy", "products"), [("free-bits", 4), ("polynomials", 6)])
def test_the_bins_of_a_histogram_share_their_products(policy, products):
    def body(x):
        return (((x[:, None] >= np.arange(8)) & (x[:, None] < np.arange(1, 9))).sum(axis=0),)

    assert count(agrees(body, {"x": Int(0, 7, 600)}, policy=policy, ring_size=1024), "multiply") == products


def test_compared_inputs_are_sent_in_bits_and_the_others_whole():
    @lathe.function(day=Int(0, 2556, 1000), discount=Int(0, 10, 1000), price=Int(0, 10**4, 1000))
    def revenue(day, discount, price):
        return np.sum(np.where((day >= 731) & (day < 1096) & (discount >= 5), price * discount, 0))

    program = lathe.compile(revenue)
    assert {name: each.bits for name, each in program.report.input_slots.items()} == {
        "day": 12,
        "discount": 4,
        "price": None,
    }
    assert program.report.output_slots["out"].bits is None
    assert runs_right(revenue, program)


def test_a_polynomial_is_stored_with_its_primes_and_runs_encrypted(tmp_path):
    function = lathe.function(x=Int(0, 1, (5, 200)), y=Int(0, 2**70, 200))(lambda x, y: (x.sum(0) >= 3) * y)
    program = lathe.compile(function, scheme="bgv")
    assert runs_right(function, program)
    program.save(tmp_path / "votes.lathe")
    stored = load_program(tmp_path / "votes.lathe")
    primes = stored.ring.plaintext_primes
    assert stored.graph.plaintext_primes == primes and len(primes) > 1
    assert scheme_of(stored).solve(stored, stored.goal).parameters.plaintext_primes == primes
    with pytest.raises(InputError, match="other plaintext primes"):
        check_fit(stored.ring.model_copy(update={"plaintext_primes": (*primes, 786433)}), stored.graph.computation)


@pytest.mark.parametrize("policy", ["free-bits", "all-bits"])
def test_public_indices(policy):
    def body(x, i, j):
        return x[i], x[j], x[i, j[0] % 3], x[j[1]] > 2, np.take_along_axis(x, j[None, :3], 0)

    inputs = {"x": Int(-4, 9, (5, 3)), "i": Int(-5, 4, secret=False), "j": Int(1, 3, 4, secret=False)}
    for seed in range(4):
        agrees(body, inputs, random_values(inputs, seed), policy=policy)


def test_a_public_index_runs_encrypted_and_a_secret_one_is_refused():
    function = lathe.function(x=Int(0, 999, 50), i=Int(0, 49, secret=False))(lambda x, i: x[i] * x)
    assert runs_right(function, lathe.compile(function, scheme="bgv"))
    with pytest.raises(NoSolutionError, match="BGV cannot index an array by a secret"):
        lathe.compile(lathe.function(x=Int(0, 9, 50), i=Int(0, 49))(lambda x, i: x[i]), scheme="bgv")


@pytest.mark.parametrize(("prime", "rounds"), [(65537, 3), (40961, 1), (2**31 - 2**17 + 1, 2)])
def test_remainders_by_a_suitable_prime_are_free(prime, rounds):
    @lathe.function(x=Int(0, prime - 1, 1000))
    def power(x):
        for _ in range(rounds):
            x = (x * x - 3) % prime
        return np.concatenate([x, [prime + 5, -1]]) % prime - 7

    program = lathe.compile(power)
    assert (program.report.parameters.plaintext_primes, program.report.products) == ((prime,), rounds)
    assert runs_right(power, program)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: (x * x) % 65537 * x, "only if it can compute all results modulo that"),
        (lambda x: (x * x) % 65539, "cannot compute 'mod' here"),
        (lambda x: (x * x) % 65537 % 12289, "cannot compute 'mod' here"),
        (lambda x: (x * x) % 65537 > 5, "table of 65,537 entries"),
    ],
)
def test_other_remainders_are_refused(body, message):
    with pytest.raises(NoSolutionError, match=message):
        lathe.compile(lathe.function(x=Int(0, 65536, 100))(body), scheme="bgv")
