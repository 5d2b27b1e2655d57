"""One operation of a graph, and the fields that each kind of operation takes."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated, Literal, NamedTuple, Self, TypeVar

from pydantic import ConfigDict, Field, PlainValidator, StrictInt, model_validator

from lathe.compiler.checked import Checked
from lathe.compiler.graph.arithmetic import ALONG_AXIS, ELEMENTWISE, REDUCTIONS
from lathe.compiler.graph.arrays import Array, Length
from lathe.compiler.graph.declaration import Int, common_shape
from lathe.compiler.graph.limits import check_bits
from lathe.errors import InputError

T = TypeVar("T")


class _Signature(NamedTuple):
    arity: int | None
    """The number of arguments, or None for one or more."""
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


class Loop(NamedTuple):
    """The fields of a scan. Its arguments, like its body's inputs, are the carries, then the sliced arrays, then the
    invariants.
    """

    body: str
    carries: int
    sliced: int
    length: int

    def split(self, items: Iterable[T]) -> tuple[list[T], list[T], list[T]]:
        """Splits a list with one item for each argument into the carries, the sliced arrays and the invariants."""
        listed, end = list(items), self.carries + self.sliced
        return listed[: self.carries], listed[self.carries : end], listed[end:]


_SIGNATURES = {
    **{name: _Signature(operation.arity) for name, operation in ELEMENTWISE.items()},
    **{name: _Signature(1, optional=("axes",)) for name in REDUCTIONS},
    **{name: _Signature(1, optional=("axis",)) for name in ALONG_AXIS},
    "constant": _Signature(0, ("value",)),
    "lookup": _Signature(1, ("table",), ("outside",)),
    "assume": _Signature(1, ("low", "high"), ("lows", "highs")),
    "matmul": _Signature(2),
    "correlate": _Signature(2),
    "index": _Signature(2),
    "choose": _Signature(2),
    "gather": _Signature(None, ("indices",)),
    "reshape": _Signature(1, ("shape",)),
    "transpose": _Signature(1, optional=("axes",)),
    "concatenate": _Signature(None, optional=("axis",)),
    "view": _Signature(1, ("offset", "shape", "strides")),
    "scan": _Signature(None, ("body", "carries", "sliced", "length")),
    "result": _Signature(1, ("index",)),
}
_ATTRIBUTES = frozenset(field for each in _SIGNATURES.values() for field in each.required + each.optional)


def _read_argument(argument: object) -> str | int:
    if isinstance(argument, str):
        return argument
    if type(argument) is not int:
        raise InputError("an argument must be a name or an integer; an array needs a 'constant' node")
    check_bits(argument.bit_length())
    return argument


def _absent(value: object) -> bool:
    return value is None


class Node(Checked):
    """`op` applied to `args`, each the name of an input or a node, or an integer."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    op: str
    args: tuple[Annotated[str | int, PlainValidator(_read_argument)], ...] = ()
    value: Array | None = Field(default=None, exclude_if=_absent)
    table: str | None = Field(default=None, exclude_if=_absent)
    outside: Literal["error", "clamp"] | None = Field(default=None, exclude_if=_absent)
    indices: Array | None = Field(default=None, exclude_if=_absent)
    shape: tuple[Length, ...] | None = Field(default=None, exclude_if=_absent)
    axes: tuple[StrictInt, ...] | None = Field(default=None, exclude_if=_absent)
    axis: StrictInt | None = Field(default=None, exclude_if=_absent)
    low: StrictInt | None = Field(default=None, exclude_if=_absent)
    high: StrictInt | None = Field(default=None, exclude_if=_absent)
    lows: Array | None = Field(default=None, exclude_if=_absent)
    highs: Array | None = Field(default=None, exclude_if=_absent)
    kind: Literal["boolean"] | None = Field(default=None, exclude_if=_absent)
    """A Boolean is 0 or 1, and any operation reads it as that integer."""
    offset: Length | None = Field(default=None, exclude_if=_absent)
    strides: tuple[StrictInt, ...] | None = Field(default=None, exclude_if=_absent)
    body: str | None = Field(default=None, exclude_if=_absent)
    carries: Length | None = Field(default=None, exclude_if=_absent)
    sliced: Length | None = Field(default=None, exclude_if=_absent)
    length: Annotated[StrictInt, Field(ge=1)] | None = Field(default=None, exclude_if=_absent)
    index: Length | None = Field(default=None, exclude_if=_absent)
    source: str | None = Field(default=None, exclude_if=_absent)
    """Where it was written, as `file:line`."""

    @model_validator(mode="after")
    def _check_signature(self) -> Self:
        if (signature := _SIGNATURES.get(self.op)) is None:
            close = get_close_matches(self.op, _SIGNATURES, n=1)
            advice = f"did you mean {close[0]!r}?" if close else f"the operations are {', '.join(sorted(_SIGNATURES))}"
            raise InputError(f"unknown operation {self.op!r}; {advice}")
        if (not self.args) if signature.arity is None else len(self.args) != signature.arity:
            wanted = "1 or more" if signature.arity is None else signature.arity
            raise InputError(f"{self.op!r} takes {wanted} in 'args', but has {len(self.args)}")
        fields = vars(self)
        for attribute in signature.required:
            if fields[attribute] is None:
                raise InputError(f"{self.op!r} needs the field {attribute!r}")
        for attribute in sorted(_ATTRIBUTES & self.__pydantic_fields_set__):
            if fields[attribute] is not None and attribute not in signature.required + signature.optional:
                raise InputError(f"{self.op!r} has no field {attribute!r}")
        if self.op == "assume":
            _ = self.promised
        return self

    @property
    def promised(self) -> Int:
        """The range that an `assume` promises, in a shape that broadcasts to its argument's."""
        assert self.low is not None and self.high is not None
        shape = common_shape([each.values.shape for each in (self.lows, self.highs) if each])
        return Int(self.low, self.high, shape, lows=self.lows, highs=self.highs)

    @property
    def loop(self) -> "Loop":
        """The fields of a `scan`."""
        assert self.body is not None and self.carries is not None and self.sliced is not None and self.length
        return Loop(self.body, self.carries, self.sliced, self.length)

    @property
    def names(self) -> list[str]:
        """The inputs and nodes that it reads."""
        return [argument for argument in self.args if isinstance(argument, str)]
