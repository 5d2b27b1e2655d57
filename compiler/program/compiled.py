"""A compiled program, as it is stored: an FHE graph, its parameter sets, and what they were chosen to meet."""

import warnings
from collections.abc import Container, Mapping
from functools import cached_property
from math import prod
from operator import not_
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from lathe.compiler import storage
from lathe.compiler.graph import Graph, evaluate
from lathe.compiler.graph.accuracy import Accuracy
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.assumptions import assumed_of
from lathe.compiler.graph.model_facts import ModelFacts
from lathe.compiler.program.client import ClientProgram, Signature
from lathe.compiler.program.crossings import Crossing, mixed_specification
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.mixed_simulator import simulate_stages
from lathe.compiler.program.needed_keys import specification
from lathe.compiler.program.ports import ProgramPorts
from lathe.compiler.program.secrets import part_of
from lathe.compiler.program.simulator import simulate
from lathe.compiler.storage import Record
from lathe.datasets.profiles import Profile
from lathe.errors import require
from lathe.optimizer.bgv.assessment import check_fit
from lathe.optimizer.bgv.steps import State
from lathe.optimizer.goal import CostName, Goal
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.verdict import insecurities, problems, rated, unproven

if TYPE_CHECKING:
    from lathe.compiler.program.demands import Demands
    from lathe.optimizer.joint import JointDemand


class Requirements(Record):
    security: Annotated[float, Field(ge=80)]
    log2_p_fail: Annotated[float, Field(lt=0)]
    per_bootstrap: bool
    cost_model: CostName
    profile: Profile | None = None
    """The machine profile that it was priced with, or None for the shipped one."""


def requirements_of(goal: Goal) -> Requirements:
    return Requirements(**{field: getattr(goal, field) for field in Requirements.model_fields})


class Search(Record):
    """How far the compiler looked."""

    lower_bound: Annotated[float, Field(ge=0)]
    """A lower bound on the cost, however the classes of lookups share parameter sets. It is 0 if unknown."""
    cut_short: tuple[str, ...]
    """The searches that stopped at a limit on their effort."""
    left_out: tuple[str, ...] = ()
    """The kinds of candidate that such a limit left unpriced."""


class NoiseLimits(Record):
    """Bounds on an output's noise, as fractions of the torus. They are exceeded far more rarely than the program may
    fail.
    """

    whole: Annotated[float, Field(ge=0)]
    compressed: Annotated[float, Field(ge=0)] | None = None


