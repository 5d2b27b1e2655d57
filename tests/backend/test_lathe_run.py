"""`lathe-run` and `lathe` share their files, their results and their refusals. `tests/run` installs the former."""

import json
import shutil
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pytest
from support.commands import Outcome, lathe_command
from support.mixed_toys import toy_mixed
from support.samples import FOLDERS, VALUES
from support.toys import toy_program, toy_slots
from support.workloads import workloads

import lathe
from lathe.compiler.frontends.json_graph import parse_graph
from lathe.compiler.graph import evaluate
from lathe.compiler.program.compiled import load_either
from lathe.compiler.storage import changed

pytestmark = [
    pytest.mark.skipif(not shutil.which("lathe-run"), reason="run `cargo install --path backend/cli`"),
    pytest.mark.filterwarnings("ignore:.*not as secure"),
]
FORMATS = Path(__file__).parents[1] / "formats"
UNSAFE = "--allow-insecure"


def lathe_run(*arguments):
    done = subprocess.run(["lathe-run", *map(str, arguments)], capture_output=True, text=True, timeout=100, check=False)
    assert "panicked" not in done.stderr, done.stderr
    return Outcome(done.returncode, done.stdout, done.stderr)


BOTH = lathe_run, lathe_command


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def staged(program, values, maker, other, *flags, client=None, goal=(UNSAFE,)):
    """One makes keys and evaluates, and the other encrypts. Both decrypt, and must print the same."""
    folder, client = Path(maker.__name__), client or program
    Path("values.json").write_text(json.dumps(values))
    keys = "--key-path", folder, "--json"
    made = maker("keygen", client, "-o", folder, *goal, "--json").json
    assert made["evaluation_key_bytes"] == load_either(client).keys.expanded_bytes  # Each language counts them.
    assert other("encrypt", client, "--inputs", "values.json", "-o", folder / "in", *goal, *keys).json["bytes"]
    assert maker("evaluate", program, folder / "in", "-o", folder / "out", *flags, *keys).json["bytes"]
    assert len({command("decrypt", client, folder / "out", *keys[:2]).out for command in BOTH}) == 1
    return lathe_run("decrypt", client, folder / "out", *keys).json["outputs"]


def words(path):
    """All the arrays of a file."""
    content = Path(path).read_bytes()
    return content[16 + int.from_bytes(content[8:16], "little") + 32 :]


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda it: f"{it.parent.name}-{it.name}")
def test_a_sample_gives_the_same_whichever_does_each_stage(folder):
    program, keys = folder / "program", ("--key-path", folder, "--json")
    expected = lathe_command("decrypt", program, folder / "results", *keys).json["outputs"]
    assert lathe_run("decrypt", program, folder / "results", *keys).json["outputs"] == expected
    for flags in [], ["--compress"]:
        for command in BOTH:
            assert command("evaluate", program, folder / "inputs", "-o", command.__name__ + ".ct", *flags, *keys).json
        assert words("lathe_run.ct") == words("lathe_command.ct")
        assert lathe_command("decrypt", program, "lathe_run.ct", *keys).json["outputs"] == expected
    values, client = {name: VALUES[name] for name in lathe.load(program).inputs}, next(folder.glob("client"), None)
    for stages in BOTH, BOTH[::-1]:
        assert staged(program, values, *stages, client=client) == expected


def toy(source, **options):
    small = lathe.function(x=lathe.Int(0, 7))(lambda x: x * x % 7)
    parameters = toy_program(small.graph, size=256, lwe_dimension=2).parameters
    return lathe.compile(source, parameters=parameters, pattern="ks-pbs", **options)


def test_either_makes_and_uses_the_keys_of_a_ring_of_slots():
    source = lathe.function(x=lathe.Int(-3000, 3000, shape=300))(lambda x: np.clip(x >> 6, 0, 15))
    program, x = lathe.compile(source, parameters=toy_slots(), pattern="slots"), np.arange(-150, 150) * 19
    program.save("program")
    program.client.save("client")
    for stages in BOTH, BOTH[::-1]:
        assert staged("program", {"x": x.tolist()}, *stages, client="client") == {
            "out": np.clip(x >> 6, 0, 15).tolist()
        }


