"""A compiled program, as it is stored: an FHE graph, its parameter sets, and what they were chosen to meet."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from math import prod
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from lathe.compiler import storage
from lathe.compiler.graph import Graph, Int, Returns, evaluate
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.assumptions import assumed_of
from lathe.compiler.graph.model import check_returns
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.key_specification import KeySpecification, specification
from lathe.compiler.program.secrets import part_of
from lathe.compiler.program.simulator import simulate
from lathe.compiler.storage import Record
from lathe.datasets.profiles import Profile
from lathe.errors import require
from lathe.optimizer.bgv.assessment import ResultNoise, check_fit, result_noises
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.goal import CostName, Goal
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.verdict import AnyParameters, insecurities, problems, rated, unproven

if TYPE_CHECKING:
    from lathe.compiler.program.demands import Demands
    from lathe.optimizer.joint import JointDemand


class Requirements(Record):
    security: Annotated[float, Field(ge=80)]
    log2_p_fail: Annotated[float, Field(lt=0)]
    per_bootstrap: bool
    cost_model: CostName
    profile: Profile | None = None
    """None for the shipped one."""


def requirements_of(goal: Goal) -> Requirements:
    return Requirements(**{field: getattr(goal, field) for field in Requirements.model_fields})


Identity = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]


class Origin(Record):
    """The program that made a result."""

    name: str
    identity: Identity


class Search(Record):
    """How far the compiler looked."""

    lower_bound: Annotated[float, Field(ge=0)]
    """In its cost model. However the classes of its lookups share parameter sets, they cost no less. 0 if unknown."""
    cut_short: tuple[str, ...]
    """The searches that stopped at a limit on their effort."""
    left_out: tuple[str, ...] = ()
    """The kinds of candidate that such a limit left unpriced."""


class NoiseLimits(Record):
    """In turns. The noise of an output passes these far more rarely than its program may fail."""

    whole: Annotated[float, Field(ge=0)]
    compressed: Annotated[float, Field(ge=0)] | None = None


class CompiledProgram(Record):
    name: str
    identity: Identity | None = None
    """The same for every compilation of one source. None if it was built from no source."""
    inputs: dict[str, Int]
    """Secret and public, as declared."""
    returns: Returns
    requirements: Requirements
    assumptions: Graph | None = None
    """The part of the plain graph that checks what its author assumed."""
    graph: FheGraph
    parameter_sets: tuple[Parameters, ...] = ()
    """One for each part of the graph."""
    ring_parameters: BgvParameters | None = None
    """Those of its packed values, if it has any."""
    adder: str | None = None
    """How it adds packed integers that are held in bits, if it does."""
    keys: KeySpecification
    output_log2_std: dict[str, float | None] = Field(default={})
    """A bound on the noise of each output's LWE ciphertexts, or None if they have none."""
    noise_limits: dict[str, NoiseLimits] = Field(default={})
    search: Search | None = None
    """None if the parameters were given."""
    batch: PositiveInt = 1
    """How many cases one run takes. If there are several, they lie along the first axis of every input and output."""
    listing: str | None = Field(default=None, exclude=True, repr=False)
    """The text of the representation that was asked to be shown. It is not stored."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        graph, ports = self.graph, {name: port.declared for name, port in self.graph.inputs.items()}
        if self.assumptions:
            require(self.assumptions.inputs == self.inputs, "its assumptions are about other inputs than its own")
        if self.ring_parameters and graph.ring_size:
            check_fit(self.ring_parameters, graph.computation)
        needed = specification(graph, *self.parameter_sets, ring=self.ring_parameters)
        require(self.keys == needed, "its keys are not those of its parameters")
        declared = self.inputs == ports | graph.public.inputs and ports.keys().isdisjoint(graph.public.inputs)
        require(declared, "its inputs are not those of its graph")
        check_returns(self.returns, graph.outputs)
        shapes = [each.shape for each in self.inputs.values()] + [each.port.shape for each in graph.outputs.values()]
        batched = self.batch == 1 or all(shape[:1] == (self.batch,) for shape in shapes)
        require(batched, "its ports do not have an axis for its batch")
        in_digits = {name for name, result in graph.outputs.items() if not result.port.in_slots}
        require(
            set(self.output_log2_std) == set(self.noise_limits) == in_digits, "its outputs are not those of its graph"
        )
        for name, result in graph.outputs.items():
            if result.compression and result.compression.packed:
                require(
                    self.keys.traces(graph.output_secrets[name]), f"output {name} cannot be packed without a trace key"
                )
        return self

    @property
    def ring(self) -> BgvParameters:
        """The parameters of its packed values, for whoever has one in hand."""
        assert self.ring_parameters
        return self.ring_parameters

    @property
    def sets(self) -> tuple[AnyParameters, ...]:
        """The parameters of every key domain."""
        return (*self.parameter_sets, *filter(None, [self.ring_parameters]))

    @property
    def parameters(self) -> AnyParameters:
        """The first set."""
        return self.sets[0]

    def set_of(self, name: str) -> Parameters:
        """The set that an input is encrypted under."""
        return self.parameter_sets[part_of(self.graph.input_secrets[name])]

    def sent_words(self, name: str) -> int:
        """Counts the words of an input under the secret key, where a seed stands for the masks."""
        port, p = self.graph.inputs[name], self.set_of(name)
        padded = -(-port.rows // p.polynomial_size) * p.polynomial_size
        ggsw = (p.glwe_dimension + 1) * p.cbs_level * p.polynomial_size
        return {"lwe": port.rows, "glwe": padded, "packed-ggsw": padded * p.cbs_level, "ggsw": port.rows * ggsw}[
            port.form
        ]

    def result_bytes(self, compressed: bool = False) -> int:
        graph, words = self.graph, 0
        for name, secret in (graph.compressed_secrets if compressed else graph.output_secrets).items():
            if (result := graph.outputs[name]).port.in_slots:
                words += sum(self.ring.ciphertext_words(graph.states[step]) for step in result.steps)
                continue
            key, rows, form = self.keys.secrets[secret], result.port.rows, compressed and result.compression
            words += prod(form.shape(rows, key.rank, key.size)) if form else rows * (key.dimension + 1)
        return 8 * words

    @property
    def goal(self) -> Goal:
        return Goal(**dict(self.requirements), reproducible=self.keys.reproducible)

    def simulate(self, values: Mapping[str, Values]) -> dict[str, Values]:
        """Runs its operations on checked inputs, without cryptography or noise."""
        return simulate(self.graph, values)

    @cached_property
    def demands(self) -> "Demands":
        from lathe.compiler.program.demands import Demands  # It needs SciPy's sparse arrays, and running does not.

        return Demands(self.graph)

    @property
    def joint_demand(self) -> "JointDemand":
        """Derived from the operations alone, so that nothing stored has to be believed."""
        return self.demands.joint([each.circuit_bootstrap for each in self.parameter_sets])

    @cached_property
    def result_noises(self) -> dict[int, ResultNoise]:
        """The noise of each packed value that is an output."""
        return result_noises(self.ring, self.graph.computation, self.requirements.log2_p_fail)

    @property
    def origin(self) -> Origin | None:
        """What its results call it."""
        return Origin(name=self.name, identity=self.identity) if self.identity else None

    def insecurity(self) -> str | None:
        """Says how its keys fall furthest short, under today's tables, of the level that it was compiled for."""
        short = insecurities(rated(problems(*self.sets)), self.requirements.security)
        return next(iter([*unproven(*self.sets), *short]), None)

    def check_assumptions(self, values: Mapping[str, object]) -> None:
        """Checks the assumptions that depend on no other inputs than these."""
        if self.assumptions and (known := assumed_of(self.assumptions, values)):
            evaluate(known, {name: values[name] for name in known.inputs})

    def priced_by(self, profile: Profile | None) -> Self:
        """The same program, whose times are predicted for another machine."""
        return self.model_copy(update={"requirements": self.requirements.model_copy(update={"profile": profile})})

    def save(self, path: str | Path) -> None:
        storage.save(path, "program", self)


def load_program(path: str | Path) -> CompiledProgram:
    return storage.load(path, "program", CompiledProgram)


def open_program(path: str | PathLike[str]) -> CompiledProgram:
    """Loads a program for a user, who is warned if newer tables fail its keys."""
    program = load_program(fspath(path))
    if problem := program.insecurity():
        warnings.warn(f"{fspath(path)} is not as secure as it was compiled to be: {problem}", stacklevel=3)
    return program
