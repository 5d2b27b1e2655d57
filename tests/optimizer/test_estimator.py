"""Live estimates and table generation, against a stand-in for the estimator and for Sage."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import lathe
from lathe.cli import main
from lathe.errors import InputError
from lathe.optimizer.security import (
    TABLE_VARIABLE,
    Lwe,
    minimum_log2_std,
    runner,
    security_bits,
    tables_stamp,
    tuniform_log2_std,
    why_unrated,
)
from lathe.optimizer.security.generate import generate_tables
from lathe.optimizer.security.live import estimate_live
from lathe.optimizer.security.table import read_table

# Costs are linear in the dimension. faults.json maps "attack dimension" to a misbehaviour or to extra bits.
FAKE_ESTIMATOR = """
import json, math, os, pathlib, time
from types import SimpleNamespace as Names
import sage.all

HOME = pathlib.Path(__file__).parents[1]
FAULTS = json.loads((HOME / "faults.json").read_text())
print("a banner")

def attack(name, extra):
    def run(problem):
        with (HOME / "calls").open("a") as log:
            print(os.getpid(), name, problem.n, file=log)
        fault = FAULTS.get(f"{name} {problem.n}", FAULTS.get(f"q {problem.q}", 0))
        if fault == "hang":
            time.sleep(600)
        if fault == "die":
            os._exit(1)
        if fault == "raise":
            raise ValueError("no samples")
        ratio = problem.n / (2.5 + math.log2(problem.q / problem.Xe))
        return {"rop": 2 ** (3.3 * ratio + extra + problem.Xs + float(fault))}
    return run

class MATZOV: pass
def GSA(): pass
conf = Names(red_cost_model=MATZOV(), red_shape_model=GSA)
ND = Names(DiscreteGaussian=float, TUniform=lambda b: ((4**b + 0.5) / 3) ** 0.5, Uniform=lambda a, b: -5 * a)
LWE = Names(Parameters=Names, primal_usvp=attack("usvp", 6), primal_bdd=attack("bdd", 4), dual=attack("dual", 9),
            dual_hybrid=attack("dual_hybrid", 0))
"""
NARROW = {"secrets": ["binary"], "log2_std_range": (-19.0, -18.0)}  # The rows at -17 and -20.


def fake_bits(lwe):
    return 3.3 * lwe.dimension / (2.5 - lwe.log2_std) + (5 if lwe.secret == "ternary" else 0)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A fake estimator with a fake `sage.all` beside it, run by a Python that sees no installed package."""
    home = tmp_path / "checkout"
    files = {"estimator/__init__.py": FAKE_ESTIMATOR, "sage/__init__.py": "", "sage/all.py": "", "faults.json": "{}"}
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    monkeypatch.setattr(runner, "_python_with_sage", lambda: [sys.executable, "-S"])
    return home


def set_faults(checkout, faults):
    (checkout / "faults.json").write_text(json.dumps(faults))


def calls(checkout):
    log = checkout / "calls"
    return [line.split() for line in log.read_text().splitlines()] if log.exists() else []


def alive(checkout):
    pids = {int(call[0]) for call in calls(checkout)}
    return [p for p in psutil.process_iter(["status"]) if p.pid in pids and p.info["status"] != psutil.STATUS_ZOMBIE]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_live_estimates_come_in_order_with_progress(checkout):
    lwes = [Lwe(800, -18.0), Lwe(900, tuniform_log2_std(13, 32), 32, "ternary", "tuniform"), Lwe(800, -18.0)]
    steps = []
    estimates = estimate_live(lwes, checkout, jobs=2, progress=lambda *step: steps.append(step))
    assert [estimate.lwe for estimate in estimates] == lwes
    assert [estimate.bits for estimate in estimates] == pytest.approx([fake_bits(lwe) for lwe in lwes])
    assert estimates[0].cheapest_attack == "dual_hybrid"
    assert estimates[0].attacks["bdd"] == pytest.approx(fake_bits(lwes[0]) + 4)
    assert steps == [(0, 2), (1, 2), (2, 2)]
    assert not alive(checkout)


def test_a_large_dimension_is_bounded_by_a_smaller_one(checkout):
    [estimate] = estimate_live([Lwe(65536, -62.0)], checkout)
    assert (estimate.lwe.dimension, estimate.attacked.dimension) == (65536, 5805)
    assert estimate.bits == pytest.approx(fake_bits(estimate.attacked))


def test_figures_below_the_floors_vouch_for_nothing(checkout):
    for estimate in estimate_live([Lwe(300, -4.0), Lwe(4096, -63.0)], checkout):
        assert estimate.finished
        assert estimate.bits == 0.0


