"""Every pattern's kernel against its noise model, on small keys. The benchmark `noise` does so at full size."""

from math import log2, sqrt

import numpy as np
import pytest
from support.sampling import assert_mean
from support.toys import toy_program

import lathe
from lathe.backend.measurement import first_rotation, mean_square, sample_errors
from lathe.compiler.autotune import single_lookup
from lathe.compiler.network import Strategy
from lathe.compiler.report import predicted_variances, report
from lathe.compiler.tfhe.codegen import Plan

BASE = {
    "lwe_dimension": 96,
    "glwe_dimension": 2,
    "polynomial_size": 256,
    "pbs_base_log": 12,
    "pbs_level": 2,
    "ks_base_log": 4,
    "ks_level": 4,
    "lwe_log2_std": -18,
    "glwe_log2_std": -42,
}
SELECTING = {
    "pack_base_log": 9,
    "pack_level": 4,
    "cbs_base_log": 4,
    "cbs_level": 3,
    "pbs_level": 3,
    "glwe_log2_std": -52,
}
TRACING = {"pack_base_log": 10, "pack_level": 3}
CASES = {
    "ks-pbs": ({"pattern": "ks-pbs"}, {}),
    "ks-pbs, plain switch, TUniform": (
        {"pattern": "ks-pbs"},
        {"modulus_switch": "plain", "noise": "tuniform", "lwe_log2_std": -18.7925, "glwe_log2_std": -42.7925},
    ),
    "ks-pbs, where the FFT is loudest": ({"pattern": "ks-pbs"}, {"pbs_base_log": 21, "glwe_log2_std": -62}),
    "ks-pbs, digits that fill the word": (
        {"pattern": "ks-pbs"},
        {
            "ks_base_log": 2,
            "ks_level": 16,
            "lwe_log2_std": -15,
            "pbs_base_log": 8,
            "pbs_level": 8,
            "glwe_log2_std": -35,
        },
    ),
    "ks-pbs, reproducible": ({"pattern": "ks-pbs"}, {"reproducible": True}),
    "ks-pbs, reproducible, where the FFT would be loudest": (
        {"pattern": "ks-pbs"},
        {"pbs_base_log": 20, "pbs_level": 3, "glwe_log2_std": -62, "reproducible": True},
    ),
    "odd message space": ({"pattern": "ks-pbs", "message_modulus": 3}, {}),
    "pbs-ks": ({"pattern": "pbs-ks"}, {}),
    "ks-free": ({"pattern": "ks-free"}, {"lwe_dimension": 256, "glwe_dimension": 1, "ks_base_log": 0, "ks_level": 0}),
    "extended": ({"pattern": "extended", "precision": 4, "extension": 4}, {"lwe_log2_std": -22, "ks_level": 5}),
    "extended, companion": ({"pattern": "extended", "extension": 2, "companion": 2}, {"lwe_log2_std": -22}),
    "many-lut": ({"pattern": "many-lut", "precision": 1, "tables": 2}, {}),
    "multi-value": ({"pattern": "multi-value", "tables": 2}, {}),
    "lmp": ({"pattern": "lmp"}, {}),
    "tree": ({"pattern": "tree", "precision": 4, "radices": (4, 4)}, {"pack_base_log": 20, "pack_level": 1}),
    "tree, mixed bases": (
        {"pattern": "tree", "precision": 5, "message_modulus": 30, "radices": (5, 3, 2)},
        {"pack_base_log": 10, "pack_level": 2},
    ),
    "multi-value-extract": (
        {"pattern": "multi-value-extract", "precision": 3, "tables": 2},
        {"lwe_log2_std": -22, "lwe_dimension": 48, "polynomial_size": 512, "glwe_dimension": 1},
    ),
    "multi-value-extract, where the key is loudest": (
        {"pattern": "multi-value-extract", "tables": 2},
        {"glwe_log2_std": -33},
    ),
    "fdfb-chain": ({"pattern": "fdfb-chain"}, {}),
    "fdfb-pubmux": ({"pattern": "fdfb-pubmux", "precision": 3}, TRACING),
    "fdfb-tensor": ({"pattern": "fdfb-tensor"}, TRACING | {"pack_base_log": 4, "pack_level": 9}),
    "tensor": ({"pattern": "tensor"}, TRACING | {"pack_base_log": 4, "pack_level": 9}),
    "tensor, where the trace key is loudest": ({"pattern": "tensor"}, {"pack_base_log": 20, "pack_level": 2}),
    "tree-trace, where its digits are loudest": (
        {"pattern": "tree-trace", "precision": 4, "radices": (4, 4)},
        {"pack_base_log": 9, "pack_level": 2},
    ),
    "tree-trace, where its key is loudest": (
        {"pattern": "tree-trace", "precision": 5, "radices": (8, 4)},
        {"pack_base_log": 22, "pack_level": 2, "lwe_log2_std": -22},
    ),
    "tree-trace, where its FFT is loudest": (
        {"pattern": "tree-trace", "precision": 4, "radices": (4, 4)},
        {"pack_base_log": 22, "pack_level": 2, "glwe_log2_std": -62, "pbs_level": 3},
    ),
    "rgsw": ({"pattern": "rgsw", "precision": 4, "radices": (4, 4)}, SELECTING | {"cbs_base_log": 9, "cbs_level": 3}),
    "wop, refined": (
        {"pattern": "wop", "precision": 9, "radices": (8, 8, 8)},
        SELECTING | {"circuit_bootstrap": "refined"},
    ),
    "wop, classic": (
        {"pattern": "wop", "precision": 4, "radices": (16,)},
        SELECTING | {"circuit_bootstrap": "classic"},
    ),
}
KEY_SETS = 4
QUIETEST_FFT = 0.7
"""The model is fitted from above to the noisiest instruction set."""


