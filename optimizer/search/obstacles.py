"""Why a search found nothing, and what would work."""

from collections.abc import Sequence
from dataclasses import replace

from lathe.optimizer.demand import Demand
from lathe.optimizer.goal import Goal
from lathe.optimizer.quantities import format_bytes
from lathe.optimizer.search.branch_and_bound import cheapest


def obstacle(demands: Sequence[Demand], goal: Goal) -> str:
    """Lifts the limits one at a time, and names the first whose removal is enough."""
    unlimited = replace(goal, max_key_bytes=None, cost_model="key-size")
    if goal.max_key_bytes and (found := cheapest(demands, unlimited)):
        limit = format_bytes(goal.max_key_bytes)
        return f"the smallest keys for it take {format_bytes(found.cost, up=True)}, over --max-key-size {limit}"
    if goal.max_ciphertext_bytes and (found := cheapest(demands, replace(unlimited, max_ciphertext_bytes=None))):
        while found:
            size = found.parameters.ciphertext_bytes
            found = cheapest(demands, replace(unlimited, max_ciphertext_bytes=size - 1))
        limit = format_bytes(goal.max_ciphertext_bytes)
        return f"its smallest ciphertexts take {format_bytes(size, up=True)}, over --max-ciphertext-size {limit}"
    unlimited = replace(unlimited, max_ciphertext_bytes=None)
    for name in dict.fromkeys(name for name, _, _ in goal.bounds):
        others = tuple(bound for bound in goal.bounds if bound[0] != name)
        if found := cheapest(demands, replace(unlimited, bounds=others)):
            return f"the bound on {name} binds; {name}={getattr(found.parameters, name)} would work"
    if goal.bounds and cheapest(demands, replace(unlimited, bounds=())):
        return "the bounds on the parameters bind together; without them there is a solution"
    return _noise_obstacle(demands, replace(unlimited, bounds=()))


def _noise_obstacle(demands: Sequence[Demand], goal: Goal) -> str:
    failing, passing = -round(goal.log2_p_fail) + 1, 0
    while failing - passing > 1:
        bits = (failing + passing) // 2
        if cheapest(demands, replace(goal, log2_p_fail=-bits)):
            passing = bits
        else:
            failing = bits
    cause = f"the noise binds: up to N = 2^{goal.target.log2_sizes[1]}, at {goal.security:g} bits of security,"
    if passing == 0:
        return f"{cause} it fails more often than not"
    flag = "--p-fail-per-bootstrap" if goal.per_bootstrap else "--p-fail"
    return f"{cause} nothing reaches 2^{goal.log2_p_fail:g}; {flag} 2^-{passing} would work"
