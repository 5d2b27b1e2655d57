"""Runs JavaScript in Node with the npm package, which is built apart from Lathe and may be absent."""

import json
import shutil
import subprocess

import pytest

from lathe.service.app import PAGE

PACKAGE = PAGE / "client"
needs_client = pytest.mark.skipif(
    not (PACKAGE / "runtime_bg.wasm").exists(), reason="the browser's client is not built; see docs/browser.md"
)
_PRELUDE = """
import assert from "node:assert/strict";
import { readFileSync as read, writeFileSync as write } from "node:fs";
import { Client, LatheError, Server } from "lathe-client";
const given = JSON.parse(read(0, "utf8"));
const give = (value) => console.log(JSON.stringify(value, (_, each) => (typeof each === "bigint" ? `${each}n` : each)));
"""


def node(folder, script, /, prelude=_PRELUDE, **given):
    """Runs a module in a folder that has the package installed, and returns the JSON that it prints."""
    if not shutil.which("node"):
        pytest.skip("there is no Node on PATH")
    shutil.copytree(PACKAGE, folder / "node_modules" / "lathe-client", dirs_exist_ok=True)
    command = ["node", "--input-type=module", "--eval", prelude + script]
    done = subprocess.run(command, cwd=folder, input=json.dumps(given, default=str), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout or "null")
