"""What the lattice estimator says about one problem."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from lathe.optimizer.security.lwe import Lwe, combinatorial_bits, why_below_floor

ATTACKS = ("usvp", "bdd", "dual", "dual_hybrid")

# log2 of an attack's operations, or why there is no figure: its search found nothing, took too long, or crashed.
Cost = float | Literal["inf", "timeout", "error"]


@dataclass(frozen=True)
class Estimate:
    """The cost of each attack on `attacked`, which is `lwe` or the same problem in a smaller dimension."""

    lwe: Lwe
    attacked: Lwe
    attacks: Mapping[str, Cost]
    errors: Mapping[str, str] = field(default_factory=dict)

    @property
    def finished(self) -> bool:
        """Whether every attack gave a figure."""
        return not any(isinstance(cost, str) for cost in self.attacks.values())

    @property
    def cheapest_attack(self) -> str | None:
        """The cheapest of the attacks that gave a figure."""
        figures = {attack: cost for attack, cost in self.attacks.items() if not isinstance(cost, str)}
        return min(figures, key=figures.__getitem__, default=None)

    @property
    def why_unrated(self) -> str | None:
        """Why the estimate gives no rating, or None if it does. An attack with no figure might have been the
        cheapest.
        """
        failures = [
            f"{attack}: {self.errors.get(attack, cost)}"
            for attack, cost in self.attacks.items()
            if isinstance(cost, str)
        ]
        return why_below_floor(self.lwe) or (f"no figure from {'; '.join(failures)}" if failures else None)

    @property
    def bits(self) -> float:
        """The cost of the cheapest attack, without a margin; 0.0 if the estimate is unrated."""
        bound = float(combinatorial_bits(self.lwe.dimension, self.lwe.secret))
        return 0.0 if self.why_unrated else min(bound, *map(float, self.attacks.values()))