def test_regions_scans_and_a_short_batch_through_a_clients_file():
    weights = np.arange(40 * 150).reshape(40, 150) % 37 == 0

    @lathe.function(x=lathe.Int(0, 3, shape=(36, 40)), p=lathe.Int(0, 1, shape=150, secret=False))
    def source(x, p):
        sums = ((x > 1) @ weights + p) % 2
        return lathe.scan(lambda state, each: ((state + each) % 3, state), 0, sums.ravel())

    program, random = toy(source, batch=2), np.random.default_rng(0)
    assert {region.kind for region in program._compiled.graph.regions} == {"map", "scan"}
    program.save("program"), program.client.save("client")
    cases = [{"x": random.integers(0, 4, (36, 40)).tolist(), "p": random.integers(0, 2, 150).tolist()} for _ in "abc"]
    found = staged("program", cases, *BOTH, "--compress", client="client")
    for case, outputs in zip(cases, found, strict=True):
        states = np.cumsum(((np.array(case["x"]) > 1) @ weights + case["p"]) % 2) % 3
        assert [*outputs["out1"], outputs["out0"]] == [0, *states]


@pytest.mark.parametrize("name", ["addwrap16", "tree", "secret_table", "packed_distance"])
@pytest.mark.slow
def test_a_small_workload_gives_the_same_bits_in_both(name):
    program, random = lathe.compile(workloads()[name], reproducible=True), np.random.default_rng(0)
    values = {name: random.integers(it.low, it.high + 1, it.shape).tolist() for name, it in program.inputs.items()}
    program.save("program")
    assert staged("program", values, *BOTH, goal=()) == {"out": np.array(workloads()[name](**values)).tolist()}
    assert lathe_command("evaluate", "program", "lathe_run/in", "--key-path", "lathe_run", "-o", "twin").status == 0
    assert words("twin") == words("lathe_run/out")


def test_every_operation_of_a_public_graph_means_what_it_does_in_python():
    """Each result is assumed to be what Python makes it, in a graph that a toy program carries."""
    graph = json.loads((FORMATS / "json-1" / "operations.json").read_text("utf-8"))
    values = {"v": [5, -7, 2], "w": [3, -2, 2], "i": 2}
    graph["nodes"] |= {
        "huge": {"op": "lshift", "args": ["v", 200]},
        "parts": {"op": "floordiv", "args": ["huge", -(3**50)]},
        "rests": {"op": "mod", "args": ["huge", -(3**50)]},
        "masked": {"op": "xor", "args": ["parts", -(2**64)]},
        "strided": {"op": "view", "args": ["v"], "offset": 2, "shape": [2, 2], "strides": [-1, -1]},
    }
    graph["outputs"] |= {name: name for name in ("parts", "rests", "masked", "strided")}
    for name, array in evaluate(parse_graph(json.dumps(graph)), values).items():
        ends = {"low": int(array.min()), "high": int(array.max())}
        ends |= {"lows": array.tolist(), "highs": array.tolist()} if array.ndim else {}
        graph["nodes"][f"check {name}"] = {"op": "assume", "args": [graph["outputs"][name]], **ends}
    checked = parse_graph(json.dumps(graph))
    source = lathe.function(**checked.inputs)(lambda v, w, i: i + 0)
    changed(toy(source)._compiled, assumptions=checked).save("program")
    assert staged("program", values, lathe_command, lathe_run) == {"out": 2}
    flags = "--key-path", "lathe_command", "-o", "broken", UNSAFE, "--input", "v=[5,-7,1]", "--input", "w=[3,-2,2]"
    assert "assumption is broken" in lathe_run("encrypt", "program", *flags, "--input", "i=2").err


@pytest.mark.parametrize("encrypting", BOTH)
def test_an_input_that_replaces_one_that_an_assumption_read_is_refused(encrypting):
    @lathe.function(x=lathe.Int(0, 3), p=lathe.Int(0, 3, shape=5000, secret=False))
    def source(x, p):
        return lathe.assume(x + p[0], 0, 3) ** 2 % 3

    toy(source).save("program")
    np.save("zeros.npy", np.zeros(5000)), np.save("ones.npy", np.ones(5000, bool))
    keys = "--key-path", "keys"
    assert lathe_run("keygen", "program", "-o", "keys", UNSAFE).status == 0
    assert encrypting("encrypt", "program", *keys, "-o", "in", "--input", "x=3", "--input", "p=zeros.npy").status == 1
    assert not encrypting("encrypt", "program", *keys, "-o", "in", "--input", "x=3", "--input", "p=zeros.npy", UNSAFE)[
        0
    ]
    for command in BOTH:
        assert command("evaluate", "program", "in", *keys, "-o", "out", "--input", "p=zeros.npy").status == 0
        assert "with another p" in command("evaluate", "program", "in", *keys, "-o", "out", "--input", "p=ones.npy").err


