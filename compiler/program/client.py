"""What a client needs of a program: its ports and its parameters, with no operation, weight or table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import not_
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from lathe.compiler import storage
from lathe.compiler.graph import Int, Returns
from lathe.compiler.graph.model import check_returns
from lathe.compiler.graph.scaling import Scalings, check_scalings, with_scalings
from lathe.compiler.program.key_specification import KeySpecification
from lathe.compiler.program.needed_keys import check_specification
from lathe.compiler.program.port import IN_BITS
from lathe.compiler.program.ports import ProgramPorts
from lathe.compiler.program.secrets import part_of
from lathe.compiler.storage import Record, fingerprint
from lathe.errors import require
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.goal import Goal
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.verdict import AnyParameters, unproven

Identity = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]


class Origin(Record):
    """The program that made a result."""

    name: str
    identity: Identity


class Signature(Record):
    """What a whole program and its client file both state."""

    name: str
    identity: Identity | None = None
    """A digest that is the same for every compilation of one source, or None if the program has no source."""
    inputs: dict[str, Int]
    """The secret and public inputs, as one run takes them."""
    returns: Returns
    input_scalings: Scalings = Field(default={})
    output_scalings: Scalings = Field(default={})
    """The scalings of the outputs that stand for floats or labels. Like `input_scalings`, they describe one case."""
    batch: PositiveInt = 1
    """How many cases one run takes. If there are several, they lie along the first axis of every input and output."""
    parameter_sets: tuple[Parameters, ...] = ()
    """The TFHE parameters, one set for each part of the graph."""
    ring_parameters: BgvParameters | None = None
    """The BGV parameters, if the program has packed values."""
    keys: KeySpecification
    stages: "tuple[Signature, ...]" = Field(default=(), exclude_if=not_)
    """The stages of a mixed program, each in one scheme. Such a program has no parameters of its own."""

    def _check_stages(self, ports: Sequence[ProgramPorts], outputs: Iterable[str], public_key: bool) -> ProgramPorts:
        """Checks a mixed program against its stages, and returns its ports. An input has the port of the first stage
        that reads it.
        """
        fault = "a stage does not match the mixed program that holds it"
        require(not self.parameter_sets and not self.ring_parameters, fault)
        require(
            self.keys.stages == tuple(each.keys for each in self.stages),
            "the keys that it lists are not those that its stages need",
        )
        for stage, own in zip(self.stages, ports, strict=True):
            is_plain = stage.batch == 1 and not (stage.stages or own.reuse or unproven(*stage.sets))
            shares = all(self.inputs.get(name) == stage.inputs[name] for name in (*own.inputs, *stage.public_inputs))
            require(is_plain and shares and own.public_key == public_key, fault)
        for key in self.keys.crossings:
            ring = self.stages[key.target].ring_parameters
            require(key.plaintext_primes == (ring.plaintext_primes if ring else ()), fault)
        readers = {name: each for each in reversed(ports) for name in each.inputs}
        makers, outputs = {name: each for each in ports for name in each.outputs}, list(outputs)
        made = sorted(name for each in ports for name in each.outputs)
        require(
            made == sorted(set(outputs)) == sorted(outputs),
            "the outputs that it lists are not those that its stages compute",
        )
        return ProgramPorts.model_construct(
            inputs={name: readers[name].inputs[name] for name in self.inputs if name in readers},
            input_secrets={name: readers[name].input_secrets[name] for name in self.inputs if name in readers},
            outputs={name: makers[name].outputs[name] for name in outputs},
            output_secrets={name: makers[name].output_secrets[name] for name in outputs},
            public_key=public_key,
            reuse=None,
        )

    @property
    def scheme(self) -> Literal["tfhe", "bgv", "mixed"]:
        return "mixed" if self.stages else "bgv" if self.ring_parameters else "tfhe"

    def _check_ports(self, ports: ProgramPorts) -> None:
        secret = {name: each for name, each in self.inputs.items() if each.secret}
        declared = {name: port.declared for name, port in ports.inputs.items()}
        require(secret == declared, "the inputs that it declares are not those that its operations read")
        check_returns(self.returns, ports.outputs)
        shapes = [each.shape for each in self.inputs.values()] + [each.shape for each in ports.outputs.values()]
        batched = self.batch == 1 or all(shape[:1] == (self.batch,) for shape in shapes)
        require(batched, "it has a batch, but its inputs and outputs have no axis for the cases")
        self.check_scalings(ports)

    def check_scalings(self, ports: ProgramPorts) -> None:
        for role, scalings, held in (
            ("input", self.input_scalings, self.inputs),
            ("output", self.output_scalings, ports.outputs),
        ):
            require(
                not (scalings and ports.reuse),
                "a reusable program must take and return integers, but this one has a scaling",
            )
            check_scalings(role, scalings, {name: each.shape[self.batch > 1 :] for name, each in held.items()})
            for name, scaling in scalings.items():
                scaling.check_range(f"{role} {name}", held[name].low, held[name].high)

    @property
    def case_inputs(self) -> dict[str, Int]:
        """The inputs of one case, as users give them."""
        inputs = self.inputs
        if self.batch > 1:
            inputs = {name: replace(each, shape=each.shape[1:]) for name, each in inputs.items()}
        return with_scalings(inputs, self.input_scalings)

    @property
    def public_inputs(self) -> dict[str, Int]:
        return {name: each for name, each in self.inputs.items() if not each.secret}

    @property
    def ring(self) -> BgvParameters:
        """The BGV parameters, for callers that know that the program has packed values."""
        assert self.ring_parameters
        return self.ring_parameters

    @property
    def sets(self) -> tuple[AnyParameters, ...]:
        """The parameters of every key domain."""
        staged = (found for each in self.stages for found in each.sets)
        return (*self.parameter_sets, *filter(None, [self.ring_parameters]), *staged)

    @property
    def parameters(self) -> AnyParameters:
        """The first set."""
        return self.sets[0]

    @property
    def origin(self) -> Origin | None:
        """The name and identity that the program's results carry."""
        return Origin(name=self.name, identity=self.identity) if self.identity else None


