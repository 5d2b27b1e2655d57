"""The options for reading a trained model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lathe.compiler.graph.features import Features
from lathe.compiler.graph.floats import Doubles
from lathe.compiler.graph.scaling import Scaled
from lathe.errors import SettingError, check_count

FEWEST_BITS, MOST_BITS = 2, 12


@dataclass(frozen=True)
class CalibrationTable:
    """Calibration data whose columns can be told apart only once the model's inputs are known."""

    read: Callable[[Mapping[str, Scaled]], tuple[dict[str, Doubles], Features | None]]
    """Returns the cases of each input, and the names of the columns if it matched them by position."""


@dataclass(frozen=True)
class ModelOptions:
    calibration: Any = None
    """Cases along the first axis of an array, such an array for each input by name, or a CalibrationTable."""
    bits: int | None = None
    keep: Sequence[str] | None = None
    """The outputs to compute, by name."""
    batch: int = 1
    """How many cases one run will take, which decides what is cheap."""

    def __post_init__(self) -> None:
        if self.bits is not None:
            check_count("bits", self.bits, FEWEST_BITS, MOST_BITS)
        if isinstance(self.keep, str):
            object.__setattr__(self, "keep", [self.keep])
        if self.keep is not None and not (isinstance(self.keep, list | tuple) and self.keep):
            raise SettingError("keep", f"must list one name or more, as in ['label'], not {self.keep!r:.60}")

    @property
    def given(self) -> list[str]:
        return [name for name in ("calibration", "bits", "keep") if getattr(self, name) is not None]

    def refuse(self) -> None:
        """Raises if any of these options was given. It is called for a source that is not a model."""
        if self.given:
            raise SettingError(self.given[0], "it applies only to a trained model, such as ONNX or XGBoost's JSON")
