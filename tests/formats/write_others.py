"""Writes the samples of the text formats and of the service's data folder, if no folder has them yet."""

import json
import signal
import sys
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.commands import lathe_command
from support.servers import serving
from write import fitted_model, real

import lathe
from lathe.compiler.reals.functions import FUNCTIONS
from lathe.datasets.profiles import profile
from lathe.service.database import MIGRATIONS

HERE = Path(__file__).resolve().parent
ROOT, TEXTS, DATA = HERE.parents[1], HERE / "json-2", HERE / f"service-{len(MIGRATIONS)}"
OWNER = "the-owner-of-the-sample-data-folder"
COMMANDS = {
    "graph.json": ["trace", ROOT / "examples" / "score.py"],
    "set.json": ["optimize", "--precision", 12, "--norm", 5],
    "set-tfhe-rs.json": ["optimize", "--precision", 4, "--norm", 5, "--target", "tfhe-rs", "--p-fail", "2^-64"],
    "export.rs": ["export", HERE / "json-1" / "set-tfhe-rs.json"],
    "export-ks32.json": ["export", HERE / "json-1" / "set-tfhe-rs.json", "--ks32"],
    "curve.csv": ["curve", "--precision", "1..2", "--norm", 1, "--pattern", "ks-pbs"],
    "front.csv": ["front", "--precision", 1, "--pattern", "ks-free"],
    "set-ring-switch.json": ["optimize", "--precision", 3, "--pattern", "ks-pbs", "--bound", "ks_degree=32"],
    "set-slots.json": ["optimize", "--precision", 4, "--pattern", "slots"],
    "sets.json": ["optimize", "--graph", TEXTS / "lookups.json", "--target", "tfhe-rs", "--max-keys", 2],
}
LOOKUPS = {
    "bits": {"precision": 1, "count": 5000},
    "score": {"precision": 6, "count": 20, "reads": {"bits": 8, "input": 1.5}},
}
STEP = {
    "inputs": {name: {"low": 0, "high": 7} for name in ("total", "item", "factor")},
    "nodes": {
        "scaled": {"op": "mul", "args": ["item", "factor"]},
        "sum": {"op": "add", "args": ["total", "scaled"]},
        "next": {"op": "mod", "args": ["sum", 8]},
    },
    "outputs": {"carry": "next", "y": "total"},
}
SCANS = {
    "inputs": {"x": {"low": 0, "high": 7, "lows": [0, 1, 2], "highs": [3, 7, 7], "shape": [3]}},
    "bodies": {"step": STEP},
    "nodes": {
        "loop": {"op": "scan", "args": [1, "x", 3], "body": "step", "carries": 1, "sliced": 1, "length": 3},
        "last": {"op": "result", "args": ["loop"], "index": 0},
        "earlier": {"op": "result", "args": ["loop"], "index": 1},
        "backwards": {"op": "view", "args": ["earlier"], "offset": 2, "shape": [3], "strides": [-1]},
        "large": {"op": "gt", "args": ["x", 3], "kind": "boolean"},
        "assumed": {"op": "assume", "args": ["x"], "low": 1, "high": 6, "lows": [1, 2, 3], "highs": [3, 5, 6]},
    },
    "outputs": {name: name for name in ("last", "backwards", "large", "assumed")},
}
ON_REALS = {
    **{op: {"args": ["v"]} for op in ("neg", "abs", "sum", "smallest", "largest", "argmin", "argmax", "sort")},
    **{op: {"args": ["v"]} for op in ("cumsum", "cummin", "cummax", "floor", "ceil", "rint", "trunc")},
    **{op: {"args": ["v", "w"]} for op in ("add", "sub", "mul", "min", "max", "lt", "le", "gt", "ge", "eq", "ne")},
    **{op: {"args": ["v", "constant"]} for op in ("div", "matmul", "correlate")},
    **{op: {"args": ["v"], "axes": [0], "divisor": 2} for op in ("var", "std", "norm")},
    **{op: {"args": ["v", "i"]} for op in ("index", "choose")},
    **{op: {"args": ["big" if op == "arccosh" else "small"]} for op in FUNCTIONS},
    "constant": {"value": [0.5, -2.0, 1.25]},
    "pow": {"args": ["v", 2]},
    "where": {"args": ["i", "v", "w"]},
    "float": {"args": ["i"]},
    "lookup": {"args": ["i"], "value": [9.0, 0.1, 0.7, -0.3], "start": -1},
    "gather": {"args": [0.5, "v"], "indices": [3, 0]},
    "reshape": {"args": ["v"], "shape": [3, 1]},
    "transpose": {"args": ["reshape"], "axes": [1, 0]},
    "concatenate": {"args": ["v", "w"], "axis": 0},
    "view": {"args": ["v"], "offset": 2, "shape": [2], "strides": [-2]},
}
REALS = {
    "tolerance": 0.05,
    "inputs": {
        **{name: {"real": True, "low": -2, "high": 2, "shape": [3]} for name in "vw"},
        "small": {"real": True, "low": 0.25, "high": 0.75},
        "big": {"real": True, "low": 1.5, "high": 2},
        "i": {"low": 0, "high": 2},
    },
    "nodes": {op: {"real": True, "op": op} | fields for op, fields in ON_REALS.items()},
    "outputs": {op: op for op in ON_REALS},
}


