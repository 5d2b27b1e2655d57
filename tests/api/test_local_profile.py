"""Reports predict the time on the machine at hand, and nothing else depends on that machine."""

import json

import pytest
from support.commands import lathe_command

import lathe
from lathe import local_profile
from lathe.backend import machine, quick_calibration
from lathe.backend.kernel_cases import fitted_cases
from lathe.datasets.profiles import Profile, profile
from lathe.optimizer.cost_models.fitting import Timing, fit_speeds
from lathe.optimizer.point import Gadget, Point
from lathe.progress import ignored
from lathe.service import tasks

SHIPPED = profile("lathe")
GRAPH = {"lookups": {"a": {"precision": 3, "count": 5, "reads": {"input": 2}}}}
square = lathe.function(x=lathe.Int(0, 15, 4))(lambda x: x * x % 11)


def slower(arithmetic, memory):
    def scaled(fields):
        factors = {name: memory if "stream" in name else arithmetic for name in fields}
        return (
            fields
            | {name: factors[name] * x for name, x in fields.items() if isinstance(x, float)}
            | {name: [factors[name] * each for each in x] for name, x in fields.items() if isinstance(x, tuple)}
            | {name: scaled(x) for name, x in fields.items() if isinstance(x, dict)}
        )

    return Profile(**scaled(SHIPPED.model_dump()))


def new_process():
    local_profile._kept_or_measured.cache_clear()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("LATHE_PREDICT_HERE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    if not local_profile._cache_file().is_relative_to(tmp_path):
        pytest.skip("this system's cache folder cannot be moved")
    return tmp_path / "cache" / "lathe"


@pytest.fixture
def measurements(cache, monkeypatch):
    """Stands for a machine that is three times as slow as the shipped profile, and counts how often it is timed."""
    calls = []
    monkeypatch.setattr(quick_calibration, "scaled_to_this_machine", lambda known: calls.append(known) or slower(3, 3))
    return calls


@pytest.mark.parametrize("options", [{}, {"batch": 8}, {"cost_model": "operations"}, {"pattern": "wop"}])
def test_a_lookup_has_both_times_and_the_same_parameters(options, measurements, monkeypatch):
    found = lathe.optimize(3, **options)
    assert found.predicted_seconds_here == pytest.approx(3 * found.predicted_seconds)
    assert "on this machine" in str(found)
    monkeypatch.setenv("LATHE_PREDICT_HERE", "0")
    usual = lathe.optimize(3, **options)
    assert usual.model_dump() == found.model_dump(exclude={"predicted_seconds_here"})
    assert "on this machine" not in str(usual)


def test_graphs_and_programs_of_both_schemes_have_both_times(measurements):
    product = lathe.function(x=lathe.Int(0, 15, 4))(lambda x: x * x)
    reports = lathe.compile(square).report, lathe.compile(product, scheme="bgv").report
    for found in (lathe.optimize(graph=GRAPH), *reports):
        assert found.predicted_seconds_here == pytest.approx(3 * found.predicted_seconds)
        assert "on this machine" in str(found)
    assert len(measurements) == 1


def test_files_do_not_depend_on_the_machine(measurements, tmp_path, monkeypatch):
    lathe.trace(square).save(tmp_path / "graph.json")
    for name, command in (("set", ["optimize", "--precision", 2]), ("program", ["compile", tmp_path / "graph.json"])):
        for switch in "01":
            monkeypatch.setenv("LATHE_PREDICT_HERE", switch)
            printed = lathe_command(*command, "-o", tmp_path / f"{name}{switch}", "--json").json
            assert ("predicted_seconds_here" in printed) == (switch == "1")
        assert (tmp_path / f"{name}0").read_bytes() == (tmp_path / f"{name}1").read_bytes()


def test_printed_json_can_be_read_back(measurements, tmp_path):
    (tmp_path / "set.json").write_text(lathe_command("optimize", "--precision", 2, "--json").out)
    assert lathe.check(tmp_path / "set.json").ok


def test_another_library_is_not_timed(measurements):
    assert lathe.optimize(2, target="tfhe-rs").predicted_seconds_here is None
    assert not measurements


def test_a_machine_is_timed_once_for_each_instruction_set(measurements, cache, monkeypatch):
    for name in ("one", "another", "one"):
        monkeypatch.setattr(machine, "instruction_set", lambda name=name: name)
        new_process()
        assert local_profile.local_profile() == slower(3, 3)
    assert len(measurements) == len(list(cache.iterdir())) == 2


@pytest.mark.parametrize("damage", [b"", b"\xff\x00", b"[]", b'{"origin": "x"}', SHIPPED.as_text()[:200].encode()])
def test_a_damaged_file_is_replaced(damage, measurements, cache):
    local_profile.local_profile()
    [file] = cache.iterdir()
    file.write_bytes(damage)
    new_process()
    assert local_profile.local_profile() == slower(3, 3) == Profile(**json.loads(file.read_text()))


def test_a_cache_that_cannot_be_written_does_no_harm(measurements, cache):
    cache.parent.write_text("Not even the superuser can make a folder under a file.")
    assert local_profile.local_profile() == local_profile.local_profile() == slower(3, 3)
    assert len(measurements) == 1


def test_without_memory_to_time_the_kernels_there_is_one_time(cache, monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: 2**20)
    assert lathe.optimize(2).predicted_seconds_here is None


def test_the_service_predicts_by_the_servers_profile_from_a_whole_calibration(cache):
    local_profile.replace_local_profile(slower(2, 2))
    found = json.loads(tasks.optimize({"precision": 2}, ignored))
    assert found["predicted_seconds_here"] == pytest.approx(2 * found["predicted_seconds"])


def test_the_fit_finds_both_factors():
    truth = slower(0.4, 1.5)
    timings = [Timing(case.x, case.work, Timing(case.x, case.work, 1).ratio(truth)) for case in fitted_cases()]
    fitted = fit_speeds(SHIPPED, timings)
    assert [timing.ratio(fitted) for timing in timings] == pytest.approx([1] * len(timings), rel=0.02)


def test_the_real_kernels_give_a_profile_that_can_be_read_back(cache, monkeypatch):
    monkeypatch.setattr(quick_calibration, "POINT", Point(n=64, N=512, pbs=Gadget(23, 1), ks=Gadget(2, 4)))
    measured = local_profile.local_profile()
    [file] = cache.iterdir()
    assert Profile(**json.loads(file.read_text())) == measured
    assert measured.transform != SHIPPED.transform and measured.bgv != SHIPPED.bgv
