"""What the integers of a port stand for: real numbers on a grid, or the labels of classes.

backend/runtime/src/plain/scaling.rs does the same operations on doubles in the same order, so all clients round alike.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ConfigDict, Field, StrictInt, StrictStr, model_validator

from lathe.compiler.checked import Checked
from lathe.compiler.graph.arrays import Values, element_name
from lathe.compiler.graph.declaration import Int
from lathe.compiler.graph.features import Features, as_features
from lathe.compiler.graph.floats import Doubles, Floats
from lathe.compiler.graph.limits import Shape
from lathe.errors import InputError, require

LARGEST_SCALED = 2**53
"""Every integer up to this is a double."""


def _absent(value: object) -> bool:
    return value is None


class Scaling(Checked):
    """The integer q stands for offset + scale * q, or for labels[q]. Arrays broadcast to the port of one case."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    scale: Floats = Field(default=Floats(1), exclude_if=Floats(1).__eq__)
    offset: Floats = Field(default=Floats(0), exclude_if=Floats(0).__eq__)
    low: Floats | None = Field(default=None, exclude_if=_absent)
    high: Floats | None = Field(default=None, exclude_if=_absent)
    """The real ends of an input, past which a value is an error. An input without them saturates instead."""
    labels: tuple[StrictStr, ...] | tuple[StrictInt, ...] | None = Field(default=None, exclude_if=_absent)
    features: tuple[StrictStr, ...] | None = Field(default=None, exclude_if=_absent)
    """The name of each element of a model's input, in their order."""
    error_bound: Annotated[float, Field(ge=0)] | None = Field(default=None, exclude_if=_absent)
    """How far an output can be from the result on real numbers, if that is proven."""

    if TYPE_CHECKING:

        def __init__(self, **fields: ArrayLike | Floats | None) -> None: ...

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(bool((self.scale.values > 0).all()), "a scale must be positive")
        require((self.low is None) == (self.high is None), "a scaling has both 'low' and 'high', or neither")
        require(self.features == as_features(self.features), "the features must be distinct names, and not numbers")
        if self.labels is not None:
            require(len(self.labels) > 0, "there must be a label or more")
            require(self.model_dump().keys() == {"labels"}, "a port with labels has no scale, offset, ends or bound")
        return self

    def check_shape(self, port: str, shape: Shape) -> None:
        if self.features:
            require(shape == (len(self.features),), f"{port} has the shape {shape}, and {len(self.features)} features")
        for each in filter(None, (self.scale, self.offset, self.low, self.high)):
            own = each.values.shape
            fits = len(own) <= len(shape) and all(a in (1, b) for a, b in zip(own[::-1], shape[::-1], strict=False))
            require(fits, f"{port} has the shape {shape}, to which its scaling of shape {own} does not broadcast")

    def check_range(self, port: str, low: int, high: int) -> None:
        if self.labels:
            fits = low >= 0 and high < len(self.labels)
            require(fits, f"{port} spans {low}..{high}, and has {len(self.labels)} labels")
            return
        require(max(-low, high) <= LARGEST_SCALED, f"{port} is scaled, so its integers must be within ±2^53")
        with np.errstate(over="ignore"):
            finite = all(np.isfinite(self.presented(np.array(end))).all() for end in (low, high))
        require(finite, f"{port} stands for numbers that are too large for a float")

    def quantize(self, values: Doubles) -> Doubles:
        """Returns the nearest integers, with ties to even. They are still floats, and are not clipped.

        >>> Scaling(scale=0.5, offset=1).quantize(np.array([1.25, 1.75, -3.1]))
        array([ 0.,  2., -8.])
        """
        with np.errstate(over="ignore"):
            return np.asarray(np.rint((values - self.offset.values) / self.scale.values))

    def presented(self, integers: Values) -> Values:
        """Returns the floats or the labels that the integers stand for."""
        if self.labels:
            return np.asarray(np.array(self.labels, dtype=object)[integers.astype(np.int64)], dtype=object)
        return np.asarray(integers.astype(np.float64) * self.scale.values + self.offset.values)


@dataclass(frozen=True, init=False)
class Scaled(Int):
    """An input that is given as floats. `low` and `high` are the ends of the integers that it is sent as."""

    scaling: Scaling = Scaling()  # noqa: RUF009  (it is frozen)

    def __init__(self, integers: Int, scaling: Scaling) -> None:
        vars(self).update(vars(integers), scaling=scaling)

    def rounded(self, name: str, values: Doubles) -> tuple[Values, bool]:
        """Returns the integers for an array of its shape, and whether any saturated."""
        scaling = self.scaling
        if scaling.low and scaling.high:
            low, high = (np.broadcast_to(end.values, self.shape) for end in (scaling.low, scaling.high))
            if (outside := (values < low) | (values > high)).any():
                at = int(outside.argmax())
                element = element_name(name, self.shape, at)
                raise InputError(f"{element} is {values.flat[at]}, outside its range {low.flat[at]}..{high.flat[at]}")
        nearest = scaling.quantize(values)
        clipped = np.clip(nearest, *(end.astype(np.float64) for end in self.bounds))
        return np.asarray(clipped).astype(np.int64), not scaling.low and bool((clipped != nearest).any())


def features_of(declared: Int) -> Features | None:
    return declared.scaling.features if isinstance(declared, Scaled) else None


Scalings = Annotated[dict[str, Scaling], Field(exclude_if=lambda scalings: not scalings)]


def with_scalings(inputs: Mapping[str, Int], scalings: Mapping[str, Scaling]) -> dict[str, Int]:
    """Returns the inputs as users give them."""
    return {name: Scaled(each, scalings[name]) if name in scalings else each for name, each in inputs.items()}


def check_scalings(role: str, scalings: Mapping[str, Scaling], shapes: Mapping[str, Shape]) -> None:
    """Checks that the scalings of the inputs, or of the outputs, fit the shapes of one case."""
    for name, scaling in scalings.items():
        require(name in shapes, f"there is a scaling for {name!r}, which is not an {role}")
        scaling.check_shape(f"{role} {name}", shapes[name])
        others = ("labels", "error_bound") if role == "input" else ("low", "high", "features")
        for field in others:
            require(getattr(scaling, field) is None, f"the scaling of {role} {name} cannot have {field!r}")


def presented(outputs: Mapping[str, Any], scalings: Mapping[str, Scaling]) -> dict[str, Values]:
    """Returns the outputs of one case, with floats or labels in place of the integers that stand for them."""
    return {
        name: scalings[name].presented(np.asarray(each)) if name in scalings else each for name, each in outputs.items()
    }
