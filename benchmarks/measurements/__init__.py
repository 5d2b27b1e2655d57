"""Benchmarks whose tables are stored. The docstring of each is its description in docs/benchmarks.md."""