@pytest.mark.parametrize(
    ("fault", "cost", "reason"),
    [
        ("hang", "timeout", "timeout"),
        ("inf", "inf", "inf"),
        ("die", "error", "bdd"),
        ("raise", "error", "ValueError: no samples"),
    ],
)
def test_an_attack_without_a_figure_is_never_read_as_secure(checkout, monkeypatch, fault, cost, reason):
    monkeypatch.delattr(os, "killpg")  # As on Windows.
    set_faults(checkout, {"bdd 800": fault})
    bad, good = estimate_live([Lwe(800, -18.0), Lwe(801, -18.0)], checkout, time_limit=3 if fault == "hang" else 60)
    assert (bad.attacks["bdd"], bad.bits, bad.cheapest_attack) == (cost, 0.0, "dual_hybrid")
    assert reason in bad.why_unrated
    assert good.bits == pytest.approx(fake_bits(good.lwe))
    assert not alive(checkout)


def test_a_missing_estimator_or_sage_is_explained(checkout, tmp_path):
    with pytest.raises(InputError, match=r"(?s)git clone.*pip install \"\.\[estimator\]\""):
        estimate_live([Lwe(800, -18.0)], None)
    with pytest.raises(InputError, match="git clone"):
        generate_tables(tmp_path / "table.json", tmp_path / "nowhere")
    (checkout / "sage" / "all.py").unlink()
    with pytest.raises(InputError, match=r"^Sage was not found"):
        generate_tables(tmp_path / "table.json", checkout)
    assert not (tmp_path / "table.json").exists()


def test_a_broken_estimator_is_explained(checkout):
    (checkout / "estimator" / "__init__.py").write_text("import no_such_module")
    with pytest.raises(InputError, match=r"did not start.*no_such_module"):
        estimate_live([Lwe(800, -18.0)], checkout)


@pytest.mark.parametrize("options", [{"jobs": 0}, {"time_limit": 0}, {"secrets": []}, {"log2_std_range": (-5, -9)}])
def test_bad_options_are_refused(checkout, tmp_path, options):
    with pytest.raises(InputError):
        generate_tables(tmp_path / "table.json", checkout, **options)


def test_an_importable_estimator_runs_on_passagemath(checkout, monkeypatch):
    (checkout / "sage" / "all.py").rename(checkout / "sage" / "all__sagemath_symbolics.py")
    monkeypatch.setenv("PYTHONPATH", str(checkout))
    assert estimate_live([Lwe(800, -18.0)])[0].bits == pytest.approx(fake_bits(Lwe(800, -18.0)))


def test_sagemath_on_the_path_is_used_when_python_has_no_sage(checkout, tmp_path, monkeypatch):
    monkeypatch.undo()
    launcher = tmp_path / "sage"
    launcher.write_text(f'#!/bin/sh\n[ "$1" = -python ] && shift && : > "$0.ran" && "{sys.executable}" -S "$@"\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "sage", None)
    assert estimate_live([Lwe(800, -18.0)], checkout)[0].finished
    assert launcher.with_suffix(".ran").exists()
    wait_until(lambda: not alive(checkout))


def test_a_regenerated_table_is_used_when_named(checkout, tmp_path, monkeypatch):
    table = generate_tables(tmp_path / "table.json", checkout, jobs=2, **NARROW)
    monkeypatch.setenv(TABLE_VARIABLE, str(tmp_path / "table.json"))
    assert tables_stamp() == table.stamp
    assert table.stamp.commit == "unknown"
    assert security_bits(Lwe(811, -18.3)) == pytest.approx(fake_bits(Lwe(811, -18.3)) - 1, abs=0.01)
    assert "end at -20" in why_unrated(Lwe(2048, -21.0))
    assert "no ternary" in why_unrated(Lwe(811, -18.3, secret="ternary"))
    assert minimum_log2_std(np.array([500, 4096]), 128).tolist() == [np.inf, -20.0]
    assert minimum_log2_std(np.array([811]), 128, secret="ternary").tolist() == [np.inf]


@pytest.mark.parametrize("fault", [4.0, "inf", "raise"])
def test_a_missed_or_failed_search_does_not_lift_the_ratings(checkout, tmp_path, monkeypatch, fault):
    set_faults(checkout, {"dual_hybrid 878": fault})
    table = generate_tables(tmp_path / "table.json", checkout, **NARROW)
    assert Lwe(878, -20.0) in [point.lwe for point in table.points]
    monkeypatch.setenv(TABLE_VARIABLE, str(tmp_path / "table.json"))
    for lwe in (Lwe(n, -20.0) for n in range(760, 1000, 7)):
        assert 100 < security_bits(lwe) < fake_bits(lwe) - 0.99


def test_an_estimator_that_tells_moduli_apart_makes_no_table(checkout, tmp_path):
    set_faults(checkout, {f"q {2**32}": -0.5})
    with pytest.raises(InputError, match="cannot serve both"):
        generate_tables(tmp_path / "table.json", checkout, **NARROW)
    assert not read_table(tmp_path / "table.json").complete


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_resumes(checkout, tmp_path, monkeypatch, stop):
    output = tmp_path / "table.json"
    whole = generate_tables(tmp_path / "whole.json", checkout, **NARROW)
    (checkout / "calls").unlink()
    set_faults(checkout, {"bdd 878": "hang"})
    script = f"""
import pathlib, signal, sys
from lathe.optimizer.security import runner
from lathe.optimizer.security.generate import generate_tables
signal.signal(signal.SIGINT, signal.default_int_handler)
runner._python_with_sage = lambda: [sys.executable, "-S"]
generate_tables(pathlib.Path({str(output)!r}), pathlib.Path({str(checkout)!r}), **{NARROW!r})
"""
    done = [point.lwe for point in whole.points].index(Lwe(878, -20.0))
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: ["bdd", "878"] in [call[1:] for call in calls(checkout)])
            wait_until(lambda: len(read_table(output).points) == done)
            process.send_signal(stop)
            process.wait(30)
        finally:
            process.kill()
    wait_until(lambda: not alive(checkout))

    monkeypatch.setenv(TABLE_VARIABLE, str(output))
    with pytest.raises(InputError, match="unfinished"):
        security_bits(Lwe(800, -18.0))
    set_faults(checkout, {})
    (checkout / "calls").unlink()
    generate_tables(output, checkout, **NARROW)
    assert output.read_text() == (tmp_path / "whole.json").read_text()
    assert len(calls(checkout)) == 4 * (len(whole.points) + len(whole.cross_checks) - done)


