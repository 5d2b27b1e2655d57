"""Commands, with the names that Windows lacks hidden, and with its encoding of a pipe."""

import os
import subprocess
import sys
from types import SimpleNamespace

from lathe.backend import machine

HIDDEN = """import os, signal, sys
import psutil
for name in "killpg setsid getuid geteuid nice sched_getaffinity wait4 posix_spawn getloadavg".split():
    delattr(os, name)
del signal.SIGHUP
sys.modules |= dict.fromkeys(["resource", "fcntl", "pwd", "grp", "termios"])
from lathe.cli import main
sys.exit(main())"""


def test_a_program_is_run_and_reported_without_posix_or_unicode(tmp_path):
    (source := tmp_path / "f.py").write_text("import lathe\nf = lathe.function(x=lathe.Int(0, 3))(lambda x: x * x)\n")
    command = [sys.executable, "-c", HIDDEN, "run", source, "--input", "x=3"]
    ran = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (ran.returncode, ran.stdout.splitlines()[-1:]) == (0, [b"out = 9"]), ran.stderr


def test_peak_memory_on_windows_is_the_peak_working_set(monkeypatch):
    process = SimpleNamespace(memory_info=lambda: SimpleNamespace(rss=1, peak_wset=12345))
    monkeypatch.setattr(machine, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(machine, "psutil", SimpleNamespace(Process=lambda: process))
    monkeypatch.setitem(sys.modules, "resource", None)
    assert machine.peak_memory() == 12345
