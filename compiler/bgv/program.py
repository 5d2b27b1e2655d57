"""A program compiled for BGV, as it is stored."""

from collections.abc import Mapping
from functools import cached_property
from typing import Literal, Self

from pydantic import model_validator

from lathe.compiler.bgv.graph import BgvGraph
from lathe.compiler.bgv.keys import BgvKeySpecification, specification
from lathe.compiler.bgv.simulator import simulate
from lathe.compiler.graph.arrays import Values
from lathe.compiler.program.stored import StoredProgram
from lathe.optimizer.bgv.assessment import ResultNoise, check_fit, problems_of, result_noises, unproven
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.verdict import insecurities, rated


class BgvProgram(StoredProgram):
    scheme: Literal["bgv"] = "bgv"
    graph: BgvGraph
    parameters: BgvParameters
    adder: str | None = None
    """How it adds integers that are held in bits, if it does."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_ports(self.graph.inputs, self.graph.public, self.graph.outputs)
        check_fit(self.parameters, self.graph.computation)
        return self

    @cached_property
    def keys(self) -> BgvKeySpecification:
        return specification(self.graph.computation, self.parameters)

    @cached_property
    def result_noises(self) -> dict[int, ResultNoise]:
        return result_noises(self.parameters, self.graph.computation, self.requirements.log2_p_fail)

    def insecurities(self) -> list[str]:
        keys = rated(problems_of(self.parameters))
        return [*unproven(self.parameters), *insecurities(keys, self.requirements.security)]

    def simulate(self, values: Mapping[str, Values]) -> dict[str, Values]:
        return simulate(self.graph, values)
