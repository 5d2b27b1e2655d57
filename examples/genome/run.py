"""Genome inference on synthetic data, after chapter 5 of Guimarães's thesis.

By default, 200 people have 20,390 features each. Each of five phenotypes is a secret decision tree on 11 features of
two bits, held as a table of 2^22 entries. The data owner has the genotypes and the secret key, the model owner has the
trees and the public key, and the evaluator has only their files. This script runs each party as a process of its own,
and compares what the data owner decrypts with the trees' plain decisions.

`--people 4 --features 100 --selected 4` gives a small study.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from study import FORMS, PHENOTYPES, Study
from trees import decide, random_tree


def invent(sizes: argparse.Namespace, form: str, data: Path, model: Path, shared: Path) -> dict[str, list[int]]:
    """Gives each party its files, and returns the right results."""
    random = np.random.default_rng(2022)
    selected = {name: random.choice(sizes.features, sizes.selected, replace=False).tolist() for name in PHENOTYPES}
    Study(sizes.people, sizes.features, selected, form).save(shared)
    frequencies = random.uniform(0.05, 0.5, sizes.features)
    genotypes = random.binomial(2, frequencies, (sizes.people, sizes.features)).astype(np.uint8)
    np.save(data / "genotypes.npy", genotypes)
    trees = {name: random_tree(random, selected[name], highest) for name, highest in PHENOTYPES.items()}
    (model / "trees.json").write_text(json.dumps(trees), "utf-8")
    return {name: [decide(tree, person) for person in genotypes] for name, tree in trees.items()}


def step(title: str, script: str, *arguments: object) -> None:
    measure, party = (Path(__file__).with_name(name) for name in ("measure.py", script))
    if subprocess.run([sys.executable, measure, title, party, *map(str, arguments)]).returncode:
        sys.exit(f"{script} failed")


def infer(sizes: argparse.Namespace, form: str, folder: Path) -> bool:
    data, model, shared = folders = [folder / name for name in ("data-owner", "model-owner", "shared")]
    for each in folders:
        each.mkdir()
    expected = invent(sizes, form, data, model, shared)
    print(f"Genotypes sent as {form}", flush=True)
    step("the data owner encrypts", "data_owner.py", "encrypt", data, shared)
    step("the model owner encrypts", "model_owner.py", model, shared)
    step("the evaluator evaluates", "evaluator.py", shared)
    step("the data owner decrypts", "data_owner.py", "decrypt", data, shared)
    for name in ("evaluation.key", "genotypes.lathe", "model.lathe"):
        print(f"  {name:<26}{(shared / name).stat().st_size / 1e6:9,.1f} MB")
    found = json.loads((data / "phenotypes.json").read_text("utf-8"))
    right = sum(
        all(found[name][person] == expected[name][person] for name in expected) for person in range(sizes.people)
    )
    print(f"  {right} of {sizes.people} people have all their plain results", flush=True)
    return right == sizes.people


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--send", nargs="+", choices=FORMS, default=FORMS, help="how the genotypes are sent")
    parser.add_argument("--people", type=int, default=200)
    parser.add_argument("--features", type=int, default=20_390)
    parser.add_argument("--selected", type=int, choices=range(1, 12), default=11, help="features for each phenotype")
    sizes, right = parser.parse_args(), True
    if sizes.people < 1 or sizes.features < sizes.selected:
        parser.error("there must be a person, and at least as many features as are selected")
    for form in sizes.send:
        with TemporaryDirectory() as folder:
            right &= infer(sizes, form, Path(folder))
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
