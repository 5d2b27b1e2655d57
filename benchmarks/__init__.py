"""Lathe's measurements, long checks and generators of data. `python -m benchmarks --list` lists them."""
