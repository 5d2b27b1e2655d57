"""Generates docs/benchmarks.md from the benchmarks' descriptions and their stored results."""

from collections.abc import Iterator, Sequence

from benchmarks.runner.cases import ROOT
from benchmarks.runner.catalog import SECTIONS, Benchmark
from benchmarks.runner.results import Result
from benchmarks.runner.tables import markdown, summary

FILE = ROOT / "docs" / "benchmarks.md"
INTRODUCTION = """\
# Measurements

This page shows how fast Lathe is, how long it takes to compile, and how well it predicts noise. Run these commands at
the root of the repository, with Lathe installed:

```sh
python -m benchmarks --list                   # lists the benchmarks and their cases
python -m benchmarks lookups integers         # runs two benchmarks
python -m benchmarks applications:mlp4,crc32  # runs two cases of one
python -m benchmarks --write                  # runs every measurement, and generates this page again
```

The runner exits with status 1 if a result is wrong or a goal is missed. It skips a case whose peer or files are absent,
and says so. With `--write`, it stores each finished case in `benchmarks/results.jsonl`, unless a result was wrong. This
page is generated from that file and from the benchmarks' docstrings, so edit those and run
`python -m benchmarks --page`.

Unless a section says otherwise, these rules apply.

- A time is the CPU time of one thread, and is the least of several runs if a run is short. It covers evaluation alone,
  after the keys have been made and expanded. Every encrypted result is decrypted and checked.
- Lathe compiles with its defaults: 128 bits of security, and a failure probability of 2^-128 for a whole run.
- A *peer* is another library, which is timed on the same machine in the same run. Where no peer does the same work, a
  time is also given in *peer lookups*. One peer lookup is the time of a key switch and a programmable bootstrap (PBS)
  in tfhe-rs, with its default 4-bit parameters. The first benchmark that needs tfhe-rs builds it, in ten minutes.
- A figure that has a goal or a limit shows it in brackets, and says so if it is missed.
- The machines are shared virtual ones, on which a time can move by a quarter between runs. Compare ratios, and not the
  times of different tables."""


def page(results: Sequence[Result]) -> str:
    parts = [INTRODUCTION]
    for section, benchmarks in SECTIONS.items():
        parts.append(f"## {section}")
        for benchmark in benchmarks:
            parts += _paragraphs(benchmark, [each for each in results if each.benchmark == benchmark.name])
    return "\n\n".join(parts) + "\n"


def _paragraphs(benchmark: Benchmark, results: Sequence[Result]) -> Iterator[str]:
    yield f"### {benchmark.title}"
    yield benchmark.description()
    needs = f" It needs {benchmark.needs}." if benchmark.needs else ""
    yield f"`{benchmark.command}` takes {benchmark.duration}.{needs}"
    if results:
        rows = [each.row for each in results]
        yield markdown(rows)
        yield " ".join(map(str, filter(None, [summary(rows, benchmark.mean_goal), _origins(results)])))


def _origins(results: Sequence[Result]) -> str:
    """Says which processor and which peers gave the rows."""
    sentences, processors = [], dict.fromkeys(each.processor for each in results)
    for processor in processors:
        own = [each for each in results if each.processor == processor]
        cases = _listed([f"`{case}`" for case in dict.fromkeys(each.case for each in own)])
        peers = _listed(sorted({each.row.peer for each in own} - {""}))
        subject = "These figures" if len(processors) == 1 else f"The figures for {cases}"
        sentences.append(f"{subject} were measured on {processor}{f', beside {peers}' if peers else ''}.")
    return " ".join(sentences)


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
