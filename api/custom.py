"""Describes another library to the optimizer: its noise, its costs and its patterns.

`lathe.optimize`, `lathe.curve` and `lathe.check` take a `Target` as their `target`, and a `CostModel` as their
`cost_model`. Formulas get a `Point`, whose fields may be NumPy arrays, and variances are on the unit torus.
"""

from lathe.optimizer.custom import CostModel, Pattern, Target
from lathe.optimizer.demand import Check, Demand, Work, noise
from lathe.optimizer.lookup import Lookup
from lathe.optimizer.noise_models import LatheNoise, NoiseModel, TfheRsNoise
from lathe.optimizer.operators import KEY_SWITCH, ROTATION, Rounding, key_switch_work
from lathe.optimizer.point import Gadget, Point

__all__ = [
    "KEY_SWITCH",
    "ROTATION",
    "Check",
    "CostModel",
    "Demand",
    "Gadget",
    "LatheNoise",
    "Lookup",
    "NoiseModel",
    "Pattern",
    "Point",
    "Rounding",
    "Target",
    "TfheRsNoise",
    "Work",
    "key_switch_work",
    "noise",
]
