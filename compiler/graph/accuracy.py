"""What was proven about a program that was written on real numbers, beside the bounds that its ports carry."""

from typing import Annotated

from pydantic import ConfigDict, Field

from lathe.compiler.checked import Checked

Size = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Band(Checked):
    """A comparison or a rounding gives the exact result unless its exact argument is within `width` of a step."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    source: str
    op: str
    width: Size


class Accuracy(Checked):
    model_config = ConfigDict(frozen=True, extra="forbid")

    tolerance: Size | None
    bands: tuple[Band, ...] = ()
    integer_bounds: dict[str, Size] = Field(default={})
    """For each integer output that a band can change, the most that it can change by."""
    outside_bands: dict[str, Size] = Field(default={})
    """For each output that a band can move past the tolerance, its bound on the inputs that fall in no band."""
