"""Values that outlast a run: their stored form, functions that are added later, and new keys."""

from pathlib import Path

import numpy as np
import pytest
from support.bare import result_phases
from support.commands import lathe_command
from support.sampling import assert_mean
from support.workloads import workloads

import lathe
from lathe.backend.rekeying import rekeying_share
from lathe.compiler.storage import changed

QUICK = {"p_fail": "2^-40", "security": 80}
GOAL = "--p-fail 2^-40 --security 80"
BYTE = lathe.Int(0, 255)
step = lathe.function(x=BYTE, y=BYTE)(lambda x, y: {"x": (x + y) % 256, "y": y})


@pytest.fixture(scope="module")
def stepping():
    program = lathe.compile(step, reusable=True, digit_bits=2, public_key=True, **QUICK)
    return program, program.keygen(), program.keygen()


@pytest.mark.slow
def test_a_token_stores_its_balances_gains_functions_and_changes_its_keys(tmp_path):
    sources = workloads("applications.py")
    transfer = lathe.compile(sources["transfer"], reusable=True)
    keys, amount = transfer.keygen(), 2**62 + 12345
    state = transfer.encrypt(keys, sender=2 * amount + 999, receiver=5)
    for _ in range(3):  # The third finds too little.
        result = transfer.evaluate(keys.evaluation, state, amount=transfer.encrypt(keys, amount=amount))
        transfer.compress(keys.evaluation, result).save(tmp_path / "state")
        state = lathe.load(tmp_path / "state")
    balances = {"sender": 999, "receiver": 2 * amount + 5}
    assert transfer.decrypt(keys, state) == balances
    rich, interest = (lathe.compile(sources[name], compatible_with=transfer.client) for name in ("rich", "interest"))
    assert lathe.check(rich).ok and lathe.check(interest).ok
    new = transfer.keygen()
    for held, under in ((state, keys), (transfer.move(transfer.rekey(keys, new), state), new)):
        held["receiver"].save(tmp_path / "balance")
        assert (tmp_path / "balance").stat().st_size < 30_000
        assert [rich.decrypt(under, rich.evaluate(under.evaluation, held[name])) for name in balances] == [0, 1]
        grown = interest.evaluate(under.evaluation, held["receiver"])
        assert interest.decrypt(under, grown) == balances["receiver"] * 103 // 100
    back = transfer.evaluate(new.evaluation, sender=grown, receiver=held["sender"], amount=held["sender"])
    assert transfer.decrypt(new, back) == {"sender": balances["receiver"] * 103 // 100 - 999, "receiver": 1998}


def test_the_noise_of_storing_and_of_moving_is_within_what_is_priced():
    wide = lathe.function(x=lathe.Int(0, 3, shape=600))(lambda x: x * x % 4)
    program = lathe.compile(wide, reusable=True, **QUICK)
    compiled, reuse = program._compiled, program._compiled.graph.reuse

    def phases(held, keys):
        return result_phases(compiled, keys, held, "out")

    def ratios():
        old, new = program.keygen(), program.keygen()
        rekeying = program.rekey(old, new)
        whole = program.evaluate(old.evaluation, program.encrypt(old, x=np.arange(600) % 4))
        for held, keys, share in (
            (program.compress(old.evaluation, whole), old, reuse.stored.share),
            (program.move(rekeying, whole), new, rekeying_share(compiled, rekeying)),
        ):
            assert share <= reuse.headroom / 64
            added = np.mean(((phases(held, keys) - phases(whole, old)).view(np.int64) / 2.0**64) ** 2)
            yield added / (share * reuse.result_variance(compiled.parameters))

    assert_mean(lambda: list(ratios()), 0.2, 1.2)


def test_noise_adds_up_until_a_bootstrap_renews_it(stepping):
    program, old, new = stepping
    state = program.evaluate(old.evaluation, program.encrypt(old, x=1, y=2))
    there, reuse = program.rekey(old, new), program._compiled.graph.reuse
    full = {name: changed(each, reusable_noise=reuse.noise) for name, each in state._bundle.encrypted.items()}
    full = lathe.Ciphertexts(changed(state._bundle, encrypted=full))
    with pytest.raises(lathe.InputError, match="x has no room for the noise of another key switch"):
        program.move(there, full)
    assert not program.compress(old.evaluation, full)._bundle.encrypted["x"].compressed
    later = program.evaluate(old.evaluation, full)
    assert later._bundle.encrypted["y"].reusable_noise == reuse.noise  # It only passed through.
    assert program.decrypt(new, program.move(there, later["x"])) == 5


def test_fresh_inputs_move_too(stepping):
    program, old, new = stepping
    shares = program.encrypt(old, x=200), program.encrypt(old.public, y=57)
    moved = [program.client.move(program.rekey(old, new), each) for each in shares]
    assert program.decrypt(new, program.evaluate(new.evaluation, *moved)) == {"x": 1, "y": 57}


def test_a_narrow_stored_result_fits_a_wider_input_of_a_later_function(stepping):
    program, keys, _ = stepping
    later = lathe.compile(lathe.function(z=lathe.Int(0, 4095))(lambda z: z + 4000), compatible_with=program, **QUICK)
    stored = program.compress(keys.evaluation, program.evaluate(keys.evaluation, program.encrypt(keys, x=100, y=50)))
    assert later.decrypt(keys, later.evaluate(keys.evaluation, stored["x"])) == 4150


def test_what_cannot_move_is_refused(stepping):
    program, old, new = stepping
    once, rekeying = lathe.compile(step, parameters=program, digit_bits=2, **QUICK), program.rekey(old, new)
    refusals = {
        "is not reusable, so it has no room": lambda: once.rekey(old, new),
        "the same set": lambda: program.rekey(old, old),
        "wrong keys": lambda: program.move(rekeying, program.encrypt(new, x=1)),
        "not reusable": lambda: program.move(rekeying, once.evaluate(old.evaluation, once.encrypt(old, x=1, y=1))),
        "move takes the RekeyingKeys": lambda: program.move(new, program.encrypt(old, x=1)),
    }
    for message, call in refusals.items():
        with pytest.raises(lathe.InputError, match=message):
            call()
    with pytest.raises(lathe.NoSolutionError, match="bits of security, under 128"):
        program.rekey(old, new, security=128)


def test_check_does_not_believe_what_storing_is_said_to_cost(stepping, tmp_path):
    compiled = stepping[0]._compiled
    reuse = changed(compiled.graph.reuse, stored=changed(compiled.graph.reuse.stored, bits=8))
    changed(compiled, graph=changed(compiled.graph, reuse=reuse)).save(tmp_path / "program")
    with pytest.raises(lathe.InputError, match="adds more noise than it states"):
        lathe.check(tmp_path / "program")


def test_the_command_makes_a_key_and_moves_a_folder(stepping, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program, old, new = stepping
    program.save("step.lathe"), program.client.save("step.client"), old.save("old"), new.save("new")
    Path("cases.csv").write_text("x,y\n1,2\n3,4\n")

    def run(line):
        return lathe_command(*line.split(), "--json")

    assert run(f"encrypt step.client --key-path old --inputs cases.csv -o in {GOAL}").json
    assert run("evaluate step.lathe in --key-path old --compress -o state").json
    making = "rekey step.client --key-path old --new-key-path new -o rekey.key"
    assert "under 128" in run(making).err
    made = run(f"{making} {GOAL}").json
    assert made["security_bits"] >= 80 and made["moves"] >= 30 and 0 < made["noise_share"] < 2**-12
    assert "never overwrites" in run(f"{making} {GOAL}").err
    assert "but not both" in run("rekey step.client --key-path old -o x").err
    assert run("rekey step.lathe state --key-path rekey.key -o moved").json
    assert run("evaluate step.lathe moved --key-path new -o later").json
    assert run("decrypt step.client later --key-path new").json["outputs"] == [{"x": 5, "y": 2}, {"x": 11, "y": 4}]


@pytest.mark.filterwarnings("ignore:.*not as secure")
def test_a_function_is_added_to_a_released_program_and_moves_its_results():
    folder = Path(__file__).resolve().parents[1] / "formats" / "version-1" / "reusable"
    old, keys, results = (lathe.load(path) for path in (folder / "program", folder, folder / "results"))
    name, port = next(iter(old._compiled.ports.outputs.items()))
    later = lathe.function(held=port.declared)(lambda held: held % 3)
    program, new = lathe.compile(later, compatible_with=old), old.keygen(allow_insecure=True)
    with pytest.raises(lathe.InputError, match="has no room for noise beyond that of its results"):
        old.rekey(keys, new, allow_insecure=True)
    moved = program.move(program.rekey(keys, new, allow_insecure=True), results[name])
    for held, under in ((results[name], keys), (moved, new)):
        found = program.decrypt(under, program.evaluate(under.evaluation, held=held))
        assert np.array_equal(found, old.decrypt(keys, results[name]) % 3)
