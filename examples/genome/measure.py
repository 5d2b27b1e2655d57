"""Runs one party's script, and prints the CPU time and the memory that it took: measure.py TITLE SCRIPT ARGUMENTS."""

import runpy
import sys
from time import process_time

from lathe.backend.machine import peak_memory

if __name__ == "__main__":
    title, sys.argv = sys.argv[1], sys.argv[2:]
    runpy.run_path(sys.argv[0], run_name="__main__")
    print(f"  {title:<26}{process_time():9.1f} s of CPU {peak_memory() / 1e6:8,.0f} MB of memory")
