"""The programs that the benchmarks and the tests compile. Each file also works alone, with `lathe compile`."""
