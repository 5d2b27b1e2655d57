"""The kernel of the lookup on slots against its noise model, step by step, in small rings."""

from functools import cache
from math import hypot, log2, pi, sqrt

import numpy as np
import pytest
from support.sampling import assert_mean

from lathe.backend import _native
from lathe.backend.machine import machine
from lathe.optimizer import slots
from lathe.optimizer.bgv.primes import distinct_primes
from lathe.optimizer.goal import Goal
from lathe.optimizer.noise_models.failure import log2_tail
from lathe.optimizer.slots import Digit, Glwe, Lookup, Need, Request, SlotsParameters, noise
from lathe.optimizer.slots.assessment import log2_sub_gaussian_tail

GLWE = Glwe(1, 256, -55)
STAGES = ("to_coefficients", "table", "exponential", "to_slots")
SPARE_BITS = 3
SCORE = 3
"""The deviations that a few thousand samples reach."""


@cache
def searched(ring_size, count, bits, glwe=GLWE):
    request = Request(bits, 0, (Need(1, 2.0 ** -(bits + 6)),), count, 2.0**-40)
    return slots.search([request], glwe, Goal(), ring_size=ring_size).parameters


def changed(parameters, **fields):
    return SlotsParameters.model_validate(parameters.model_dump() | fields)


def resized(parameters, stage, bits):
    old = getattr(parameters, stage)
    primes = distinct_primes(parameters.ring_size, [bits] * len(old.primes), parameters.chain)
    return changed(parameters, **{stage: old.model_dump() | {"primes": primes}})


def words(turns):
    return np.round(np.asarray(turns) % 1 * 2.0**52).astype(np.uint64) << np.uint64(12)


def turns(torus):
    return np.asarray(torus, np.uint64).view(np.int64) / 2.0**64


def deviation(errors):
    return sqrt(np.mean(np.abs(errors) ** 2))


class Client:
    def __init__(self, parameters, glwe=GLWE):
        self.on, self.glwe, self.key = machine(1), glwe, _native.SecretKey.generate(glwe.dimension)
        self.given = self.on, parameters.model_dump_json(), glwe[:2], self.key, glwe.log2_std
        self.kernel = _native.SlotsKernel(*self.given)

    def rows(self, flat):
        return flat.reshape(-1, self.glwe.dimension + 1)

    def pack(self, phases):
        seeded = self.key.encrypt(self.on, words(phases), "gaussian", self.glwe.log2_std)
        return self.kernel.pack(self.on, self.rows(_native.expand(self.on, *seeded, self.glwe.dimension)))

    def decrypt(self, glwes, count):
        return self.key.phases(self.on, self.rows(self.kernel.extract(self.on, glwes, 0, count)))

    def lookup(self, phases, digits):
        return [self.decrypt(each, len(phases)) for each in self.kernel.evaluate(self.on, self.pack(phases), digits)]


def spike(bits):
    """At message 0, no table of its span is more sensitive."""
    return [2**62] + [0] * (2**bits - 1)


def measured_and_predicted(parameters, bits, order=1, glwe=GLWE):
    """The deviation after each step, with every value at message 0 of a spike."""
    client, count, digit = Client(parameters, glwe), parameters.slots, Digit(bits, order, (1 / 4,))
    glwes = client.pack(np.zeros(count))
    packed = turns(client.decrypt(glwes, count))
    phases, points, entries, results = client.kernel.measure(*client.given, glwes, (bits, order, [spike(bits)]))
    errors, layout = noise.step_errors(parameters, glwe, SCORE), noise.Layout.of(parameters)
    (output,) = noise.output_noises(errors, layout, Lookup((digit,), count, 0), 1)
    packed, along = np.tile(packed, layout.copies), hypot(errors.phase, errors.point / (2 * pi)) + errors.drift
    # A normalized exponential adds its own error to the model's phase.
    in_slots = {"phase": (deviation((phases.real - packed + 0.5) % 1 - 0.5), errors.phase)}
    return ({} if parameters.normalized else in_slots) | {
        "packing": (deviation(packed), errors.packing),
        "overflow": (deviation(phases.real), sqrt(noise.overflow_deviation(glwe) ** 2 + 1 / 4)),
        "angle": (deviation(np.angle(points) / (2 * pi) - packed), along),
        "radius": (deviation(np.abs(points) - 1), errors.point / sqrt(2) + errors.approximation),
        "entry": (deviation(entries - 1 / 4), sqrt(noise.entry_variance(errors, digit, 1, 1 / 4, 0)) + output.bias),
        "result": (deviation(turns(client.decrypt(results, count)) - 1 / 4), sqrt(output.variance) + output.bias),
    }


