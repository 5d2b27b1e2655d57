"""Writes the samples of the JSON formats and of the service's data folder, if they are missing."""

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

if __name__ == "__main__":
    if not TEXTS.exists():
        TEXTS.mkdir()
        lathe_command("trace", ROOT / "examples" / "score.py", "-o", TEXTS / "graph.json")
        lathe_command("optimize", "--precision", 12, "--norm", 5, "-o", TEXTS / "set.json")
        (TEXTS / "profile.json").write_text(profile("lathe").as_text(), "utf-8")
        table = json.loads((ROOT / "datasets" / "security-large-moduli.json").read_text("utf-8"))
        (TEXTS / "security.json").write_text(json.dumps(table | {"points": table["points"][:6]}) + "\n", "utf-8")
    if not DATA.exists():
        warnings.simplefilter("ignore")
        sample = HERE / "version-1" / "pbs-ks"
        program, keys, inputs = (lathe.load(sample / name) for name in ("program", "evaluation.key", "inputs"))
        with serving("--data", DATA) as server, lathe.Server(server.url, "") as client:
            client.result(client.submit(program, keys, inputs))
            server.process.send_signal(signal.SIGINT)
            server.process.wait()