def as_graph(fields):
    return json.dumps({"format": "lathe-graph", "version": 1} | fields) + "\n"


def quantized_model():
    fitted, features = fitted_model()
    return str(lathe.trace(fitted, calibration=features, bits=3))


def some_points(name, kept):
    table = json.loads((ROOT / "datasets" / name).read_text("utf-8"))
    return json.dumps(table | {"points": kept(table["points"])}) + "\n"


def one_for_each_secret(points):
    return [*{point["secret"]: point for point in points}.values()]


def long_blocks(points):
    return [point for point in points if point["secret"] in ("block-7", "block-8") and point["dimension"] == 630]


def is_missing(name):
    return not any(HERE.glob(f"json-*/{name}"))


def write_data_folder():
    """A guest has uploaded its own keys and run a job. The folder keeps the owner's and the guest's tokens, as toys."""
    warnings.simplefilter("ignore")
    sample = HERE / "version-2" / "reals"
    program, keys, inputs = (lathe.load(sample / name) for name in ("program", "evaluation.key", "inputs"))
    DATA.mkdir()
    (DATA / "tokens").write_text(OWNER, "utf-8")
    with serving("--data", DATA, "--tokens", DATA / "tokens") as server, lathe.Server(server.url, OWNER) as owner:
        made = owner.guest_token(program)
        (DATA / "guest-token").write_text(made.token, "utf-8")
        with lathe.Server(server.url, made.token) as guest:
            guest.result(guest.submit(made.program, keys, inputs))
        server.process.send_signal(signal.SIGINT)
        server.process.wait()


TEXT_WRITERS = {
    "profile.json": profile("lathe").as_text,
    "security.json": lambda: some_points("security-large-moduli.json", lambda points: points[:6]),
    "security-secrets.json": lambda: some_points("security.json", one_for_each_secret),
    "profile-ring-switch.json": profile("lathe").as_text,
    "security-long-blocks.json": lambda: some_points("security.json", long_blocks),
    "lookups.json": lambda: json.dumps({"lookups": LOOKUPS}) + "\n",
    "scans.json": lambda: as_graph(SCANS),
    "reals.json": lambda: as_graph(REALS),
    "fixed-point.json": lambda: str(lathe.trace(real, tolerance=0.1)),
    "model.json": quantized_model,
}

if __name__ == "__main__":
    TEXTS.mkdir(exist_ok=True)
    for name in filter(is_missing, TEXT_WRITERS):
        (TEXTS / name).write_text(TEXT_WRITERS[name](), "utf-8")
    if not DATA.exists():
        write_data_folder()
    for name in filter(is_missing, COMMANDS):
        outcome = lathe_command(*COMMANDS[name], "-o", TEXTS / name)
        assert outcome.status == 0, outcome.err
