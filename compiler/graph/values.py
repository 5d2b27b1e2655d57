"""Values at the edge of a program: checking what users give, and shaping what they get back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lathe.compiler.graph.arithmetic import first_outside
from lathe.compiler.graph.arrays import Values, element_name, integers
from lathe.compiler.graph.declaration import Int
from lathe.compiler.graph.limits import Shape
from lathe.compiler.graph.model import Returns
from lathe.errors import InputError


def check_inputs(inputs: Mapping[str, Int], values: Mapping[str, object], some: bool = False) -> dict[str, Values]:
    """Holds values to their declarations, and returns them as arrays of Python integers, 0-d for a scalar. With
    `some`, one input is enough."""
    return {name: array.astype(object) for name, array in read_inputs(inputs, values, some).items()}


def read_inputs(inputs: Mapping[str, Int], values: Mapping[str, object], some: bool = False) -> dict[str, Values]:
    """As `check_inputs`, but in int64 where the values fit."""
    if unknown := [name for name in values if name not in inputs]:
        known = f"the inputs are {', '.join(inputs)}" if inputs else "the program has none"
        raise InputError(f"unknown input {unknown[0]!r}: {known}")
    if some and values:
        inputs = {name: declared for name, declared in inputs.items() if name in values}
    if missing := [name for name in inputs if name not in values]:
        raise InputError(f"no value for input{'s' if len(missing) > 1 else ''} {', '.join(missing)}")
    return {name: _check_input(f"input {name}", declared, values[name]) for name, declared in inputs.items()}


def _check_input(name: str, declared: Int, value: object) -> Values:
    array = integers(value, name)
    if declared.broadcast and not array.shape:
        array = np.broadcast_to(array, declared.shape)
    if array.shape != declared.shape:
        raise InputError(f"{name} must be {_describe(declared.shape)}, but is {_describe(array.shape)}")
    if found := first_outside(array, *declared.bounds):
        place, outside, low, high = found
        raise InputError(f"{element_name(name, array.shape, place)} is {outside}, outside its range {low}..{high}")
    return array


def _describe(shape: Shape) -> str:
    return f"an array of shape {shape}" if shape else "a single integer"


def present(returns: Returns, outputs: Mapping[str, Values]) -> Any:
    """Outputs as the source returned them: an int for a scalar, and int64 arrays where the values fit."""
    values = {name: _present(array) for name, array in outputs.items()}
    if returns == "dict":
        return values
    return tuple(values.values()) if returns == "tuple" else next(iter(values.values()))


def _present(array: Values) -> int | Values:
    if getattr(array, "dtype", None) != np.int64:
        array = np.asarray(array, dtype=object)
    if array.ndim == 0:
        return int(array.item())
    try:
        return array.astype(np.int64)
    except OverflowError:
        return array
