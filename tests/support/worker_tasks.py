"""Tasks for the service's workers, each of which misbehaves in one way."""

import os
import subprocess
import sys
import time


def pid(progress):
    print("This must not reach the pipe of answers.", flush=True, file=sys.stdout)
    return os.getpid()


def polite(progress):
    while True:
        progress(1, 4)
        time.sleep(0.01)


def stubborn(progress):
    subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(100)"])
    progress(1, 2)
    time.sleep(100)


def greedy(progress):
    held = b"x" * 200_000_000
    time.sleep(100)
    return held


def greedy_child(progress):
    subprocess.run([sys.executable, "-S", "-c", "import time; held = b'x' * 200_000_000; time.sleep(100)"])


def fatal(progress):
    os._exit(9)
