"""Sees neither the genotypes nor the model: `python evaluator.py SHARED`."""

import sys
from pathlib import Path

import lathe


def evaluate(shared: Path) -> None:
    program, keys, genotypes, model = (
        lathe.load(shared / name) for name in ("program.lathe", "evaluation.key", "genotypes.lathe", "model.lathe")
    )
    program.evaluate(keys, genotypes, model).save(shared / "phenotypes.lathe")


if __name__ == "__main__":
    evaluate(Path(sys.argv[1]))
