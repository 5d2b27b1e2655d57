"""Builds and runs the two Rust programs that use the tfhe crate.

`tfhe_rs_timer` times the crate, and is built once. `tfhe_rs_harness` runs the parameter sets that Lathe exports, and is
built again with each group of sets. They share a build folder, so that one build of the crate can serve both.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.runner.cases import AbsentError, Options

TFHE_RS = "tfhe-rs 1.8.2"
"""Both manifests pin this version."""
TIMER, HARNESS = (Path(__file__).with_name(name) for name in ("tfhe_rs_timer", "tfhe_rs_harness"))
TIMER_SOURCES = ("Cargo.toml", "Cargo.lock", "src/main.rs")


def run_timer(options: Options, *arguments: object, seconds: float = 1) -> list[dict[str, Any]]:
    """Returns the timer's records. It repeats each measurement for that many seconds, and checks its own results."""
    command, environment = [timer(options), *map(str, arguments)], os.environ | {"PEER_SECS": str(seconds)}
    lines = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    records = list(map(json.loads, lines))
    if not all(record.get("correct", True) for record in records):
        raise RuntimeError(f"tfhe-rs gave a wrong result for {arguments}")
    return records


@cache
def peer_lookup(options: Options) -> float:
    """Times one key switch and PBS at the crate's default 4-bit set, which is the unit of several goals."""
    return float(run_timer(options, "shortint", "2_2")[0]["lut_ms_min"]) / 1000


def timer(options: Options) -> Path:
    """Returns the path of the timer, and builds it first if it is missing or its sources have changed."""
    folder, program = options.build_dir, options.build_dir / "target" / "release" / "peer"
    sources = {folder / name: (TIMER / name).read_bytes() for name in TIMER_SOURCES}
    if program.exists() and all(copy.exists() and copy.read_bytes() == text for copy, text in sources.items()):
        return program
    _require_cargo()
    program.unlink(missing_ok=True)  # An interrupted build must not leave the old program beside the new sources.
    for copy, text in sources.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(text)
    _build(folder, options)
    return program


@contextmanager
def harness(options: Options, source: str = "", constants: Sequence[str] = ()) -> Iterator[Callable[..., Any]]:
    """Builds the harness, and yields a function that sends it a command and returns its reply.

    Commands refer to the parameter sets in `constants` by their index. `source` defines those that the crate does not.
    """
    _require_cargo()
    with TemporaryDirectory() as folder:
        copy = shutil.copytree(
            HARNESS, Path(folder, "harness"), ignore=shutil.ignore_patterns("target"), copy_function=shutil.copy
        )
        entries = ", ".join(f"{constant}.into()" for constant in constants)
        listing = f"pub fn all() -> Vec<tfhe::shortint::parameters::AtomicPatternParameters> {{ vec![{entries}] }}"
        (copy / "src" / "sets.rs").write_text(f"#![allow(unused_imports, dead_code)]\n{source}\n{listing}\n", "utf-8")
        _build(copy, options)
        program = shutil.copy(options.build_dir / "target" / "release" / "tfhe-rs-harness", folder)

        def ask(command: str, **request: Any) -> Any:
            text = json.dumps({"command": command, **request})
            return json.loads(
                subprocess.run([program], input=text, stdout=subprocess.PIPE, text=True, check=True).stdout
            )

        yield ask


def _require_cargo() -> None:
    if not shutil.which("cargo"):
        raise AbsentError("building tfhe-rs needs Cargo")


def _build(crate: Path, options: Options) -> None:
    command = ["cargo", "build", "--release", "--locked", "--target-dir", str(options.build_dir.resolve() / "target")]
    subprocess.run(command, cwd=crate, env=os.environ | {"RUSTFLAGS": "-C target-cpu=native"}, check=True)
