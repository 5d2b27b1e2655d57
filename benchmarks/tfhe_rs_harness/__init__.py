"""Builds the Rust program beside this file against the tfhe crate, and asks it for measurements."""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CRATE = Path(__file__).parent
VERSION = "tfhe 1.8.2"


@dataclass(frozen=True)
class Harness:
    program: Path

    def ask(self, command: str, **request: Any) -> Any:
        text = json.dumps({"command": command, **request})
        return json.loads(
            subprocess.run([self.program], input=text, stdout=subprocess.PIPE, text=True, check=True).stdout
        )


def add_target_option(parser: argparse.ArgumentParser) -> None:
    text = "Cargo's build folder; the first build there takes about ten minutes"
    parser.add_argument("--target-dir", type=Path, default=CRATE / "target", help=text)


@contextmanager
def built(target: Path, source: str = "", constants: Sequence[str] = ()) -> Iterator[Harness]:
    """Requests refer to `constants` by their index. `source` defines those that the crate does not."""
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(
            CRATE, Path(folder, "harness"), ignore=shutil.ignore_patterns("target"), copy_function=shutil.copy
        )
        entries = ", ".join(f"{constant}.into()" for constant in constants)
        listing = f"pub fn all() -> Vec<tfhe::shortint::parameters::AtomicPatternParameters> {{ vec![{entries}] }}"
        (copy / "src" / "sets.rs").write_text(
            f"#![allow(unused_imports, dead_code)]\n{source}\n{listing}\n", encoding="utf-8"
        )
        command = ["cargo", "build", "--release", "--locked", "--target-dir", str(target.resolve())]
        subprocess.run(command, cwd=copy, env={**os.environ, "RUSTFLAGS": "-C target-cpu=native"}, check=True)
        yield Harness(Path(shutil.copy(target / "release" / "tfhe-rs-harness", folder)))


def processor() -> str:
    details = Path("/proc/cpuinfo").read_text(encoding="utf-8") if Path("/proc/cpuinfo").exists() else ""
    name = re.search(r"model name\s*: (.*)", details)
    return f"{name[1]}, {'AVX-512' if 'avx512f' in details else 'AVX2'}" if name else platform.processor()