def program_for(lookup, parameters, batch):
    return single_lookup(
        lathe.ParameterSet(**{"precision": 2, "norm": 1} | lookup, parameters=BASE | parameters), batch
    )


def variance_ratios(program, rotation=None, key_sets=KEY_SETS):
    """The measured variance over the predicted one: of the outputs, and of that rotation's rounding if it has one."""
    errors, (output, rounding) = sample_errors(program, key_sets, 1, 1), predicted_variances(program, rotation)
    ratios = [mean_square(errors.outputs) / output]
    return [*ratios, mean_square(errors.roundings) / rounding] if rounding else ratios


def assert_near_the_model(program, rotation, batch, slack):
    """The tolerance is about three standard errors, of the samples and of the weight of a key."""
    spread = 1 + 2.9 * sqrt((2 / batch + 1 / 96) / KEY_SETS)
    least = [slack, 0.9] if predicted_variances(program, rotation)[1] else [slack]
    assert_mean(lambda: variance_ratios(program, rotation), np.divide(least, spread), spread)


@pytest.mark.parametrize("case", CASES)
def test_measured_variance_is_near_the_models(case):
    batch = 16 if case.startswith(("wop", "tree", "rgsw")) else 96
    program = program_for(*CASES[case], batch)
    # The first CMux of a vertical packing, on a table in the clear, is all but noiseless, and is counted in full.
    # So are the top digits of a trace, which halving makes smaller, and a rounding that only one factor undergoes.
    slack = 0.55 if case.startswith(("wop", "tree-trace", "tensor", "fdfb-tensor")) else 0.75
    slack *= QUIETEST_FFT if "FFT is" in case else 1
    assert_near_the_model(program, None if case.startswith("wop") else first_rotation(program), batch, slack)


@pytest.mark.parametrize("glwe_log2_std", [-46, -62])
@pytest.mark.parametrize("base_log", [24, 25, 26, 32])
def test_digits_past_the_precision_of_a_product_are_no_noisier_than_the_model(base_log, glwe_log2_std):
    """From about 25 bits a digit, the second level runs out of bits, and its digits turn to zero."""
    parameters = {"pbs_base_log": base_log, "glwe_log2_std": glwe_log2_std, "lwe_dimension": 32}
    program = program_for({"pattern": "ks-pbs"}, parameters, 96)
    assert_mean(lambda: variance_ratios(program), 0.25, 1.35)


