"""What the quantization of a trained model chose and measured. It is only reported, and nothing rests on it."""

from typing import Annotated

from pydantic import ConfigDict, Field

from lathe.compiler.checked import Checked


class LayerFacts(Checked):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    """The operator and the name of the node."""
    source: str
    """What the program's operations call it."""
    bits: int | None = None
    """The bits of the layer's values, if it rounds them."""
    weight_bits: int | None = None
    """The bits of the largest weight in the sums that it reads, including the sign."""


class ModelFacts(Checked):
    model_config = ConfigDict(frozen=True, extra="forbid")

    agreement: Annotated[float, Field(ge=0, le=1)]
    """The share of the calibration data on which it agrees with the float model."""
    layers: list[LayerFacts]
