"""The size of the WebAssembly, and its time to make a workload's keys beside the native code's on one thread.

    bash backend/wasm/build
    python benchmarks/browser.py [NAME ...]

Each side makes a key set and writes its files. Times are the least CPU time of several rounds, which alternate. The
WebAssembly runs in a new Node process each round, so its time includes being compiled, as on a first visit. Exits with
status 1 if it is 1 MB gzipped, or takes five times the native time.
"""

import argparse
import gzip
import runpy
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from scoreboard import Scoreboard
from trials import WORKLOADS, cpu_time

import lathe
from lathe.optimizer.quantities import format_bytes, format_seconds
from lathe.service.app import PAGE

ROUNDS, MOST_BYTES, MOST_RATIO = 5, 1_000_000, 5
KEYGEN = """
import { readFileSync, writeFileSync } from "node:fs";
const [entry, folder] = process.argv.slice(1);
const client = await (await import(entry)).Client.load(readFileSync(`${folder}/client`));
const start = process.cpuUsage();
for (const [name, file] of Object.entries(client.keygen())) writeFileSync(`${folder}/${name}.key`, file);
const { user, system } = process.cpuUsage(start);
console.log((user + system) / 1e6);
"""


def native_seconds(program: lathe.Program) -> float:
    with TemporaryDirectory() as folder:
        start = cpu_time()
        program.keygen(threads=1).save(folder)
        return cpu_time() - start


def wasm_seconds(package: Path, folder: Path) -> float:
    command = ["node", "--input-type=module", "--eval", KEYGEN, (package / "node.js").as_uri(), str(folder)]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["life"])
    parser.add_argument("--package", type=Path, default=PAGE / "client")
    options, board = parser.parse_args(), Scoreboard()
    module = (options.package / "runtime_bg.wasm").read_bytes()
    zipped = len(gzip.compress(module))
    print(f"The WebAssembly takes {format_bytes(len(module))}, and {format_bytes(zipped)} gzipped.")
    board.require(zipped < MOST_BYTES, f"it is over {format_bytes(MOST_BYTES)} gzipped")
    board.table("Workload", "Evaluation keys", "Native", "WebAssembly", "Ratio")
    for name in options.names:
        program = lathe.compile(runpy.run_path(str(WORKLOADS / "programs.py"))[name])
        with TemporaryDirectory() as scratch:
            program.client.save((folder := Path(scratch)) / "client")
            rounds = [(native_seconds(program), wasm_seconds(options.package.resolve(), folder)) for _ in range(ROUNDS)]
            size = (folder / "evaluation.key").stat().st_size
        native, wasm = map(min, zip(*rounds, strict=True))
        board.row(name, format_bytes(size), format_seconds(native), format_seconds(wasm), f"{wasm / native:.1f}×")
        board.require(wasm < MOST_RATIO * native, f"{name}'s keys take over {MOST_RATIO} times the native time")
    return board.status()


if __name__ == "__main__":
    raise SystemExit(main())
