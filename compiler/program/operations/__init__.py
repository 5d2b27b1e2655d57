"""The operations of a program, one class each. `base.Op` says what a class must state."""

from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from lathe.compiler.program.operations.base import NO_SELECTOR, Op, RingOp, Unary
from lathe.compiler.program.operations.diagrams import CmuxDiagrams
from lathe.compiler.program.operations.ggsw import CircuitBootstrap, InputBits, ReadTable, VerticalPacking
from lathe.compiler.program.operations.linear import Halve, Input, KeySwitch, Linear, Plain, Rowwise, Scale, Unpack
from lathe.compiler.program.operations.packed import PackedOp, SlotInput
from lathe.compiler.program.operations.products import TensorProduct, can_be_factors
from lathe.compiler.program.operations.regions import Carry, Contract, Gather, Link
from lathe.compiler.program.operations.rotations import (
    ClearRotation,
    MultiValue,
    Pack,
    Rotate,
    RotateEncrypted,
    RotateRgsw,
    Rotation,
)
from lathe.compiler.program.operations.slots import Slots

__all__ = [
    "NO_SELECTOR",
    "Carry",
    "CircuitBootstrap",
    "ClearRotation",
    "CmuxDiagrams",
    "Contract",
    "Gather",
    "Halve",
    "Input",
    "InputBits",
    "KeySwitch",
    "Linear",
    "Link",
    "MultiValue",
    "Op",
    "Operation",
    "Pack",
    "PackedOp",
    "Plain",
    "ReadTable",
    "RingOp",
    "Rotate",
    "RotateEncrypted",
    "RotateRgsw",
    "Rotation",
    "Rowwise",
    "Scale",
    "SlotInput",
    "Slots",
    "TensorProduct",
    "Unary",
    "Unpack",
    "VerticalPacking",
    "can_be_factors",
]


def _subclasses(base: Any) -> Iterator[type[Op]]:
    for each in base.__subclasses__():
        yield from (each, *_subclasses(each))


CLASSES = {
    each.model_fields["op"].default: each for each in _subclasses(Op) if not each.model_fields["op"].is_required()
}
"""Every operation, by its name."""

if TYPE_CHECKING:
    Operation = Op
else:
    Operation = Annotated[reduce(or_, CLASSES.values()), Field(discriminator="op")]
