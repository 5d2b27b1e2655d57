"""Builds and runs the program that times the tfhe crate, whose source lies beside the repository."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Record = dict[str, Any]
SOURCE = Path(__file__).resolve().parents[2] / "shared" / "peers" / "tfhe-rs"
SHAPE = (
    "lwe_dimension",
    "glwe_dimension",
    "polynomial_size",
    "pbs_base_log",
    "pbs_level",
    "ks_base_log",
    "ks_level",
)


def output(*command: object, **environment: str) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, env=os.environ | environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def build(source: Path, folder: Path) -> None:
    """In a copy, since Cargo writes beside the manifest."""
    shutil.copytree(source, folder, dirs_exist_ok=True)
    places = "--manifest-path", folder / "Cargo.toml", "--target-dir", folder / "target"
    output("cargo", "build", "--release", *places, RUSTFLAGS="-C target-cpu=native")


@dataclass(frozen=True)
class Peer:
    program: Path

    def shape(self, name: str) -> dict[str, int]:
        sets = {
            record["set"]: record["params"] for record in map(json.loads, output(self.program, "params").splitlines())
        }
        numbers = dict(re.findall(r"(\w+): \w+\((\d+)\)", sets[name]))
        return {field: int(numbers[field]) for field in SHAPE}

    def run(self, *arguments: object) -> Record:
        record: Record = json.loads(output(self.program, *arguments, PEER_SECS="1"))
        if not record.get("correct", True):
            sys.exit(f"the peer gave a wrong result for {arguments}")
        return record

    def lookup_seconds(self) -> float:
        """Times one key switch and bootstrap at the peer's default 4-bit set, which is the unit of several goals."""
        return float(self.run("shortint", "2_2")["lut_ms_min"]) / 1000

    def core(self, name: str, *options: object) -> Record:
        return self.run("core", *self.shape(name).values(), *options)

    def integers(self) -> dict[str, Record]:
        """By names such as FheUint8_add. The peer checks each result, and fails if one is wrong."""
        records = map(json.loads, output(self.program, "integer", PEER_SECS="0.5").splitlines())
        return {record["set"]: record for record in records}


def add_peer_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--source", type=Path, default=SOURCE, help="the peer's crate")
    parser.add_argument("--build-dir", type=Path, default=Path.home() / ".cache" / "lathe" / "tfhe-rs-peer")
    parser.add_argument("--no-build", action="store_true", help="use the program that the build folder holds")


def peer_from(parser: argparse.ArgumentParser, options: argparse.Namespace) -> Peer:
    peer = Peer(options.build_dir / "target" / "release" / "peer")
    if not (needed := peer.program if options.no_build else options.source).exists():
        parser.error(f"{needed} does not exist")
    if not options.no_build:
        build(options.source, options.build_dir)
    return peer