class Stated(Record):
    """What the author of a client file says of the program. The file cannot prove the failure probability."""

    security: Annotated[float, Field(ge=80)]
    log2_p_fail: Annotated[float, Field(le=0)]
    """log2 of the failure probability of a whole run."""
    log2_p_fail_per_bootstrap: Annotated[float, Field(le=0)]


class ClientProgram(Signature):
    """The content of a client file."""

    ports: ProgramPorts
    stated: Stated
    stages: "tuple[ClientProgram, ...]" = Field(default=(), exclude_if=not_)
    """The stages of a mixed program, without the ports that cross between them."""
    assumptions: ClassVar[None] = None
    """Always None, since assumptions are operations and a client file has none."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        ports, ring = self.ports, self.ring_parameters
        if self.stages:
            joined = self._check_stages([each.ports for each in self.stages], ports.outputs, ports.public_key)
            require(fingerprint(joined) == fingerprint(ports), "its ports are not those of its stages")
            self._check_ports(ports)
            return self
        require(
            bool(ring) != bool(self.parameter_sets) and not self.keys.stages,
            "it must have parameters for either TFHE or BGV",
        )
        check_specification(self.keys, self.parameter_sets, ring, ports.reuse)
        self._check_ports(ports)
        ports.check(self.keys.dimensions, ring.slots if ring else 0)
        for name, port in ports.inputs.items():
            if port.form in IN_BITS:
                has_gadget = self.parameter_sets[part_of(ports.input_secrets[name])].cbs_level
                require(has_gadget, f"input {name} needs cbs_base_log and cbs_level")
        require(not (ring and ring.variant == "ss" and ports.public_key), "the ss variant has no public key")
        return self

    @property
    def goal(self) -> Goal:
        return Goal(self.stated.security, min(self.stated.log2_p_fail, -1), reproducible=self.keys.reproducible)

    def save(self, path: str | Path) -> None:
        storage.save(path, "client", self)
