"""A parameter set as someone presents it, and the goals that it is held to."""

from dataclasses import dataclass
from math import ceil, floor
from typing import cast, get_args

from lathe.optimizer.goal import CostName, Goal
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.quantities import LEAST_LOG2_P_FAIL
from lathe.optimizer.security.oracle import HIGHEST_LEVEL
from lathe.optimizer.targets import TARGETS, Target


@dataclass(frozen=True)
class Claim:
    """A parameter set to check. The figures in `parameter_set` are its author's, and are not trusted."""

    parameter_set: ParameterSet
    notes: tuple[str, ...] = ()
    """Notes on where the set came from, and on how it was interpreted."""
    message_bits: int | None = None
    """How many of its bits are not carries, for a set that says so."""
    own_target: Target | None = None
    """The user's own target, if the set names one."""

    @property
    def target(self) -> Target:
        return self.own_target or TARGETS[self.parameter_set.target]

    @property
    def log2_p_fail(self) -> int | None:
        """The stated failure probability's exponent, rounded up to an integer. None if the set states none, or states
        0.
        """
        stated = self.parameter_set.log2_p_fail
        return max(ceil(stated), LEAST_LOG2_P_FAIL) if stated is not None and stated <= -1 else None

    def pass_mark(self) -> Goal:
        """Returns the goal that the set is checked against. It is the default one, whatever figures the set states."""
        return self._goal(Goal.security, Goal.log2_p_fail)

    def ambition(self) -> Goal:
        """Returns the goal that another set must meet to replace this one, taken from the figures that this one
        states.
        """
        security = min(max(floor(self.parameter_set.security_bits or 0), Goal.security), HIGHEST_LEVEL)
        return self._goal(security, self.log2_p_fail or Goal.log2_p_fail)

    def _goal(self, security: float, log2_p_fail: float) -> Goal:
        stated = self.parameter_set.cost_model
        cost_model = cast(CostName, stated) if stated in get_args(CostName) else Goal.cost_model
        target, exact = self.target, self.parameter_set.parameters.reproducible
        return Goal(security, log2_p_fail, cost_model=cost_model, target=target, reproducible=exact)
