"""A compiled program, as it is stored: an FHE graph, its parameter sets, and what they were chosen to meet."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from lathe.compiler import storage
from lathe.compiler.bgv.program import BgvProgram
from lathe.compiler.graph.arrays import Values
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.key_specification import KeySpecification, specification
from lathe.compiler.program.secrets import part_of
from lathe.compiler.program.simulator import simulate
from lathe.compiler.program.stored import StoredProgram
from lathe.compiler.storage import Record
from lathe.optimizer.demand import Demand
from lathe.optimizer.errors import InputError
from lathe.optimizer.goal import Goal
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.verdict import insecurities, problems, rated

if TYPE_CHECKING:
    from lathe.compiler.program.demands import Demands
    from lathe.optimizer.joint import JointDemand


class Search(Record):
    """How far the compiler looked."""

    lower_bound: Annotated[float, Field(ge=0)]
    """In its cost model. However the classes of its lookups share parameter sets, they cost no less. 0 if unknown."""
    cut_short: tuple[str, ...]
    """The searches that stopped at a limit on their effort."""


class NoiseLimits(Record):
    """In turns. The noise of an output passes these far more rarely than its program may fail."""

    whole: Annotated[float, Field(ge=0)]
    compressed: Annotated[float, Field(ge=0)] | None = None


class CompiledProgram(StoredProgram):
    graph: FheGraph
    parameter_sets: tuple[Parameters, ...]
    """One for each part of the graph."""
    keys: KeySpecification
    output_log2_std: dict[str, float | None]
    """A bound on the noise of each output's ciphertexts, or None if they have none."""
    noise_limits: dict[str, NoiseLimits]
    search: Search | None = None
    """None if the parameters were given."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.keys != specification(self.graph, *self.parameter_sets):
            raise InputError("its keys are not those of its parameters")
        self._check_ports(self.graph.inputs, self.graph.public, self.graph.outputs)
        if not set(self.output_log2_std) == set(self.noise_limits) == set(self.graph.outputs):
            raise InputError("its outputs are not those of its graph")
        for name, result in self.graph.outputs.items():
            if (
                result.compression
                and result.compression.packed
                and not self.keys.traces(self.graph.output_secrets[name])
            ):
                raise InputError(f"output {name} cannot be packed without a trace key")
        return self

    @property
    def parameters(self) -> Parameters:
        """The first set."""
        return self.parameter_sets[0]

    def set_of(self, name: str) -> Parameters:
        """The set that an input is encrypted under."""
        return self.parameter_sets[part_of(self.graph.input_secrets[name])]

    def sent_words(self, name: str) -> int:
        """Of an input under the secret key, where a seed stands for the masks."""
        port, p = self.graph.inputs[name], self.set_of(name)
        padded = -(-port.rows // p.polynomial_size) * p.polynomial_size
        ggsw = (p.glwe_dimension + 1) * p.cbs_level * p.polynomial_size
        return {"lwe": port.rows, "glwe": padded, "packed-ggsw": padded * p.cbs_level, "ggsw": port.rows * ggsw}[
            port.form
        ]

    @property
    def goal(self) -> Goal:
        return replace(super().goal, reproducible=self.keys.reproducible)

    def simulate(self, values: Mapping[str, Values]) -> dict[str, Values]:
        return simulate(self.graph, values)

    @cached_property
    def demands(self) -> "Demands":
        from lathe.compiler.program.demands import Demands  # It needs SciPy's sparse arrays, and running does not.

        return Demands(self.graph)

    @property
    def joint_demand(self) -> "JointDemand":
        """Derived from the operations alone, so that nothing stored has to be believed."""
        return self.demands.joint([each.circuit_bootstrap for each in self.parameter_sets])

    def demand(self) -> Demand:
        """Of a program that has one parameter set."""
        (demand,) = self.joint_demand.parts
        return demand

    def insecurities(self) -> list[str]:
        return insecurities(rated(problems(*self.parameter_sets)), self.requirements.security)


AnyProgram = CompiledProgram | BgvProgram


def load_program(path: str | Path) -> AnyProgram:
    return storage.load(path, "program", CompiledProgram, BgvProgram)


def open_program(path: str | PathLike[str]) -> AnyProgram:
    """For a user, who is warned if newer tables fail its keys."""
    program = load_program(fspath(path))
    if problem := program.insecurity():
        warnings.warn(f"{fspath(path)} is not as secure as it was compiled to be: {problem}", stacklevel=3)
    return program
