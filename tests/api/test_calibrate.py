import json

import pytest
from support.commands import lathe_command
from support.servers import serving

import lathe
from lathe.backend import kernel_cases
from lathe.datasets.profiles import profile
from lathe.optimizer.cost_models.fitting import Timing, fit
from lathe.profile_files import load_profile

SHIPPED = profile("lathe").model_dump()
square = lathe.function(x=lathe.Int(0, 15, 4))(lambda x: x * x % 11)


def written(tmp_path, encoding="utf-8", **changes):
    (tmp_path / "mine.json").write_text(json.dumps(SHIPPED | changes), encoding=encoding)
    return tmp_path / "mine.json"


@pytest.fixture
def slower(tmp_path):
    prices = {name: value for name, value in SHIPPED.items() if isinstance(value, float | tuple)}
    doubled = {name: 2 * v if isinstance(v, float) else [2 * each for each in v] for name, v in prices.items()}
    return written(tmp_path, "utf-8-sig", **doubled)


def test_the_fit_finds_the_prices_behind_exact_times(slower):
    truth, cases = load_profile(slower), kernel_cases.all_cases()
    timings = [Timing(case.x, case.work, Timing(case.x, case.work, 1).ratio(truth)) for case in cases]
    fitted = fit([timing for case, timing in zip(cases, timings, strict=True) if case.fitted], "a test")
    assert [timing.ratio(fitted) for timing in timings] == pytest.approx([1] * len(cases), rel=0.1)


def test_calibrate_times_every_kind_of_kernel_and_writes_a_profile(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_cases, "KEY_WORDS", 2**12)
    first = {case.prepare.func: case for case in reversed(kernel_cases.all_cases())}
    monkeypatch.setattr(kernel_cases, "all_cases", lambda: list(first.values()))
    found = lathe_command("calibrate", "-o", tmp_path / "mine.json", "--rounds", 1, "--json").json
    assert [case["seconds"] > 0 for case in found["cases"]] == [True] * 6
    assert load_profile(tmp_path / "mine.json").model_dump(mode="json") == found["profile"]
    calibration = lathe.Calibration(**found)
    assert lathe.optimize(3, profile=calibration) == lathe.optimize(3, profile=tmp_path / "mine.json")
    assert str(calibration).startswith("How well each profile predicts 6 measured kernel times")


def test_a_profile_prices_lookups_and_stays_with_a_program(slower, tmp_path):
    usual, found = lathe.optimize(4), lathe_command("optimize", "--precision", 4, "--profile", slower, "--json").json
    assert found["cost"] == found["predicted_seconds"] == pytest.approx(2 * usual.cost)
    program = lathe.compile(square, p_fail="2^-40", scheme="tfhe")
    program.save(tmp_path / "usual")
    lathe.compile(square, p_fail="2^-40", profile=slower, scheme="tfhe").save(tmp_path / "slower")
    for other in (lathe.load(tmp_path / "slower"), lathe.compile(tmp_path / "usual", profile=slower)):
        assert other.report.predicted_seconds == pytest.approx(2 * program.report.predicted_seconds)


def test_a_profile_moves_the_optimum(tmp_path):
    dear = written(tmp_path, switch_narrow=1e-8, switch_wide=4e-8, switch_ring=4e-8)
    usual, found = (lathe.optimize(4, pattern="ks-pbs", profile=each).parameters for each in (None, dear))
    assert found.ks_level < usual.ks_level


def test_the_service_reads_no_profile(slower):
    with serving() as server:
        answer = server.http.post("/v1/optimize", json={"precision": 4, "profile": str(slower)})
    assert (answer.status_code, answer.json()["detail"]) == (422, "profile: there is no such field")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "lathe-graph"}, "is not a profile"),
        ({"version": 2}, "version: input should be 1"),
        ({"addition": 0}, "addition: input should be greater"),
        ({"switch_wide": 0.15}, "switch_wide: input should be less"),
        ({"switch_stream": float("nan")}, "switch_stream: input should be a finite number"),
        ({"stream": [0.0]}, "must have the same length"),
        ({"adition": 1e-9}, "adition: there is no such field"),
        ({"origin": "x" * 2**16}, "is not valid JSON"),
        (None, "--profile: cannot read"),
    ],
)
def test_a_bad_profile_gets_one_line(tmp_path, changes, message):
    path = written(tmp_path, **changes) if changes else tmp_path / "mine.json"
    status, _, error = lathe_command("optimize", "--precision", 4, "--profile", path)
    assert (status, error.count("\n")) == (2, 1)
    assert message in error
    assert "mine.json" in error