def assert_held(*arguments, close=None, **options):
    """No step is over the model, and none is far under it. If `close` names a step, the others may be."""

    def ratios():
        steps = measured_and_predicted(*arguments, **options)
        found = {step: (measured / predicted) ** 2 for step, (measured, predicted) in steps.items()}
        return [max(found.values()), found[close] if close else min(found.values())]

    assert_mean(ratios, 4**-SPARE_BITS, 4**0.15)


@pytest.mark.parametrize(
    ("ring_size", "count", "bits", "glwe"),
    [(1024, 1024, 6, GLWE), (2048, 1024, 2, GLWE), (4096, 512, 4, Glwe(3, 128, -50))],
)
def test_every_step_is_under_the_model(ring_size, count, bits, glwe):
    assert_held(searched(ring_size, count, bits, glwe), bits, glwe=glwe)


def test_so_is_a_table_of_order_three():
    assert_held(searched(1024, 1024, 6), 5, order=3)


def with_fewer_special_primes(parameters, stage):
    """The special primes fall a few bits short of the stage's one digit."""
    key = parameters.keys[STAGES.index(stage)]
    bits = sum(map(log2, parameters.chain[: key.primes])) - 4
    count = int(bits // 48) + 1
    special = distinct_primes(parameters.ring_size, [bits / count] * count + [49] * 30, parameters.chain)
    others = {
        name: getattr(parameters, name).model_dump() | {"digit_primes": 2, "special_primes": 4} for name in STAGES
    }
    others[stage] |= {"digit_primes": key.primes, "special_primes": count}
    return changed(parameters, special_primes=special, **others)


WEAKENINGS = {
    "matrices to the slots": ("phase", lambda p: resized(p, "to_slots", 19)),
    "matrices back": ("result", lambda p: resized(p, "to_coefficients", 17)),
    "powers": ("entry", lambda p: resized(p, "table", 25)),
    "base prime": ("result", lambda p: changed(p, base_prime=distinct_primes(p.ring_size, [15], ())[0])),
    "packing": ("packing", lambda p: changed(p, pack_base_log=17, pack_level=1)),
    "switch back": ("result", lambda p: changed(p, return_base_log=7, return_level=2)),
    "rotations": ("phase", lambda p: with_fewer_special_primes(p, "to_slots")),
    "rotations back": ("result", lambda p: with_fewer_special_primes(p, "to_coefficients")),
}


@pytest.mark.parametrize("weakening", WEAKENINGS)
def test_so_is_each_source_when_it_is_the_largest(weakening):
    step, weakened = WEAKENINGS[weakening]
    assert_held(weakened(searched(1024, 1024, 6)), 4, close=step)


@pytest.mark.parametrize("order", [1, 3])
def test_an_input_at_its_margin_gives_nearly_the_bias(order):
    parameters, bits, margin = searched(1024, 1024, 6), 4, 2.0**-7
    lookup = Lookup((Digit(bits, order, (1 / 4,)),), 1024, margin)
    (output,) = slots.assess(parameters, GLWE, lookup, -128).outputs
    (found,) = Client(parameters).lookup(np.resize([margin, -margin], 1024), [(bits, order, [spike(bits)])])
    worst = np.abs(turns(found) - 1 / 4).max()
    assert output.bias / 2 < worst < output.bias + 8 * sqrt(output.variance)


def test_a_wide_value_is_clipped_digit_by_digit_within_the_model():
    request = Request(5, 9, (Need(2.0**-6, 2.0**-14, 100, 10), Need(1 / 2, 1 / 4)), 1500, slots.usual_margin(14))
    parameters, (lookup,), _ = slots.search([request], GLWE, Goal(), ring_size=1024)
    rng, top = np.random.default_rng(0), lookup.digits[-1]
    # Each digit is most sensitive where it wraps.
    values = np.concatenate([rng.integers(2**14, size=1000), np.arange(500) // 2 * 2**9 % 2**14 - np.arange(500) % 2])
    entries = np.repeat(np.arange(32), 2 ** (top.bits - 5))
    tables = [np.clip(entries - 8, 0, 15).astype(np.uint64) << np.uint64(54), (entries // 16).astype(np.uint64) << 63]
    digits = [(digit.bits, digit.order, []) for digit in lookup.digits[:-1]]
    phases = values / 2**14 + rng.choice([-1, 1], 1500) * request.margin
    found = Client(parameters).lookup(phases, [*digits, (top.bits, top.order, [table.tolist() for table in tables])])
    outputs = slots.assess(parameters, GLWE, lookup, -128).outputs
    for results, table, output, need in zip(found, tables, outputs, request.needs, strict=True):
        worst = np.abs(turns(results - table[values % 2**14 >> 14 - top.bits])).max()
        assert worst < output.bias + 8 * sqrt(output.variance) < need.margin / need.norm2


@pytest.mark.parametrize(
    "fields", [{"pack_base_log": 9, "pack_level": 1}, {"return_base_log": 4, "return_level": 2}], ids=str
)
def test_weak_parameters_fail_no_more_than_predicted(fields):
    """A result of 3 bits is read wrongly when its error passes 1/16."""
    parameters, rng = changed(searched(1024, 1024, 6), **fields), np.random.default_rng(1)
    values, table = rng.integers(4, size=8192), words([0, 1 / 4, -1 / 4, 1 / 2])
    errors, lookup = noise.step_errors(parameters, GLWE, 15), Lookup((Digit(2, 1, (slots.span(table),)),), 8192, 0)

    def bound(score):
        ((bias, variance),) = noise.output_noises(errors, noise.Layout.of(parameters), lookup, score)
        return 2 ** log2_sub_gaussian_tail(score) + 2 ** log2_tail(max(1 / 16 - bias, 0) / sqrt(variance))

    def wrong():
        (found,) = Client(parameters).lookup(values / 4, [(2, 1, [table.tolist()])])
        return np.mean(np.abs(turns(found - table[values])) > 1 / 16)

    predicted = min(map(bound, np.arange(1, 8, 0.1)))
    assert predicted < 1
    assert_mean(wrong, 0, predicted)


def test_phases_overflow_no_more_than_predicted():
    overflows, spread = (5, 6, 7), noise.overflow_deviation(GLWE)
    predicted = np.exp2([log2_sub_gaussian_tail((overflow - 1 / 2) / spread) for overflow in overflows])

    def measured():
        client = Client(searched(4096, 4096, 2))
        phases, *_ = client.kernel.measure(*client.given, client.pack(np.arange(4096) / 4), (2, 1, [spike(2)]))
        return [np.mean(np.abs(phases.real) > overflow) for overflow in overflows]

    assert_mean(measured, predicted / 64, predicted)


@pytest.mark.parametrize(("count", "glwe"), [(1024, GLWE), (128, Glwe(2, 64, -55))])
def test_the_optimizer_and_the_kernel_count_the_same_keys(count, glwe):
    for baby_steps in (1, 3, 8, 64):
        parameters = changed(searched(1024, count, 3, glwe), baby_steps=baby_steps)
        kernel = Client(parameters, glwe).kernel
        assert kernel.key_words == slots.key_words(parameters, glwe)
        assert kernel.key_bytes == slots.key_bytes(parameters, glwe)
        assert kernel.memory_bytes == slots.memory_bytes(parameters, glwe)
        assert kernel.log2_modulus == parameters.problem().log2_modulus
