"""Several parameter sets in one program, and where its key switches go."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from support.workloads import workloads

import lathe
from lathe import auditing
from lathe.compiler.autotune import candidates, parameter_partition
from lathe.compiler.autotune.classes import classes
from lathe.compiler.autotune.finishing import finished
from lathe.compiler.network import Strategy
from lathe.compiler.tfhe.codegen import Partition, Plan, generate_code
from lathe.compiler.tfhe.codegen.groups import grouped
from lathe.compiler.tfhe.lowering import lower
from lathe.optimizer.security import Estimate

TABLE = lathe.table(np.random.default_rng(0).permutation(64))
VALUES = {"x": np.arange(63) % 2, "y": np.arange(63) % 3 // 2}


@lathe.function(x=lathe.Int(0, 2, shape=63), y=lathe.Int(0, 1, shape=63))
def many_narrow_and_one_wide(x, y):
    return TABLE[(x > y).sum()]


@cache
def compiled(**settings):
    return lathe.compile(many_narrow_and_one_wide, representation="single", **settings)


def test_two_sets_are_cheaper_than_one_and_decrypt_to_the_plain_result():
    program, single = compiled(), compiled(max_keys=1).report
    report = program.report
    assert (len(report.parameter_sets), len(single.parameter_sets)) == (2, 1)
    assert report.search.lower_bound <= report.predicted_seconds < 0.9 * single.predicted_seconds
    assert report.security_bits >= 128
    assert report.log2_p_fail <= -128
    assert np.logaddexp2(*(each.log2_p_fail for each in report.parameter_sets)) == pytest.approx(report.log2_p_fail)
    assert sum(each.predicted_seconds for each in report.parameter_sets) == pytest.approx(report.predicted_seconds)
    keys = program.keygen()
    found = program.decrypt(keys, program.evaluate(keys.evaluation, program.encrypt(keys, **VALUES)))
    assert found == many_narrow_and_one_wide(**VALUES)


def test_the_same_source_gives_the_same_sets(tmp_path):
    compiled().save(tmp_path / "a")
    compiled.__wrapped__().save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_the_limits_hold_for_all_sets_together():
    free = compiled().report
    limit = int(0.9 * free.evaluation_key_bytes)
    assert compiled(max_key_size=limit).report.evaluation_key_bytes <= limit
    assert compiled(max_ciphertext_size="13kB", p_fail="2^-40").report.ciphertext_bytes <= 13_000
    each = compiled(p_fail_per_bootstrap="2^-64").report
    assert len(each.parameter_sets) == 2
    assert each.log2_p_fail_per_bootstrap <= -64
    with pytest.raises(lathe.InputError, match="max_keys: must be an integer of 1 or more"):
        compiled(max_keys=0)


def with_set(program, part, **changes):
    sets = [each.model_copy(update=changes if at == part else {}) for at, each in enumerate(program.parameter_sets)]
    return finished(program.name, (program.inputs, program.returns), program.graph, sets, program.goal)


@pytest.mark.parametrize("part", [0, 1])
def test_check_judges_every_set(part, tmp_path):
    program, path = compiled()._compiled, str(tmp_path / "program")
    program.save(path)
    assert lathe.check(path).ok
    assert lathe.check(path, max_keys=1).reasons == ["it has 2 parameter sets, over 1"]
    noise = program.parameter_sets[part].lwe_log2_std
    with_set(program, part, lwe_log2_std=noise - 3).save(path)
    assert [reason.split(" has ")[0] for reason in lathe.check(path).reasons] == [f"the LWE key of set {part}"]
    with_set(program, part, lwe_log2_std=noise + 3).save(path)
    assert [reason.split(" is ")[0] for reason in lathe.check(path).reasons] == ["the failure probability"]


def test_a_live_check_attacks_every_secret(tmp_path):
    compiled().save(tmp_path / "program")

    def estimator(problems):
        return [Estimate(lwe, lwe, {"usvp": 140.0 - 5 * place}) for place, lwe in enumerate(problems)]

    found = auditing.check_source(tmp_path / "program", None, None, {}, estimator)
    dimensions = [secret.dimension for secret in compiled()._compiled.keys.secrets.values()]
    assert [key.dimension for key in found.keys.values()] == dimensions
    assert (found.security_bits, found.ok) == (125, False)


def test_lookups_that_read_only_inputs_need_no_key_switch():
    program = lathe.compile(lathe.function(x=lathe.Int(0, 7, shape=8))(lambda x: x * x % 5), scheme="tfhe")
    assert [key.kind for key in program._compiled.keys.evaluation] == ["bootstrap"]
    assert program.report.security_bits >= 128
    keys = program.keygen()
    found = program.decrypt(keys, program.evaluate(keys.evaluation, program.encrypt(keys, x=range(8))))
    assert found.tolist() == [x * x % 5 for x in range(8)]


def test_results_that_many_sums_read_are_worth_switching_first():
    @lathe.function(x=lathe.Int(0, 31, shape=3))
    def spread(x):
        bits = x * x % 7 // 4
        return np.stack([(bits @ weights + 3) % 3 for weights in np.ndindex(2, 3, 3) if all(weights[1:])])

    network = lower(spread.graph, Strategy(16, 32))
    partition = Partition([min(group.depth, 1) for group in grouped(network, Plan())])
    late = generate_code(network, Plan(), partition)
    assert parameter_partition.fanning_out(late) == {0}
    early = generate_code(network, Plan(), replace(partition, early=frozenset({0})))
    assert (("large", "small1") in late.switches, ("small", "small1") in early.switches) == (True, True)


def test_all_that_an_output_adds_up_is_in_one_class():
    @lathe.function(x=lathe.Int(0, 63), y=lathe.Int(0, 3, shape=2))
    def outputs(x, y):
        return TABLE[x] + y[0] * y[0] % 3, y[1] * y[1] % 3

    network = lower(outputs.graph, Strategy())
    found = classes(network, Plan())
    assert sorted(found.groups) == [0, 0, 1]
    assert generate_code(network, Plan(), found).output_secrets == {"out0": "large", "out1": "large1"}


def test_the_report_names_each_search_that_was_cut_short(monkeypatch):
    square = lathe.function(x=lathe.Int(0, 7))(lambda x: x * x % 5)
    whole = lathe.compile(square, scheme="tfhe").report.search
    assert (whole.cut_short, whole.gap) == ((), pytest.approx(0, abs=1e-6))
    monkeypatch.setattr(candidates, "EFFORT", 0)
    monkeypatch.setattr(parameter_partition, "MOST_WIRES", 0)
    report = lathe.compile(square, scheme="tfhe").report
    assert (report.search.cut_short, report.search.gap) == (("candidates", "parameter sets"), 1)
    assert "optimal" not in json.dumps(report.model_dump(mode="json"))


def test_a_reusable_program_has_one_set_and_no_gap():
    report = lathe.compile(lathe.function(x=lathe.Int(0, 3))(lambda x: x * x % 4), reusable=True).report
    assert (len(report.parameter_sets), report.search.gap) == (1, 0)


@lathe.function(x=lathe.Int(0, 1, shape=300), y=lathe.Int(0, 31))
def narrow_scan_and_wide_table(x, y):
    state, _ = lathe.scan(lambda state, bit: (lathe.table([1, 0, 1, 1])[2 * state + bit], None), 0, x)
    return TABLE[2 * y + state], state


@lathe.function(t=lathe.Int(0, 1, shape=2048), y=lathe.Int(0, 2047), x=lathe.Int(0, 1, shape=450))
def secret_table_and_narrow_gates(t, y, x):
    return t[y], x[:150] & x[150:300] & x[300:]


@pytest.mark.parametrize("function", [narrow_scan_and_wide_table, secret_table_and_narrow_gates])
def test_a_scan_or_a_secret_table_may_have_a_set_beside_another(function):
    # Unfolding makes a large ring almost as fast as a small one, and a second set would not repay its cost.
    program = lathe.compile(function, scheme="tfhe", representation="single", bounds={"unfolding": 1})
    chance = np.random.default_rng(0)
    assert len(program.report.parameter_sets) == 2
    values = {name: chance.integers(0, each.high + 1, each.shape) for name, each in program.inputs.items()}
    keys = program.keygen()
    found = program.decrypt(keys, program.evaluate(keys.evaluation, program.encrypt(keys, **values)))
    assert all(map(np.array_equal, found, function(**values)))


@pytest.mark.slow
def test_a_set_that_is_unfolded_can_be_tuned_under_a_limit_on_keys():
    report = lathe.compile(workloads("networks.py")["lenet"], batch=32, max_key_size="2.5GB").report
    assert report.evaluation_key_bytes <= 2.5e9