def test_a_second_run_retries_only_what_failed(checkout, tmp_path):
    set_faults(checkout, {"bdd 878": "raise"})
    generate_tables(tmp_path / "table.json", checkout, **NARROW)
    set_faults(checkout, {})
    (checkout / "calls").unlink()
    assert all(point.finished for point in generate_tables(tmp_path / "table.json", checkout, **NARROW).points)
    assert {call[2] for call in calls(checkout)} == {"878"}


def test_other_work_is_never_overwritten(checkout, tmp_path):
    output = tmp_path / "table.json"
    generate_tables(output, checkout, **NARROW)
    before = output.read_text()
    with pytest.raises(InputError, match="outside this grid"):
        generate_tables(output, checkout, secrets=["ternary"])
    (checkout / "estimator" / "new_attack.py").write_text("# A later version.")
    with pytest.raises(InputError, match="another estimator"):
        generate_tables(output, checkout, **NARROW)
    assert output.read_text() == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:500],
        lambda text: "[]",
        lambda text: text.replace('"version": 1', '"version": 2'),
        lambda text: text.replace('"bdd": ', '"bdd": Infinity, "other": '),
        lambda text: text.replace('"bdd": ', '"other": '),
    ],
)
def test_a_damaged_table_is_refused(tmp_path, monkeypatch, damage):
    shipped = Path(__file__).parents[2] / "datasets" / "security.json"
    (tmp_path / "table.json").write_text(damage(shipped.read_text()))
    monkeypatch.setenv(TABLE_VARIABLE, str(tmp_path / "table.json"))
    with pytest.raises(InputError, match="not a security table"):
        security_bits(Lwe(800, -18.0))


@pytest.mark.skipif("LATHE_TEST_ESTIMATOR" not in os.environ, reason="LATHE_TEST_ESTIMATOR names no checkout")
def test_the_real_estimator_agrees_with_the_tables():
    lwe = Lwe(918, tuniform_log2_std(45), noise="tuniform")
    [estimate] = estimate_live([lwe], Path(os.environ["LATHE_TEST_ESTIMATOR"]))
    assert estimate.cheapest_attack == "dual_hybrid"
    assert estimate.bits - 2.5 <= security_bits(lwe) <= estimate.bits + 0.5


def test_a_live_check_rests_on_the_estimator_alone(checkout, capsys):
    command = ["check", "tfhe-rs-2-2", "--live", "--estimator", str(checkout)]
    assert main([*command, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["keys"]["LWE key"]["security_bits"] == pytest.approx(fake_bits(Lwe(918, -19.7925)))
    assert report["live"]["LWE key"]["table_bits"] == security_bits(Lwe(918, -19.7925))
    for fault, reason in ((-30, "has 109.8 bits of security"), ("raise", "is not rated")):
        set_faults(checkout, {"bdd 918": fault})
        assert main(command) == 1
        assert f"FAILED: the LWE key {reason}" in capsys.readouterr().out


def test_the_table_command_shows_progress_and_resumes(checkout, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("lathe.optimizer.security.generate.LOG2_STDS", (-17.0, -20.0))
    command = ["security", "table", "--estimator", str(checkout), "-o", str(tmp_path / "table.json"), "--jobs", "2"]
    assert main([*command, "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["points"] == len(read_table(tmp_path / "table.json").points) > 20
    assert err.startswith("0 of ")
    made = len(calls(checkout))
    assert main(command) == 0
    found = lathe.security_table(str(tmp_path / "table.json"), estimator=str(checkout))
    assert len(calls(checkout)) == made and found == read_table(tmp_path / "table.json")


@pytest.mark.parametrize("command", [["check", "tfhe-rs-2-2", "--live"], ["security", "table", "-o", "table.json"]])
def test_commands_say_how_to_get_the_estimator(checkout, tmp_path, capsys, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    assert main(command) == 2
    assert "git clone https://github.com/malb/lattice-estimator" in capsys.readouterr().err
