"""A program compiled for BGV, as it is stored."""

from functools import cached_property
from typing import Literal, Self

from pydantic import model_validator

from lathe.compiler.bgv.graph import BgvGraph
from lathe.compiler.bgv.keys import BgvKeySpecification, specification
from lathe.compiler.graph import Int
from lathe.compiler.stored_program import StoredProgram
from lathe.optimizer.bgv.assessment import check_fit, security_of
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.errors import InputError


class BgvProgram(StoredProgram):
    scheme: Literal["bgv"] = "bgv"
    graph: BgvGraph
    parameters: BgvParameters
    adder: str | None = None
    """How it adds integers that are held in bits, if it does."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        ports = {name: Int(port.low, port.high, port.shape) for name, port in self.graph.inputs.items()}
        if self.inputs != ports | self.graph.public.inputs or ports.keys() & self.graph.public.inputs:
            raise InputError("its inputs are not those of its graph")
        check_fit(self.parameters, self.graph.computation)
        return self

    @cached_property
    def keys(self) -> BgvKeySpecification:
        return specification(self.graph.computation, self.parameters)

    def insecurity(self) -> str | None:
        """How its keys fall short, under today's tables, of the level that it was compiled for."""
        if (bits := security_of(self.parameters)) is None:
            return f"the {self.parameters.variant} variant rests on an unproven assumption, and has no security rating"
        if bits < self.requirements.security:
            return f"the ring key has {bits:.1f} bits of security, under {self.requirements.security:g}"
        return None
