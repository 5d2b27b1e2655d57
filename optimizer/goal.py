"""What the user wants of parameters: security, a failure probability, limits, and a cost to minimize."""

from dataclasses import dataclass
from typing import Literal

from lathe.datasets.profiles import Profile, profile
from lathe.errors import InputError
from lathe.optimizer.cost_models import CostModel, KeySize, MeasuredTime, OperationCount
from lathe.optimizer.method import KeyDistribution
from lathe.optimizer.targets import LATHE, Target

CostName = Literal["time", "operations", "key-size"]
Bounds = tuple[tuple[str, int, int], ...]
"""Parameters by name, each with its least and greatest value."""
VARIANT_BOUNDS = ("blocks", "extension", "companion")
"""What users may bound besides the searched parameters."""


@dataclass(frozen=True)
class Goal:
    security: float = 128
    log2_p_fail: float = -128
    per_bootstrap: bool = False
    """Whether `log2_p_fail` is for each rounding alone, as tfhe-rs counts, rather than for a whole run."""
    cost_model: CostName | Literal["custom"] = "time"
    max_key_bytes: int | None = None
    max_ciphertext_bytes: int | None = None
    bounds: Bounds = ()
    profile: Profile | None = None
    """The machine profile to use in place of the one that is shipped for the target."""
    target: Target = LATHE
    max_keys: int | None = None
    """The most parameter sets that a program may have."""
    reproducible: bool = False
    keys: KeyDistribution = "binary"
    idle: float = 1
    """The number of threads for each blind rotation that can run at one time. An unfolded rotation can use them."""
    own_costs: CostModel | None = None
    """The user's own cost model, which is used if `cost_model` is "custom"."""

    def __post_init__(self) -> None:
        if self.cost_model == "custom" and self.own_costs is None:
            raise InputError('the cost model "custom" needs costs of its own')

    @property
    def costs(self) -> CostModel:
        if self.cost_model == "custom" and self.own_costs:
            return self.own_costs
        if self.cost_model == "time":
            return MeasuredTime(self.profile or profile(self.target.profile), self.idle)
        return OperationCount() if self.cost_model == "operations" else KeySize()

    @property
    def tail_depth(self) -> float | None:
        """How far down, in bits, a heavy tail is bounded: enough for 2^32 roundings to share the target."""
        return max(160, 32 - self.log2_p_fail) if self.target.noise.heavy_tails else None

    def allows(self, name: str, value: int) -> bool:
        return all(low <= value <= high for bounded, low, high in self.bounds if bounded == name)