@pytest.mark.parametrize("options", [{}, {"scheme": "bgv"}, {"keys": "block-binary"}], ids=str)
def test_keys_are_rated_as_python_rates_them_and_held_to_the_goal(options):
    source = lathe.function(x=lathe.Int(0, 3, shape=2))(lambda x: x * x)
    program = lathe.compile(source, security=90, p_fail="2^-30", **options)
    program.save("program"), program.client.save("client")
    bits = program.report.security_bits
    for file in "program", "client":
        for goal in [], ["--security", 90], ["--security", min(bits + 0.001, 256), "--p-fail", "2^-30"]:
            outcome = lathe_run("keygen", file, "-o", "keys", *goal)
            assert outcome.status == 1 and "no keys were made" in outcome.err and not Path("keys").exists()
    goal = "--security", bits - 0.001, "--p-fail", "2^-30"
    assert staged("program", {"x": [2, 3]}, *BOTH, goal=goal) == {"out": [4, 9]}


def test_a_packed_program_that_overstates_its_goal_is_refused():
    source = lathe.function(x=lathe.Int(0, 3, shape=2))(lambda x: x * x * x * x)
    program = lathe.compile(source, scheme="bgv", p_fail="2^-10")._compiled
    changed(program, requirements=changed(program.requirements, log2_p_fail=-500)).save("program")
    assert "fails more often than the file states" in lathe_run("keygen", "program", "-o", "keys").err


def test_a_table_of_inputs_is_referred_to_lathe():
    folder = FORMATS / "version-2" / "model"
    Path("cases.csv").write_text("2.5,-1.25\n")
    outcome = lathe_run("encrypt", folder / "client", "--key-path", folder, "--inputs", "cases.csv", "-o", "in")
    assert outcome.status == 2 and "to read CSV, use `lathe encrypt`" in outcome.err


def test_results_are_fed_back_and_nothing_is_overwritten():
    folder = FORMATS / "version-1" / "reusable"
    program, keys = folder / "program", ("--key-path", folder)
    for command in BOTH:
        name = command.__name__
        assert command("evaluate", program, folder / "results", *keys, "--input", "p=1", "-o", name).status == 0
        feeds = "--feed", f"x={name}:x", "--feed", f"y={name}:y", "--input", "p=0"
        assert command("evaluate", program, *feeds, *keys, "-o", name + ".ct").status == 0
    assert words("lathe_run.ct") == words("lathe_command.ct")
    shutil.copytree(folder, "kept"), Path("notes").write_text("mine")
    for output in "kept/secret.key", "kept/program", "kept/inputs", "notes", "kept":
        assert lathe_run("evaluate", program, "kept/inputs", *keys, "-o", output).status == 2
    assert "never overwrites" in lathe_run("keygen", program, "-o", "kept", UNSAFE).err
    assert all(file.read_bytes() == (folder / file.name).read_bytes() for file in Path("kept").iterdir())
    assert lathe_run("keygen", program, "-o", "new", UNSAFE).status == 0
    assert Path("new/secret.key").stat().st_mode & 0o777 == 0o600
    assert "wrong keys" in lathe_run("decrypt", program, "lathe_run", "--key-path", "new").err


@pytest.mark.parametrize("sample", ["pbs-ks", "bgv-standard"])
def test_a_damaged_result_is_refused(sample):
    folder = FORMATS / "version-1" / sample
    with warnings.catch_warnings(action="ignore"):
        results = lathe.load(folder / "results")
    each = next(iter(results._bundle.encrypted.values()))
    (each.blocks[0].words if each.blocks else each.rows[0])[-1] ^= np.uint64(2**45 if each.blocks else 2**58)
    results.save("damaged")
    for command in BOTH:
        outcome = command("decrypt", folder / "program", "damaged", "--key-path", folder)
        assert outcome.status == 2 and "damaged or its evaluation went wrong" in " ".join(outcome.err.split())


def test_a_batch_of_a_mixed_program_through_its_clients_file():
    source = lathe.function(x=lathe.Int(0, 7, shape=2), y=lathe.Int(0, 7))(lambda x, y: ((x @ x > 50) * y, y > 3))
    program = toy_mixed(source, batch=2, public_key=True)
    program.save("program")
    program.client.save("client")
    cases = [{"x": [7, 2], "y": 3}, {"x": [7, 1], "y": 5}]
    expected = [{"out0": 3, "out1": 0}, {"out0": 0, "out1": 1}]
    assert staged("program", cases, *BOTH, "--compress", client="client") == expected
    assert staged("program", cases, *BOTH[::-1], client="client") == expected


def test_a_mixed_program_is_held_to_the_sum_of_its_stages():
    program = toy_mixed(lathe.function(x=lathe.Int(0, 7, shape=2))(lambda x: x @ x > 50))._compiled
    program.save("honest")
    stages = tuple(changed(each, requirements=program.requirements) for each in program.stages)
    changed(program, stages=stages).save("program")
    assert "states a failure probability" not in lathe_run("keygen", "honest", "-o", "keys").err
    assert "states a failure probability of up to 2^-127.0" in lathe_run("keygen", "program", "-o", "keys").err
