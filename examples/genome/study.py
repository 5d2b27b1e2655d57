"""What all three parties know: the shape of the study, the features that each phenotype reads, and the program."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import lathe

FORMS = ("glwe", "packed-ggsw", "ggsw")
PHENOTYPES = {"trait0": 255, "trait1": 255, "trait2": 255, "condition0": 1, "condition1": 1}
"""The highest value of each. Three are measurements in fixed point, and two are yes or no."""


@dataclass(frozen=True)
class Study:
    people: int
    features: int
    selected: dict[str, list[int]]
    """For each phenotype, the features that its table reads. A feature is 0, 1 or 2, and takes two bits."""
    form: str
    """How the genotypes are sent."""

    @classmethod
    def load(cls, folder: Path) -> "Study":
        return cls(**json.loads((folder / "study.json").read_text("utf-8")))

    def save(self, folder: Path) -> None:
        (folder / "study.json").write_text(json.dumps(asdict(self)), "utf-8")

    @property
    def sent(self) -> NDArray[np.int64]:
        """The features that are encrypted. A GGSW ciphertext for each bit is too large for any but those in use."""
        return np.unique(list(self.selected.values())) if self.form == "ggsw" else np.arange(self.features)

    def compile(self) -> lathe.Program:
        tables = {name: lathe.Int(0, PHENOTYPES[name], 4 ** len(read)) for name, read in self.selected.items()}

        @lathe.function(genotypes=lathe.Int(0, 2, (self.people, len(self.sent))), **tables)
        def phenotypes(genotypes, **model):
            found = {}
            for name, read in self.selected.items():
                index = genotypes[:, self.sent.searchsorted(read)] @ 4 ** np.arange(len(read))
                found[name] = model[name][index]
            return found

        return lathe.compile(phenotypes, send={"genotypes": self.form}, public_key=True)
