"""Values at the edge of a program: checking what users give, and shaping what they get back."""

import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from lathe.compiler.graph.arithmetic import first_outside
from lathe.compiler.graph.arrays import Values, element_name, integers
from lathe.compiler.graph.declaration import Int
from lathe.compiler.graph.features import in_order_of, is_named, names_in, warn_of_order
from lathe.compiler.graph.floats import floats
from lathe.compiler.graph.limits import Shape
from lathe.compiler.graph.model import Returns
from lathe.compiler.graph.scaling import Scaled, Scaling, features_of, presented
from lathe.errors import InputError, SaturationWarning


def check_inputs(inputs: Mapping[str, Int], values: Mapping[str, object], some: bool = False) -> dict[str, Values]:
    """Checks values against their declarations, and returns them as arrays of Python integers, 0-d for a scalar. With
    `some`, one input is enough.
    """
    return {name: array.astype(object) for name, array in read_inputs(inputs, values, some).items()}


def read_inputs(
    inputs: Mapping[str, Int], values: Mapping[str, object], some: bool = False, saturated: Counter[str] | None = None
) -> dict[str, Values]:
    """As `check_inputs`, but in int64 where the values fit. A scaled input that saturates gets a warning, unless the
    caller counts such cases in `saturated`."""
    if unknown := [name for name in values if name not in inputs]:
        known = f"the inputs are {', '.join(inputs)}" if inputs else "the program has none"
        raise InputError(f"unknown input {unknown[0]!r}: {known}")
    if some and values:
        inputs = {name: declared for name, declared in inputs.items() if name in values}
    if missing := [name for name in inputs if name not in values]:
        raise InputError(f"no value for input{'s' if len(missing) > 1 else ''} {', '.join(missing)}")
    checked = {name: _check_input(f"input {name}", declared, values[name]) for name, declared in inputs.items()}
    clipped = Counter(name for name, (_, saturates) in checked.items() if saturates)
    (warn_of_saturation if saturated is None else saturated.update)(clipped)
    return {name: array for name, (array, _) in checked.items()}


def warn_of_saturation(saturated: Mapping[str, int], cases: int = 1) -> None:
    """Warns of each input that saturated. It warns every time, though Python would show the same warning only once."""
    for name, count in saturated.items():
        among = f" in {count:,} of {cases:,} cases" * (cases > 1)
        message = (
            f"input {name} saturates{among}: values outside the range of the calibration data are clipped to that range"
        )
        warnings.warn_explicit(message, SaturationWarning, "lathe", 0)


def numbers(declared: Int, value: object, name: str) -> Values:
    """Reads a value as floats for a scaled input, and as integers for any other. Named columns are matched with a
    model's features."""
    if is_named(value):
        if features := features_of(declared):
            return in_order_of(features, value, name)
        if declared.size > 1 and getattr(value, "shape", ())[-1:] == declared.shape:
            warn_of_order(name.removeprefix("input "), names_in(value))
    return floats(value, name) if isinstance(declared, Scaled) else integers(value, name)


def _check_input(name: str, declared: Int, value: object) -> tuple[Values, bool]:
    array = numbers(declared, value, name)
    if declared.broadcast and not array.shape:
        array = np.broadcast_to(array, declared.shape)
    if array.shape != declared.shape:
        wanted, given = (_describe(declared, shape) for shape in (declared.shape, array.shape))
        raise InputError(f"{name} must be {wanted}, but is {given}")
    if isinstance(declared, Scaled):
        return declared.rounded(name, array)
    if found := first_outside(array, *declared.bounds):
        place, outside, low, high = found
        raise InputError(f"{element_name(name, array.shape, place)} is {outside}, outside its range {low}..{high}")
    return array, False


def noun(declared: Int | None) -> str:
    """What messages call one of its elements."""
    return "number" if isinstance(declared, Scaled) else "integer"


def _describe(declared: Int, shape: Shape) -> str:
    return f"an array of shape {shape}" if shape else f"a single {noun(declared)}"


def present(returns: Returns, outputs: Mapping[str, Values], scalings: Mapping[str, Scaling] | None = None) -> Any:
    """Outputs as the source returned them: an int for a scalar, and int64 arrays where the values fit. Those with
    `scalings` are floats or labels."""
    values = {name: _present(array) for name, array in presented(outputs, scalings or {}).items()}
    if returns == "dict":
        return values
    return tuple(values.values()) if returns == "tuple" else next(iter(values.values()))


def _present(array: Values) -> Any:
    if getattr(array, "dtype", None) not in (np.int64, np.float64):
        array = np.asarray(array, dtype=object)
    if array.dtype == np.float64 or (array.size and isinstance(array.flat[0], str)):
        return array if array.ndim else array.item()
    if array.ndim == 0:
        return int(array.item())
    try:
        return array.astype(np.int64)
    except OverflowError:
        return array
