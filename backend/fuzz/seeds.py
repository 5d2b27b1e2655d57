"""Writes the samples of tests/formats into a folder for each fuzz target, in the form that `src/lib.rs` reads."""

import json
import sys
from pathlib import Path

SAMPLES = Path(__file__).resolve().parents[2] / "tests" / "formats"


def seed(target: str, name: str, content: bytes) -> None:
    (folder := Path(sys.argv[1], target)).mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content)


for path in SAMPLES.glob("version-*/*/*"):
    stored, name = path.read_bytes(), "-".join(path.parts[-3:])
    end = 16 + int.from_bytes(stored[8:16], "little")
    header = json.loads(stored[16:end])
    target = "programs" if header["kind"] in ("program", "client") else "keys_and_ciphertexts"
    seed(target, name, stored[16:end] + b"\0" + stored[end + 32 : -32])
    if header["kind"] == "program":
        seed(
            "graphs",
            name,
            json.dumps(header["content"]["assumptions"] or header["content"]["graph"]["public"]).encode(),
        )
for path in SAMPLES.glob("json-*/*.json"):
    if b"lathe-graph" in path.read_bytes():
        seed("graphs", "-".join(path.parts[-2:]), path.read_bytes())