def test_weakened_parameters_fail_as_often_as_predicted():
    program = program_for({"pattern": "ks-pbs", "precision": 4}, {"lwe_log2_std": -15.3}, 1000)
    predicted = 2 ** report(program).log2_p_fail_per_bootstrap
    assert -8 < log2(predicted) < -5

    def over_predicted():
        # One entry in 16 equals its neighbour, which hides that failure.
        return np.mean(np.abs(sample_errors(program, KEY_SETS, 1, None).outputs) > 1 / 32) / (predicted * 15 / 16)

    assert_mean(over_predicted, 0.5, 1.5)


def test_vertical_packings_that_share_their_first_selectors_are_no_noisier_than_the_model():
    """Taken to be independent, these had seven times the variance predicted."""
    table = lathe.table(np.random.default_rng(0).integers(0, 4, (64, 16)))
    total = lathe.function(a=lathe.Int(0, 63), b=lathe.Int(0, 15, shape=24))(lambda a, b: table[a, b].sum())
    program = toy_program(total.graph, Strategy(8, 8, 8, 8), Plan(widest=0), size=64, lwe_dimension=8)
    assert_mean(lambda: variance_ratios(program, key_sets=24), 0.01, 1.5)


@pytest.mark.parametrize("pattern", ["fdfb-chain", "fdfb-pubmux", "fdfb-tensor"])
def test_a_full_domain_bootstrap_reads_every_point_of_the_torus(pattern):
    entries = [5, 0, 7, 7, 1, 6, 2, 0]
    source = lathe.function(x=lathe.Int(0, 7, shape=8))(lambda x: lathe.table(entries)[x])
    program = lathe.Program(toy_program(source.graph, plan=Plan(pattern), size=256))
    assert program._compiled.graph.inputs["x"].encodings[0].modulus == 8
    keys = program.keygen(allow_insecure=True)
    results = program.evaluate(keys.evaluation, program.encrypt(keys, x=list(range(8))))
    assert list(program.decrypt(keys, results)) == entries


def test_the_multi_value_extract_is_quieter_than_a_multiplication():
    def measured(pattern):
        program = program_for({"pattern": pattern, "precision": 3, "tables": 2}, {"lwe_dimension": 24}, 64)
        return mean_square(sample_errors(program, 2, 1, None).outputs)

    assert_mean(lambda: measured("multi-value-extract") / measured("multi-value"), high=1 / 2)


