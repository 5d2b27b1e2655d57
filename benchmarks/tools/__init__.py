"""Generators of datasets and of reference tables. The docstring of each is its description in docs/benchmarks.md."""
