"""Holds the genotypes and the secret key: `python data_owner.py encrypt|decrypt PRIVATE SHARED`."""

import json
import sys
from pathlib import Path

import numpy as np
from study import Study

import lathe


def encrypt(private: Path, shared: Path) -> None:
    study = Study.load(shared)
    program = study.compile()
    keys = program.keygen()
    keys.secret.save(private / "secret.key")
    program.save(shared / "program.lathe")
    keys.public.save(shared / "public.key")
    keys.evaluation.save(shared / "evaluation.key")
    genotypes = np.load(private / "genotypes.npy")[:, study.sent]
    program.encrypt(keys, genotypes=genotypes).save(shared / "genotypes.lathe")


def decrypt(private: Path, shared: Path) -> None:
    program = lathe.load(shared / "program.lathe")
    found = program.decrypt(lathe.load(private / "secret.key"), lathe.load(shared / "phenotypes.lathe"))
    (private / "phenotypes.json").write_text(json.dumps({name: each.tolist() for name, each in found.items()}), "utf-8")


if __name__ == "__main__":
    {"encrypt": encrypt, "decrypt": decrypt}[sys.argv[1]](*map(Path, sys.argv[2:]))
