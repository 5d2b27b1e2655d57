"""What a compiled program holds, whatever its scheme."""

from abc import abstractmethod
from collections.abc import Mapping, Sized
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from lathe.compiler import storage
from lathe.compiler.bgv.ports import SlotPort
from lathe.compiler.graph import Graph, Int, Returns, evaluate
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.assumptions import assumed_of
from lathe.compiler.graph.model import check_returns
from lathe.compiler.program.port import Port
from lathe.compiler.storage import Record
from lathe.datasets.profiles import Profile
from lathe.optimizer.errors import InputError
from lathe.optimizer.goal import CostName, Goal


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


class StoredProgram(Record):
    name: str
    identity: Identity | None = None
    """The same for every compilation of one source. None if it was built from no source."""
    inputs: dict[str, Int]
    """Secret and public, as declared."""
    returns: Returns
    requirements: Requirements
    assumptions: Graph | None = None
    """The part of the plain graph that checks what its author assumed."""

    @model_validator(mode="after")
    def _check_assumed_inputs(self) -> Self:
        if self.assumptions and self.assumptions.inputs != self.inputs:
            raise InputError("its assumptions are about other inputs than its own")
        return self

    def _check_ports(self, secret: Mapping[str, Port | SlotPort], public: Graph, outputs: Sized) -> None:
        """That those of its graph are what it declares."""
        ports = {name: port.declared for name, port in secret.items()}
        if self.inputs != ports | public.inputs or ports.keys() & public.inputs:
            raise InputError("its inputs are not those of its graph")
        check_returns(self.returns, outputs)

    @property
    def goal(self) -> Goal:
        return Goal(**dict(self.requirements))

    @property
    def origin(self) -> Origin | None:
        """What its results call it."""
        return Origin(name=self.name, identity=self.identity) if self.identity else None

    @abstractmethod
    def simulate(self, values: Mapping[str, Values]) -> dict[str, Values]:
        """Runs its operations on checked inputs, without cryptography or noise."""

    @abstractmethod
    def insecurities(self) -> list[str]:
        """How its keys fall short, under today's tables, of the level that it was compiled for."""

    def insecurity(self) -> str | None:
        """The worst of those."""
        return next(iter(self.insecurities()), None)

    def check_assumptions(self, values: Mapping[str, object]) -> None:
        """Those that depend on no other inputs."""
        if self.assumptions and (known := assumed_of(self.assumptions, values)):
            evaluate(known, {name: values[name] for name in known.inputs})

    def priced_by(self, profile: Profile | None) -> Self:
        """The same program, whose times are predicted for another machine."""
        return self.model_copy(update={"requirements": self.requirements.model_copy(update={"profile": profile})})

    def save(self, path: str | Path) -> None:
        storage.save(path, "program", self)
