"""One lookup, as an atomic pattern sees it, and a parameter set for it."""

from collections.abc import Iterator
from math import prod
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)
from pydantic_core import CoreSchema

from lathe.display import Displayed, Section
from lathe.errors import InputError
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.quantities import format_bytes
from lathe.optimizer.slots.lookups import WIDEST_VALUE
from lathe.optimizer.slots.parameters import WIDEST_DIGIT

MOST_BITS = 24
DETAILS = ("message_modulus", "tables", "radices", "extension", "companion", "digits", "margin", "batch")
"""The fields of a lookup that a parameter set stores under `parameters`, so that its first four fields describe it in
full.
"""


def refuse_wide_table(bits: int) -> int:
    """Returns `bits`, if a table may have that many."""
    if bits > MOST_BITS:
        size = format_bytes(2**bits * bits / 8) if bits < 50 else f"over 2^{bits} bytes"
        raise InputError(f"a table of {bits} bits would take {size}; the limit is {MOST_BITS} bits")
    return bits


Precision = Annotated[int, Field(ge=1), AfterValidator(refuse_wide_table)]
Norm = Annotated[float, Field(gt=0, le=2**60)]
MessageModulus = Annotated[int, Field(ge=2)]
Tables = Annotated[int, Field(ge=1, le=256)]
Radices = Annotated[tuple[Annotated[int, Field(ge=2, le=2**MOST_BITS)], ...], Field(max_length=64)]
SlotDigits = Annotated[
    tuple[tuple[Annotated[int, Field(ge=1, le=WIDEST_DIGIT)], Literal[1, 3]], ...], Field(max_length=WIDEST_VALUE)
]
"""The digits of a lookup in slots, the lowest first. Each is its bits, and the order of its series."""
SecondsHere = Annotated[float | None, Field(exclude_if=lambda seconds: seconds is None)]
"""The predicted time on one thread of the machine that made the report. It is not written if there is none."""
Margin = Annotated[float, Field(gt=0, le=0.25)]


class Lookup(BaseModel):
    """One or more tables that are read at a dot product of 2-norm `norm`. The terms of the dot product are results of
    lookups like this one.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    pattern: str
    precision: Precision
    """Message bits, without the padding bit."""
    norm: Norm
    message_modulus: MessageModulus | None = None
    """The number of messages, where it is less than 2^precision."""
    tables: Tables = 1
    radices: Radices = ()
    """The sizes of the blocks, least significant first, for the patterns that take blocks."""
    extension: Annotated[int, Field(ge=1, le=4096)] = 1
    companion: Annotated[int, Field(ge=0, le=3)] = 0
    digits: SlotDigits = ()
    margin: Margin | None = None
    """The most noise that the input of a lookup in slots may have, as a fraction of the torus."""
    batch: Annotated[int, Field(ge=1, le=2**32)] = 1
    """How many lookups in slots share their bootstraps."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.values > 2**self.precision:
            raise InputError(f"a message modulus of {self.values} does not fit a precision of {self.precision} bits")
        if self.radices and prod(self.radices) < self.values:
            raise InputError(f"the radices {list(self.radices)} hold fewer than the {self.values} messages")
        if self.extension & (self.extension - 1):
            raise InputError(f"extension must be a power of two, not {self.extension}")
        return self

    @model_serializer(mode="wrap")
    def _serialize(self, handler: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        return self._written(handler(self))

    def _written(self, fields: dict[str, Any]) -> dict[str, Any]:
        unused = {name for name, field in Lookup.model_fields.items() if getattr(self, name) == field.default}
        return {name: value for name, value in fields.items() if name not in unused}

    @property
    def values(self) -> int:
        return self.message_modulus or int(2**self.precision)

    @property
    def blocks(self) -> tuple[int, ...]:
        return self.radices or (self.values,)


class ParameterSet(Displayed, Lookup):
    """TFHE parameters for one lookup, with their predicted cost, security and failure probability.

    Those figures are only a report: `lathe.check` computes them again from the parameters.
    """

    model_config = ConfigDict(extra="forbid")

    parameters: Parameters
    target: str = "lathe"
    """The name of the library that the set is for."""
    security_bits: float | None = None
    security_assumptions: tuple[str, ...] = ()
    log2_p_fail: float | None = None
    log2_p_fail_per_bootstrap: float | None = None
    cost: float | None = None
    cost_model: str | None = None
    predicted_seconds: float | None = None
    predicted_seconds_here: SecondsHere = None
    evaluation_key_bytes: int | None = None
    ciphertext_bytes: int | None = None
    binding: str | None = None
    noise_shares: dict[str, float] | None = None
    warnings: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _with_details_lifted(cls, fields: Any) -> Any:
        if not (isinstance(fields, dict) and isinstance(fields.get("parameters"), dict)):
            return fields
        parameters = dict(fields["parameters"])
        details = {name: parameters.pop(name) for name in DETAILS if name in parameters}
        if repeated := details.keys() & fields.keys():
            raise InputError(f"{min(repeated)} is given twice: among the parameters, and beside them")
        return fields | details | {"parameters": parameters}

    def _written(self, fields: dict[str, Any]) -> dict[str, Any]:
        fields = super()._written(fields)
        for name in ("security_assumptions", "warnings"):
            if not getattr(self, name):
                fields.pop(name, None)
        if "parameters" in fields:
            fields["parameters"] |= {name: fields.pop(name) for name in DETAILS if name in fields}
        return fields

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        described = handler(schema)
        fields = handler.resolve_ref_schema(described)["properties"]
        parameters = handler.resolve_ref_schema(fields["parameters"])
        details = {name: fields.pop(name) for name in DETAILS if name in fields}
        fields["parameters"] = parameters | {"properties": parameters["properties"] | details}
        return described

    def sections(self) -> Iterator[Section]:
        from lathe.optimizer.tables.sets import set_tables

        return set_tables(self, self.batch)
