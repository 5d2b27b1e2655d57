"""The parameter struct of tfhe-rs's Boolean API, and what it means to Lathe."""

from math import sqrt
from typing import Literal

from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.targets import TFHE_RS
from lathe.optimizer.tfhe_rs.shortint import Common


class Boolean(Common):
    """`BooleanParameters`, which work modulo 2^32. The oldest versions of the crate switch keys after the bootstrap."""

    encryption_key_choice: Literal["Big", "Small"] = "Small"

    def parameter_set(self) -> ParameterSet:
        """Returns the set as a Boolean gate. The crate states its failure probabilities for the noise of XOR, 2a + 2b,
        and for a margin of 1/16.
        """
        return ParameterSet(
            pattern="pbs-ks" if self.encryption_key_choice == "Small" else "ks-pbs",
            precision=2,
            norm=sqrt(8),
            parameters=self._parameters(32, 32, modulus_switch="plain"),
            target=TFHE_RS.name,
        )

    @property
    def notes(self) -> tuple[str, ...]:
        return ("a gate is checked as tfhe-rs does for its own figures: with the noise of XOR, and a margin of 1/16",)
