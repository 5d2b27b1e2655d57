"""The graph itself, and the check that its operations fit together."""

from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate
from math import prod
from operator import not_
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, model_validator

from lathe.compiler.graph import Graph, evaluate
from lathe.compiler.graph.arrays import Values
from lathe.compiler.program import operations as ops
from lathe.compiler.program.compression import Compression
from lathe.compiler.program.operations.packed import MOST_STEPS
from lathe.compiler.program.port import Port
from lathe.compiler.program.ports import ProgramPorts
from lathe.compiler.program.reuse import Reuse
from lathe.compiler.program.secrets import RING, Secret, kind_of, named, part_of
from lathe.compiler.program.types import KeyDomain, KeyDomains, Packed, Type, is_lwe
from lathe.compiler.storage import Entries, Indices, Record
from lathe.errors import InputError, require
from lathe.optimizer.bgv.parameters import MOST_PLAINTEXT_PRIMES
from lathe.optimizer.bgv.primes import Prime
from lathe.optimizer.bgv.refresh import Refresh
from lathe.optimizer.bgv.steps import Computation, Step, Variant
from lathe.optimizer.conversions import SWITCH_WEIGHT
from lathe.optimizer.demand import noise
from lathe.optimizer.point import Floats

MOST_ROWS = 2**28
"""The most ciphertexts in one lane of every region together."""
MOST_CIPHERTEXTS = 2**48
MOST_LANES = 2**32
LARGEST_RING = 2**16
TILE = 256
"""About how many rows of one operation go through a kernel together."""


class Region(Record):
    """The operations from `start` to the next region, done once in each lane.

    The lanes of a map are independent. Those of a scan are its steps, and run in order.
    """

    kind: Literal["map", "scan"] = "map"
    start: NonNegativeInt = 0
    lanes: Annotated[int, Field(ge=1, le=MOST_LANES)] = 1


class Result(Record):
    port: Port
    value: NonNegativeInt = 0
    label: NonNegativeInt = 0
    compression: Compression | None = None
    steps: tuple[NonNegativeInt, ...] = Field(default=(), exclude_if=not_)
    """For a port in slots, in place of `value`: the operation that makes each block."""
    margin: Annotated[float, Field(gt=0, lt=0.25)] | None = Field(default=None, exclude_if=not_)
    """If the output crosses to BGV, the most noise that it may have, as a fraction of the torus."""

    @property
    def values(self) -> tuple[int, ...]:
        return self.steps if self.port.in_slots else (self.value,)


