"""Holds the decision trees, and has only the public key: `python model_owner.py PRIVATE SHARED`."""

import json
import sys
from pathlib import Path

from study import Study
from trees import tabulate

import lathe


def encrypt(private: Path, shared: Path) -> None:
    study, trees = Study.load(shared), json.loads((private / "trees.json").read_text("utf-8"))
    tables = {name: tabulate(tree, study.selected[name]) for name, tree in trees.items()}
    program = lathe.load(shared / "program.lathe")
    program.encrypt(lathe.load(shared / "public.key"), **tables).save(shared / "model.lathe")


if __name__ == "__main__":
    encrypt(*map(Path, sys.argv[1:]))