class CompiledProgram(Signature):
    requirements: Requirements
    assumptions: Graph | None = None
    """The part of the plain graph that checks what its author assumed."""
    graph: FheGraph
    """The operations. A mixed program has them in its stages, and this graph is empty."""
    stages: "tuple[CompiledProgram, ...]" = Field(default=(), exclude_if=not_)
    crossings: tuple[Crossing, ...] = Field(default=(), exclude_if=not_)
    output_order: tuple[str, ...] = Field(default=(), exclude_if=not_)
    """The outputs of a mixed program."""
    adder: str | None = None
    """How it adds packed integers that are held in bits, if it does."""
    output_log2_std: dict[str, float | None] = Field(default={})
    """A bound on the noise of each output's LWE ciphertexts before any flood, or None if they have none."""
    noise_limits: dict[str, NoiseLimits] = Field(default={})
    search: Search | None = None
    """How far the compiler searched, or None if the parameters were given."""
    model: ModelFacts | None = Field(default=None, exclude_if=not_)
    """Facts about the trained model that it was quantized from, if any."""
    accuracy: Accuracy | None = Field(default=None, exclude_if=not_)
    """The accuracy of its real values, if its source has any."""
    listing: str | None = Field(default=None, exclude=True, repr=False)
    """The text of the representation that was asked to be shown. It is not stored."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        graph = self.graph
        if self.assumptions:
            require(self.assumptions.inputs == self.inputs, "its assumptions are about other inputs than its own")
        if self.stages:
            return self._check_mixed()
        require(not self.crossings and not self.output_order, "it has crossings, but no stages for them to join")
        if self.ring_parameters and graph.ring_size:
            check_fit(self.ring_parameters, graph.computation)
        needed = specification(graph, *self.parameter_sets, ring=self.ring_parameters)
        require(self.keys == needed, "the keys that it lists do not match its parameters")
        require(
            self.public_inputs == graph.public.inputs,
            "the inputs that it declares are not those that its operations read",
        )
        self._check_ports(graph.ports)
        in_digits = {name for name, result in graph.outputs.items() if not result.port.in_slots}
        require(
            set(self.output_log2_std) == set(self.noise_limits) == in_digits,
            "the outputs that it declares are not those that its operations compute",
        )
        for name, result in graph.outputs.items():
            if result.compression and result.compression.packed:
                require(
                    self.keys.traces(graph.output_secrets[name]), f"output {name} cannot be packed without a trace key"
                )
        return self

    def _check_mixed(self) -> Self:
        graph, names = self.graph, [name for each in self.crossings for name in each.inputs]
        is_empty = not (graph.inputs or graph.outputs or graph.operations or graph.reuse)
        require(is_empty, "a mixed program has operations only in its stages")
        require(len({*names, *self.inputs}) == len(names) + len(self.inputs), "a crossing's name is taken")
        require(
            self.keys == mixed_specification(self.stages, self.crossings),
            "the keys that it lists are not those that its stages need",
        )
        require(
            self.public_inputs == graph.public.inputs,
            "the inputs that it declares are not those that its operations read",
        )
        self._check_ports(self.ports)
        return self

    @property
    def ports(self) -> ProgramPorts:
        if not self.stages:
            return self.graph.ports
        return self._check_stages(self.stage_ports, self.output_order, self.graph.public_key)

    @property
    def stage_ports(self) -> list[ProgramPorts]:
        """The ports of each stage that do not cross to another."""
        found = [each.ports for each in self.stages]
        for each in self.crossings:
            found[each.source] = found[each.source].without([each.name])
            found[each.target] = found[each.target].without(each.inputs)
        return found

    @property
    def graphs(self) -> list[FheGraph]:
        """Its graph, or those of its stages."""
        return [each.graph for each in self.stages or [self]]

    def set_of(self, name: str) -> Parameters:
        """The set that an input is encrypted under."""
        return self.parameter_sets[part_of(self.graph.input_secrets[name])]

    def sent_words(self, name: str) -> int:
        return self.ports.sent_words(name, self.parameter_sets)

    @property
    def request_bytes(self) -> int:
        """The size of one run's secret inputs under the secret key, where a seed stands for the masks."""
        words = (
            len(port.blocks) * each.ring.ciphertext_words(State()) // 2 if port.in_slots else each.sent_words(name)
            for each in self.stages or [self]
            for name, port in each.graph.inputs.items()
            if name in self.inputs
        )
        return 8 * sum(words)

    def result_bytes(self, compressed: bool = False, only: Container[str] | None = None) -> int:
        graph, words = self.graph, 0
        if self.stages:
            return sum(each.result_bytes(compressed, self.output_order) for each in self.stages)
        for name, secret in (graph.compressed_secrets if compressed else graph.output_secrets).items():
            if only is not None and name not in only:
                continue
            if (result := graph.outputs[name]).port.in_slots:
                words += sum(self.ring.ciphertext_words(graph.states[step]) for step in result.steps)
                continue
            key, rows, form = self.keys.secrets[secret], result.port.rows, compressed and graph.compact_form(name)
            words += prod(form.shape(rows, key.rank, key.size)) if form else rows * (key.dimension + 1)
        return 8 * words

    @property
    def goal(self) -> Goal:
        return Goal(
            **dict(self.requirements), reproducible=any(each.keys.reproducible for each in self.stages or [self])
        )

    def simulate(self, values: Mapping[str, Values]) -> dict[str, Values]:
        """Runs its operations on checked inputs, without cryptography or noise."""
        if self.stages:
            found = simulate_stages(self.graphs, self.crossings, values)
            return {name: found[name] for name in self.output_order}
        return simulate(self.graph, values)

    @cached_property
    def demands(self) -> "Demands":
        from lathe.compiler.program.demands import Demands  # It needs SciPy's sparse arrays, and running does not.

        return Demands(self.graph)

    @property
    def joint_demand(self) -> "JointDemand":
        """The demand of all its parts. It is derived from the operations alone, so that no stored figure is trusted."""
        if (reuse := self.graph.reuse) and (stored := reuse.stored):
            added = stored.variance(p := self.parameter_sets[0]) / reuse.result_variance(p)
            require(added <= stored.share * (1 + 1e-9), "storing its results adds more noise than it states")
        return self.demands.joint([each.circuit_bootstrap for each in self.parameter_sets])

    def insecurity(self) -> str | None:
        """Returns the worst way in which its keys fall short of the level that it was compiled for, under today's
        security tables, or None if they do not.
        """
        short = insecurities(rated(problems(*self.sets)), self.requirements.security)
        return next(iter([*unproven(*self.sets), *short]), None)

    def check_assumptions(self, values: Mapping[str, object]) -> None:
        """Checks the assumptions that depend on no other inputs than these."""
        if self.assumptions and (known := assumed_of(self.assumptions, values)):
            evaluate(known, {name: values[name] for name in known.inputs})

    def priced_by(self, profile: Profile | None) -> Self:
        """The same program, whose times are predicted for another machine."""
        requirements = self.requirements.model_copy(update={"profile": profile})
        stages = tuple(each.priced_by(profile) for each in self.stages)
        return self.model_copy(update={"requirements": requirements, "stages": stages})

    def save(self, path: str | Path) -> None:
        storage.save(path, "program", self)


EitherProgram = CompiledProgram | ClientProgram
"""A whole program or a client file. Either can make keys, encrypt and decrypt."""


def load_program(path: str | Path) -> CompiledProgram:
    return storage.load(path, "program", CompiledProgram)


def open_program(path: str | PathLike[str]) -> CompiledProgram:
    """Loads a program for a user, who is warned if newer tables fail its keys."""
    program = load_program(fspath(path))
    if problem := program.insecurity():
        warnings.warn(f"{fspath(path)} is not as secure as it was compiled to be: {problem}", stacklevel=3)
    return program


def load_either(path: str | Path) -> EitherProgram:
    """Loads a client file, or a whole program in its place."""
    return storage.load(path, "client", ClientProgram) if storage.kind_of(path) == "client" else load_program(path)


def open_either(path: str | PathLike[str]) -> EitherProgram:
    """Like `load_either`, but warns as `open_program` does."""
    return load_either(fspath(path)) if storage.kind_of(fspath(path)) == "client" else open_program(path)