class FheGraph(Record):
    """The operations of a program, in SSA form, with its ports and what it computes in the clear."""

    inputs: dict[str, Port]
    input_secrets: dict[str, Secret] = Field(default={})
    """The secret of each input that is in digits."""
    public: Graph
    """What the evaluator computes in the clear. Its outputs, flattened and joined, are the public values of a case.
    Where an operation names public value i, its lane j reads value i + j."""
    public_ranges: dict[NonNegativeInt, tuple[int, int]] = Field(default={})
    """The range of each public value that an operation on LWE ciphertexts uses."""
    tables: tuple[Entries, ...] = ()
    ring_size: Annotated[int, Field(ge=0, le=LARGEST_RING)] = 0
    """The slots of each packed value, or 0 if there is none."""
    variant: Variant = "standard"
    plaintext_primes: tuple[Prime, ...] = Field(default=(), max_length=MOST_PLAINTEXT_PRIMES, exclude_if=not_)
    """The plaintext primes that its operations were made for. If there are none, any that hold its results serve."""
    refresh: Refresh | None = Field(default=None, exclude_if=not_)
    """How its packed values are refreshed, if any are."""
    plaintexts: tuple[Indices, ...] = ()
    """The public value in each slot, repeated to fill the ring."""
    operations: tuple[ops.Operation, ...]
    regions: tuple[Region, ...] = Field(default=(Region(),), min_length=1)
    cases: Annotated[int, Field(ge=1, le=MOST_LANES)] = 1
    """All the operations are done this many times, on equal shares of every port and of every public array."""
    outputs: dict[str, Result]
    labels: tuple[str, ...]
    reuse: Reuse | None = None
    public_key: bool = False
    """Whether its inputs may have been encrypted under a public key."""
    converted: dict[str, Annotated[float, Field(ge=0, lt=1)]] = Field(default={}, exclude_if=not_)
    """For each input that crosses from BGV, the most error that it has besides the noise of a key, as a fraction of the
    torus.
    """

    @model_validator(mode="after")
    def _check(self) -> Self:
        starts = [region.start for region in self.regions]
        ordered = starts == sorted(set(starts)) and not starts[0] and starts[-1] < max(len(self.operations), 1)
        require(ordered, "its regions are out of order")
        sizes = [prod(self.public.shapes[node]) for node in self.public.outputs.values()]
        require(not any(size % self.cases for size in sizes), "its public values do not divide evenly among its cases")
        reach = (index + self.public_lanes.get(index, 1) for index in self.public_ranges)
        require(max(reach, default=0) <= sum(sizes) // self.cases, "a public value is missing")
        ports = [*self.inputs.values(), *(result.port for result in self.outputs.values())]
        packed = {port.in_slots for port in ports} | {isinstance(op, ops.PackedOp) for op in self.operations}
        require(packed <= {self.ring_size > 0}, "it has both BGV and TFHE ciphertexts in one stage")
        if self.ring_size:
            self._check_packed([block for port in ports for block in port.blocks], sum(sizes))
        else:
            self._check_lwe()
        return self

    def _check_packed(self, blocks: list[Indices], public_values: int) -> None:
        require(self.ring_size >= 4 and self.ring_size.bit_count() == 1, "its ring size is not a power of two")
        fit = all(len(each) and self.ring_size % len(each) == 0 for each in (*self.plaintexts, *blocks))
        require(fit, "a packed vector has more slots than the ring")
        require(all(plaintext.max() < public_values for plaintext in self.plaintexts), "a public value is missing")
        require(not any(declared.secret for declared in self.public.inputs.values()), "a public input is secret")
        alone = self.regions == (Region(),) and self.cases == 1 and not self.input_secrets
        require(alone, "packed values have one lane, one case and one secret")
        refreshes = any(step.kind == "refresh" for step in self.steps)
        slots = self.refresh.slots if self.refresh else None
        require(slots == (self.ring_size if refreshes else None), "its plan for a refresh does not fit its operations")
        require(not (self.reuse and self.reuse.noise), "it states the noise of LWE ciphertexts, and has none")
        require(len(self.operations) <= MOST_STEPS, f"it has over {MOST_STEPS:,} operations on packed values")
        states = self.states
        for name, result in self.outputs.items():
            made = all(step < len(states) and not states[step].quadratic for step in (result.value, *result.steps))
            fits = made and len(result.steps) == len(result.port.blocks) and not result.compression
            require(fits and result.label < len(self.labels), f"output {name} does not fit its values")

    def _check_lwe(self) -> None:
        packs = self.variant != "standard" or self.plaintexts or self.plaintext_primes or self.refresh
        require(not packs, "it is a TFHE program, but has fields that only BGV uses")
        require(not self.reuse or self.reuse.noise, "its inputs must admit fresh encryptions")
        whole = self.regions == (Region(),)
        require(whole or not (self.reuse or self.parts[0].multiplies), "it cannot have several lanes")
        require(set(self.input_secrets) == set(self.inputs), "an input does not say which secret key it is under")
        for name, port in ((name, port) for name, port in self.inputs.items() if port.packing):
            shared = self.cases == 1 or (port.form != "glwe" and port.rows % self.cases == 0)
            alone = whole and shared and not self.reuse
            require(kind_of(self.input_secrets[name]) == "large" and alone, f"input {name} cannot be packed")
        multiplies = any(part.multiplies for part in self.parts)
        require(not (self.converted and (multiplies or self.reuse)), "a converted input has an unknown kind of noise")
        require(self.converted.keys() <= self.inputs.keys(), "an input that it converts is missing")
        batches = self.batches
        count = sum(batch.rows for batch in batches)
        require(count <= MOST_ROWS, f"its bodies make {count:,} ciphertexts, and the limit is {MOST_ROWS:,}")
        count = sum(map(self.total_rows, range(len(batches))))
        require(count <= MOST_CIPHERTEXTS, f"it makes {count:,} ciphertexts, and the limit is {MOST_CIPHERTEXTS:,}")
        for position, op in enumerate(self.operations):
            if isinstance(op, ops.Carry):
                inside = op.following in self.positions(self.region_of[position])
                require(inside and batches[op.following] == batches[position], "a scan's state changes its type")
        for name, result in self.outputs.items():
            made = result.value < len(batches) and is_lwe(batches[result.value].kind)
            made = made and self.total_rows(result.value) == result.port.rows
            holds = result.port.decodable
            require(made and holds and result.label < len(self.labels), f"output {name} does not fit its value")
        secrets = {*self.input_secrets.values(), *self.output_secrets.values()} if self.reuse else {"large"}
        require(secrets == {"large"}, "a reusable graph has its ports under its one large key")
        large = all(kind_of(secret) == "large" for secret in self.input_secrets.values())
        require(large or not self.public_key, "only a large secret has a public key")
        unheard = self.public_key and self.reuse and self.reuse.noise.get("public_input", 0) < 1
        require(not unheard, "its inputs must admit the noise of a public key")
        for name, secret in self.compressed_secrets.items():
            reached = secret == self.output_secrets[name] or (self.output_secrets[name], secret) in self.switches
            require(
                reached and not (self.reuse and self.outputs[name].compression),
                f"output {name} cannot be compressed in the form that it states",
            )

    @property
    def scheme(self) -> Literal["tfhe", "bgv"]:
        """The scheme of its values."""
        return "bgv" if self.ring_size else "tfhe"

    def positions(self, region: int) -> range:
        """Returns the positions of a region's operations."""
        later = self.regions[region + 1 : region + 2]
        return range(self.regions[region].start, later[0].start if later else len(self.operations))

    @cached_property
    def region_of(self) -> list[int]:
        """The region of the operation at each position."""
        return [number for number in range(len(self.regions)) for _ in self.positions(number)]

    def lanes(self, position: int) -> int:
        """Returns the lanes of an operation's region, in one case."""
        return self.regions[self.region_of[position]].lanes

    def times(self, position: int) -> int:
        """How often a run does an operation."""
        return self.lanes(position) * self.cases

    def total_rows(self, position: int) -> int:
        """The ciphertexts that an operation makes in a run."""
        return self.batches[position].rows * self.times(position)

    def calls(self, position: int) -> float:
        """About how many calls of its kernel an operation takes."""
        if (times := self.times(position)) == 1:
            return 1
        region = self.region_of[position]
        side_by_side = self.cases if self.regions[region].kind == "scan" else times
        return times / min(side_by_side, self.tile_lanes[region])

    @cached_property
    def tile_lanes(self) -> list[int]:
        """For each region, how many lanes fill its kernels without making its widest value too large."""
        widths = ([self.batches[at].rows for at in self.positions(number)] for number in range(len(self.regions)))
        return [min(max(8 * TILE // max([1, *rows]), 1), TILE) for rows in widths]

    def is_source(self, region: int) -> bool:
        """Whether a region only encodes inputs, so that making any of its lanes again costs next to nothing."""
        return all(isinstance(self.operations[at], ops.Input | ops.Linear | ops.Plain) for at in self.positions(region))

    @cached_property
    def public_lanes(self) -> dict[int, int]:
        """For each public value that an operation names, the most lanes that read consecutive
        values starting from it.
        """
        found: dict[int, int] = {}
        for position, op in enumerate(self.operations if self.public_ranges else ()):
            found |= {index: max(found.get(index, 1), self.lanes(position)) for index in op.publics}
        return found

    @property
    def ports(self) -> ProgramPorts:
        """All that a client sees of it."""
        return ProgramPorts.model_construct(
            inputs=self.inputs,
            input_secrets=dict.fromkeys(self.inputs, RING) if self.ring_size else self.input_secrets,
            outputs={name: result.port for name, result in self.outputs.items()},
            output_secrets=self.output_secrets,
            public_key=self.public_key,
            reuse=self.reuse,
        )

    def compact_form(self, name: str) -> Compression | None:
        """Returns the form that an output travels or is stored in, or None if it stays whole."""
        return self.reuse.stored.compression if self.reuse and self.reuse.stored else self.outputs[name].compression

    @property
    def compressed_secrets(self) -> dict[str, Secret]:
        """The secret of each output, once it is compressed."""
        switched = {name for name, result in self.outputs.items() if result.compression and result.compression.switched}
        return {
            name: named("small", part_of(secret)) if name in switched else secret
            for name, secret in self.output_secrets.items()
        }

    @cached_property
    def output_secrets(self) -> dict[str, Secret]:
        return {
            name: RING if result.port.in_slots else self.batches[result.value].kind
            for name, result in self.outputs.items()
        }

    @cached_property
    def results(self) -> frozenset[int]:
        """The positions of the values that are outputs."""
        return frozenset(value for result in self.outputs.values() for value in result.values)

    @cached_property
    def switches(self) -> list[tuple[Secret, Secret]]:
        """The origin and the target of each key-switch key."""
        return sorted(switch for part in self.parts for switch in part.switches)

    @cached_property
    def parts(self) -> list[KeyDomain]:
        """What each part asks of its keys. A part that has a small secret bootstraps from it."""
        domains = KeyDomains()
        for secret in self.input_secrets.values():
            domains.use(secret)
        for op in self.operations:
            op.claim_keys(self, domains)
        if self.reuse and self.reuse.selects:
            domains[0].selects = domains[0].converts = True
        parts = [domains[number] for number in range(1 + max(domains, default=-1 if self.ring_size else 0))]
        for number, part in enumerate(parts):
            part.rotated = named("small" if part.has_small else "large", number) if part.rotates else None
        return parts

    @cached_property
    def slots(self) -> dict[int, ops.Slots]:
        """The operations whose lookups share rings of slots, by position."""
        return {at: op for at, op in enumerate(self.operations) if isinstance(op, ops.Slots)}

    @property
    def patterns(self) -> list[str]:
        """The atomic patterns of its lookups, in the order of their first use."""
        return list(dict.fromkeys(pattern for op in self.operations for pattern in op.patterns))

    @property
    def selects(self) -> bool:
        return any(part.selects for part in self.parts)

    @cached_property
    def batches(self) -> list[Type]:
        """The type of what each operation makes."""
        batches: list[Type] = []
        for position, operation in enumerate(self.operations):
            try:
                sources, start = operation.reads, self.regions[self.region_of[position]].start
                require(max(sources, default=-1) < position, "it reads a later value, which is not computed yet")
                if isinstance(operation, ops.Link | ops.Carry):
                    require(operation.source < start, "it must read an earlier region")
                else:
                    require(min(sources, default=start) >= start, "it reads another region")
                batches.append(operation.infer(self, position, [batches[source] for source in sources]))
            except InputError as error:
                raise InputError(f"operation {position} ({operation.op}): {error}") from None
        return batches

    @cached_property
    def first_blocks(self) -> dict[str, int]:
        """The number of each input's first block, when the blocks of all inputs are numbered consecutively."""
        return dict(
            zip(self.inputs, accumulate((len(port.blocks) for port in self.inputs.values()), initial=0), strict=False)
        )

    @cached_property
    def states(self) -> list[Packed]:
        """The type of each packed value."""
        return [each for each in self.batches if isinstance(each, Packed)]

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """The operations on packed values, as they are stated to the optimizer."""
        return tuple(op.step(self) for op in self.operations if isinstance(op, ops.PackedOp))

    @cached_property
    def computation(self) -> Computation:
        """What the packed values ask of their parameters."""
        windows = [result.port.window for result in self.outputs.values()]
        span = max((high - low + 1 for low, high in windows), default=1)
        scalars = frozenset(number for number, plaintext in enumerate(self.plaintexts) if len(plaintext) == 1)
        outputs = sorted(self.results)
        return Computation(
            self.refresh.ring_size if self.refresh else self.ring_size,
            *(self.steps, outputs, span, scalars, self.variant, self.public_key, self.plaintext_primes),
            refresh=self.refresh,
            reusable=bool(self.reuse),
            other_rotations=frozenset(self.reuse.rotations if self.reuse else ()),
        )

    def public_values(self, public_inputs: Mapping[str, object]) -> Values:
        """Evaluates the public graph, and returns the public values of each case in turn."""
        arrays = [
            array.reshape(self.cases, -1) for array in evaluate(self.public, public_inputs).values() if array.size
        ]
        return np.concatenate([np.zeros((self.cases, 0), np.int64), *arrays], axis=1).ravel()

    def selector_spans(self, selectors: NDArray[np.int64]) -> NDArray[np.int64]:
        """How many tables each selector chooses among."""
        spans = np.ones(len(selectors), np.int64)
        for row in (selectors != ops.NO_SELECTOR).nonzero()[0]:
            low, high = self.public_ranges.get(int(selectors[row]), (1, 0))
            require(0 <= high - low < 2**32, "a selector has no range")
            spans[row] = high - low + 1
        return spans

    def input_port(self, name: str, *forms: str, part: int | None = None) -> Port:
        """Returns the port of an input, which must be sent in one of those forms, and under that part's GLWE key."""
        require(name in self.inputs, f"there is no input {name!r}")
        require(self.inputs[name].form in forms, f"input {name!r} is sent in another form")
        require(
            part is None or self.input_secrets[name] == named("large", part), "it reads a ciphertext under a wrong key"
        )
        return self.inputs[name]

    def input_noise(self, name: str) -> Floats:
        """Returns the most noise that an input may have. A public key's is more than a secret key's, so admits both."""
        if self.reuse:
            return noise(**self.reuse.noise)
        if name in self.converted:  # The noises of several parts add as variances, so their number allows for that.
            parts = len({self.input_secrets[each] for each in self.converted})
            return noise(large_input=SWITCH_WEIGHT, conversion=parts * self.converted[name] ** 2)
        return noise(**{f"{'public' if self.public_key else kind_of(self.input_secrets[name])}_input": 1})
