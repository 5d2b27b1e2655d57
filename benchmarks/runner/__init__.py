"""Runs benchmarks, prints and stores their results, and generates docs/benchmarks.md."""
