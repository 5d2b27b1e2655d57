"""Writes the samples of the text formats and of the service's data folder, if they are missing."""

import json
import signal
import sys
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.commands import lathe_command
from support.servers import serving

import lathe
from lathe.datasets.profiles import profile

HERE = Path(__file__).resolve().parent
ROOT, TEXTS, DATA = HERE.parents[1], HERE / "json-1", HERE / "service-1"
COMMANDS = {
    "graph.json": ["trace", ROOT / "examples" / "score.py"],
    "set.json": ["optimize", "--precision", 12, "--norm", 5],
    "set-tfhe-rs.json": ["optimize", "--precision", 4, "--norm", 5, "--target", "tfhe-rs", "--p-fail", "2^-64"],
    "export.rs": ["export", TEXTS / "set-tfhe-rs.json"],
    "export-ks32.json": ["export", TEXTS / "set-tfhe-rs.json", "--ks32"],
    "curve.csv": ["curve", "--precision", "1..2", "--norm", 1, "--pattern", "ks-pbs"],
    "front.csv": ["front", "--precision", 1, "--pattern", "ks-free"],
}


def some_points(name, kept):
    table = json.loads((ROOT / "datasets" / name).read_text("utf-8"))
    return json.dumps(table | {"points": kept(table["points"])}) + "\n"


if __name__ == "__main__":
    TEXTS.mkdir(exist_ok=True)
    for name, command in COMMANDS.items():
        if not (TEXTS / name).exists():
            outcome = lathe_command(*command, "-o", TEXTS / name)
            assert outcome.status == 0, outcome.err
    texts = {
        "profile.json": profile("lathe").as_text(),
        "security.json": some_points("security-large-moduli.json", lambda points: points[:6]),
        "security-secrets.json": some_points("security.json", lambda rows: [*{p["secret"]: p for p in rows}.values()]),
    }
    for name, text in texts.items():
        if not (TEXTS / name).exists():
            (TEXTS / name).write_text(text, "utf-8")
    if not DATA.exists():
        warnings.simplefilter("ignore")
        sample = HERE / "version-1" / "pbs-ks"
        program, keys, inputs = (lathe.load(sample / name) for name in ("program", "evaluation.key", "inputs"))
        with serving("--data", DATA) as server, lathe.Server(server.url, "") as client:
            client.result(client.submit(program, keys, inputs))
            server.process.send_signal(signal.SIGINT)
            server.process.wait()
