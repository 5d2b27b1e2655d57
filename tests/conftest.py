"""How the tests run: their process's settings, their order, and the selection of `tests/run --quick`."""

import gc
import os
import signal
from collections import Counter

import pytest
from hypothesis import HealthCheck, settings

# A shell's background jobs inherit an ignored SIGINT, and the tests of Ctrl-C need it.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Other tests have the other cores, and these libraries' threads spin while they wait for one.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Reports are then the same on every machine, and no profile is written to the user's cache folder.
os.environ["LATHE_PREDICT_HERE"] = "0"

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("repeatable")

LONGEST = ("test_manual", "test_measured_noise", "test_page", "test_cluster", "test_examples", "test_remote_evaluation")
"""These files start first, so that no worker is left with one of them while the others have finished."""

_seconds = Counter()


def pytest_addoption(parser):
    parser.addoption("--seconds-per-file", type=float, help="skip the rest of a file once it has taken this long")


def pytest_collection_modifyitems(config, items):
    files = {path: place for place, path in enumerate(dict.fromkeys(item.path for item in items))}
    cases, turns = Counter(), {}
    if config.option.seconds_per_file:
        # The first case of each test comes before the second of any.
        for item in items:
            test = item.nodeid.partition("[")[0]
            turns[item] = cases[test]
            cases[test] += 1
    items.sort(key=lambda item: (item.path.stem not in LONGEST, files[item.path], turns.get(item, 0)))


def pytest_collection_finish():
    """What collection has made lives to the end, so the garbage collector need not walk it again and again."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    limit = item.config.option.seconds_per_file
    if limit and _seconds[item.location[0]] > limit:
        pytest.skip("its file has had its time")


def pytest_runtest_logreport(report):
    _seconds[report.location[0]] += report.duration
