"""The operations of a program, one class each. `base.Op` says what a class must state."""

from typing import Annotated

from pydantic import Field

from lathe.compiler.program.operations import packed
from lathe.compiler.program.operations.base import NO_SELECTOR, Op, RingOp, Unary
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

__all__ = [
    "NO_SELECTOR",
    "Carry",
    "CircuitBootstrap",
    "ClearRotation",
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
    "TensorProduct",
    "Unary",
    "Unpack",
    "VerticalPacking",
    "can_be_factors",
]

Operation = Annotated[
    Input
    | Unpack
    | InputBits
    | ReadTable
    | Plain
    | Linear
    | Gather
    | Contract
    | Carry
    | Scale
    | Halve
    | KeySwitch
    | Rotate
    | MultiValue
    | Pack
    | RotateEncrypted
    | RotateRgsw
    | TensorProduct
    | CircuitBootstrap
    | VerticalPacking
    | SlotInput
    | packed.Combine
    | packed.AddPlain
    | packed.MultiplyPlain
    | packed.Multiply
    | packed.Raise
    | packed.Relinearize
    | packed.RotateSlots
    | packed.SwitchModulus,
    Field(discriminator="op"),
]


def reads(operation: Op) -> tuple[int, ...]:
    return operation.reads
