"""A stored program is held to 128 bits and 2^-128, unless whoever uses it states a lower goal."""

import re

import pytest
from support.commands import lathe_command
from support.toys import toy_slots

import lathe
from lathe.backend.evaluation import keys_for
from lathe.compiler.storage import changed

SQUARE = lathe.function(x=lathe.Int(0, 3, shape=8))(lambda x: x * x)
X = [0, 1, 2, 3, 3, 2, 1, 0]
WEAK = {
    "security": {"scheme": "tfhe", "security": 80},
    "p_fail": {"scheme": "tfhe", "p_fail": "2^-30"},
    "per_bootstrap": {"scheme": "tfhe", "p_fail_per_bootstrap": "2^-40"},
    "bgv": {"scheme": "bgv", "security": 80, "p_fail": "2^-30"},
}


@pytest.fixture(scope="module", params=WEAK)
def weak(request, tmp_path_factory):
    """A program that was compiled for a low goal, that goal, and a folder with the program and its keys."""
    folder, settings = tmp_path_factory.mktemp("weak"), WEAK[request.param]
    program = lathe.compile(SQUARE, **settings)
    program.save(folder / "program")
    program.keygen().save(folder / "keys")
    return program, {name: value for name, value in settings.items() if name != "scheme"}, folder


def test_each_command_refuses_and_names_the_flags_that_work(weak):
    folder = weak[2]
    file, inputs = folder / "program", ("--input", f"x={X}")
    for command in (
        ("keygen", file, "-o", folder / "out-keys"),
        ("encrypt", file, "--key-path", folder / "keys", *inputs, "-o", folder / "out.ct"),
        ("run", file, *inputs),
        ("check", file),
    ):
        before, refused = set(folder.iterdir()), lathe_command(*command)
        assert (refused.status, set(folder.iterdir())) == (1, before)
        flags = re.search(r"give (--(security|p-fail) .*)", refused.out + refused.err)[1].split()
        assert lathe_command(*command, *flags).status == 0


def test_python_refuses_until_the_goal_is_stated(weak):
    compiled, goal, folder = weak
    file, keys = folder / "program", lathe.load(folder / "keys")
    for unstated in (lathe.load(file), lathe.compile(file)):
        with pytest.raises(lathe.NoSolutionError, match=r"no keys were made.*give (security|p_fail)="):
            unstated.keygen()
        with pytest.raises(lathe.NoSolutionError, match="nothing was encrypted"):
            unstated.encrypt(keys, x=X)
        assert not lathe.check(unstated).ok
    assert not lathe.check(file).ok and lathe.check(file, **goal).ok
    for stated in (compiled, lathe.load(file, **goal), lathe.compile(file, **goal)):
        assert lathe.check(stated).ok and "x" in stated.encrypt(keys, x=X)
    assert "x" in unstated.encrypt(unstated.keygen(**goal), x=X)
    results = unstated.evaluate(keys.evaluation, unstated.encrypt(keys, x=X, **goal))
    assert list(unstated.decrypt(keys, results)) == [x * x for x in X]


def test_what_a_file_says_it_was_compiled_for_counts_for_nothing(weak, tmp_path):
    stored = weak[0]._compiled
    claimed = changed(stored.requirements, security=128, log2_p_fail=-128, per_bootstrap=False)
    changed(stored, requirements=claimed).save(tmp_path / "program")
    assert lathe_command("keygen", tmp_path / "program", "-o", tmp_path / "keys").status == 1


def test_one_lowered_figure_does_not_lower_the_other(tmp_path):
    lathe.compile(SQUARE, scheme="tfhe", security=80, p_fail="2^-3").save(tmp_path / "program")
    for goal, fault in (({"security": 80}, "the failure probability"), ({"p_fail": "2^-3"}, "bits of security")):
        with pytest.raises(lathe.NoSolutionError, match=fault):
            lathe.load(tmp_path / "program").keygen(**goal)


def test_an_input_may_be_called_security(tmp_path):
    double = lathe.function(security=lathe.Int(0, 100))(lambda security: 2 * security)
    compiled = lathe.compile(double, scheme="tfhe", security=80, public_key=True)
    compiled.save(tmp_path / "program")
    keys = compiled.keygen()
    with pytest.raises(lathe.NoSolutionError, match="nothing was encrypted"):
        lathe.load(tmp_path / "program").encrypt(keys.public, security=80)
    program = lathe.load(tmp_path / "program", security=80)
    assert program.decrypt(keys, program.evaluate(keys.evaluation, program.encrypt(keys.public, security=21))) == 42


def with_specification(public, **fields):
    """A public key of another set, whose specification has those fields."""
    specification = changed(public._specification, **fields)
    return lathe.PublicKeys(changed(public._stored, id=32 * "0", specification=specification))


def test_weak_keys_do_not_serve_a_strong_program():
    double = lathe.function(x=lathe.Int(0, 3))(lambda x: 2 * x)
    strong, weak = (lathe.compile(double, scheme="tfhe", security=bits, public_key=True) for bits in (128, 80))
    weak_keys = keys_for(weak._compiled, 1)
    for keys in (weak_keys.secret, weak_keys.public):
        with pytest.raises(lathe.InputError, match="made for another program"):
            strong.encrypt(keys, x=1)

    needed = strong._compiled.keys
    small = changed(needed.secrets["large"], rank=500, size=1, log2_std=-40)
    public = with_specification(strong.keygen().public, secrets=needed.secrets | {"small": small})
    with pytest.raises(lathe.NoSolutionError, match="the small secret of these keys is not rated"):
        strong.encrypt(public, x=1)


def test_nor_do_keys_with_a_weak_ring_of_slots_that_it_does_not_use():
    """Such a key set encrypts the GLWE secret under the key of the slots."""
    strong = lathe.compile(lathe.function(x=lathe.Int(0, 3))(lambda x: 2 * x), scheme="tfhe", public_key=True)
    public = with_specification(strong.keygen().public, slots=toy_slots().slots)
    with pytest.raises(lathe.NoSolutionError, match="the key of the slots of these keys"):
        strong.encrypt(public, x=1)