BLOCKS = {"key_distribution": "block-binary", "block_length": 4}
KEY_NOISE, FFT_NOISE = {"glwe_log2_std": -36}, {"pbs_base_log": 21, "glwe_log2_std": -62}
TIGHT_LIMBS = {"reproducible": True, "pbs_base_log": 19}
TERNARY = {"key_distribution": "ternary", "glwe_dimension": 1, "polynomial_size": 512, "lwe_dimension": 192}
METHOD_CASES = {
    "blocks": ({}, BLOCKS),
    "blocks of 6, key noise, plain switch": ({}, BLOCKS | KEY_NOISE | {"block_length": 6, "modulus_switch": "plain"}),
    "blocks, FFT noise": ({}, BLOCKS | FFT_NOISE),
    "blocks, loud key switch": ({"pattern": "pbs-ks"}, BLOCKS | {"lwe_log2_std": -16, "lwe_dimension": 256}),
    "blocks, extended": ({"pattern": "extended", "extension": 4}, BLOCKS),
    "blocks, extended, FFT noise": ({"pattern": "extended", "extension": 2}, BLOCKS | FFT_NOISE),
    "blocks, multi-value": ({"pattern": "multi-value", "tables": 2}, BLOCKS),
    "blocks, wop": ({"pattern": "wop", "radices": (2, 2)}, BLOCKS | SELECTING | {"circuit_bootstrap": "refined"}),
    "unfolded": ({}, {"unfolding": 2}),
    "unfolded, two tables, key noise": ({"tables": 2}, {"unfolding": 3} | KEY_NOISE),
    "unfolded, FFT noise": ({}, {"unfolding": 4} | FFT_NOISE),
    "unfolded, extended": ({"pattern": "extended", "extension": 4, "companion": 2}, {"unfolding": 3} | KEY_NOISE),
    "unfolded, extended, FFT noise": ({"pattern": "extended", "extension": 8}, {"unfolding": 2} | FFT_NOISE),
    "automorphisms": ({}, TERNARY),
    "automorphisms, key noise": ({}, TERNARY | KEY_NOISE),
    "automorphisms, multi-value": ({"pattern": "multi-value", "tables": 2}, TERNARY),
    "automorphisms, many-lut": ({"pattern": "many-lut", "precision": 1, "tables": 2}, TERNARY),
    "seeded": ({}, {"seeded_keys": 2}),
    "ring switch, dropped bits": ({"pattern": "pbs-ks"}, {"ks_degree": 32, "ks_base_log": 2, "ks_level": 5}),
    "ring switch, key noise": ({}, {"ks_degree": 16, "ks_base_log": 1, "ks_level": 18, "lwe_log2_std": -14}),
    "ring switch, 64 bits, seeded": (
        {"pattern": "pbs-ks"},
        {"ks_degree": 32, "ks_base_log": 5, "ks_level": 4, "lwe_log2_std": -31, "seeded_keys": 1, "pbs_level": 3},
    ),
    "ring switch, ternary": ({}, TERNARY | {"ks_degree": 64, "lwe_log2_std": -16}),
}


def test_key_switches_that_share_a_key_for_ring_products_have_independent_noise():
    """Their rows share masks, so the errors of a batch would add up coherently if they shared noise too."""
    loud = {"ks_degree": 32, "ks_base_log": 2, "ks_level": 10, "lwe_log2_std": -16, "lwe_dimension": 32}
    program = program_for({"pattern": "pbs-ks"}, loud, 64)
    errors = np.concatenate(sample_errors(program, 16, 1, 1).outputs).reshape(-1, 16)
    # A chi-square of 64 degrees leaves this range less than once in ten million runs. Shared noise would give 16.
    assert 0.25 < np.mean(errors.sum(axis=1) ** 2) / 16 / predicted_variances(program, None)[0] < 2.5


@pytest.mark.parametrize("method", [{}, {"unfolding": 2}, BLOCKS, TIGHT_LIMBS], ids=str)
def test_the_first_step_on_a_smooth_table_is_no_noisier_than_the_rest(method):
    """Without a mask to start from, it has the floating-point error of dozens."""
    ring = {"lwe_dimension": 4, "glwe_dimension": 1, "polynomial_size": 4096}
    program = program_for({"pattern": "ks-pbs"}, FFT_NOISE | ring | method, 48)
    assert_mean(lambda: variance_ratios(program), high=2)


@pytest.mark.parametrize("case", METHOD_CASES)
def test_every_method_has_the_variance_of_its_model(case):
    lookup, parameters = METHOD_CASES[case]
    program = program_for({"pattern": "ks-pbs"} | lookup, parameters, 48)
    assert report(program).evaluation_key_bytes == program.keys.expanded_bytes
    # The models count the most hops that automorphisms can take, and a GLWE key that starts with blocks as uniform.
    slack = 0.4 if "wop" in case else 0.65 * QUIETEST_FFT if "FFT" in case else 0.65
    assert_near_the_model(program, first_rotation(program), 48, slack)


def test_paired_circuit_bootstraps_have_the_variance_of_single_ones():
    table = lathe.table(np.random.default_rng(0).integers(0, 4, 512))
    function = lathe.function(x=lathe.Int(0, 511, shape=16))(lambda x: table[x])
    program = toy_program(function.graph, Strategy(16, 16, index_radix=4), Plan(paired=True), **BASE | SELECTING)
    assert report(program).blind_rotations == 16 * 5
    assert_near_the_model(program, None, 16, 0.55)
