"""Long checks, which pass or fail. The docstring of each is its description in docs/benchmarks.md."""
