"""Why a search found nothing, and what would work."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from math import ceil

from lathe.optimizer.demand import Demand
from lathe.optimizer.goal import Goal
from lathe.optimizer.method import METHOD_BOUNDS
from lathe.optimizer.parameters import SEARCHED
from lathe.optimizer.quantities import format_bytes
from lathe.optimizer.search.branch_and_bound import Solution, cheapest
from lathe.spelling import setting

_KEYS, _CIPHERTEXTS = "max_key_size", "max_ciphertext_size"


def obstacle(demands: Sequence[Demand], goal: Goal) -> str:
    """Names as few limits as must be eased, with values that work together. The goal must have no solution."""
    lifted = list(dict.fromkeys(name for name, _, _ in goal.bounds if name in SEARCHED + METHOD_BOUNDS))
    sizes = {_CIPHERTEXTS: goal.max_ciphertext_bytes, _KEYS: goal.max_key_bytes}
    lifted += [name for name, limit in sizes.items() if limit is not None]
    if not (found := cheapest(demands, _without(goal, lifted))):
        if goal.keys != "binary" and cheapest(demands, replace(_without(goal, METHOD_BOUNDS), keys="binary")):
            return f"{goal.keys} keys cannot meet the goal; {setting('keys', 'binary')} would work"
        return _noise_obstacle(demands, goal, lifted)
    for limit in tuple(lifted):
        fewer = [other for other in lifted if other != limit]
        if fewer and (still := cheapest(demands, _without(goal, fewer))):
            lifted, found = fewer, still
    return ", and ".join(_easings(demands, goal, lifted, found))


def bounds_advice(working: Mapping[str, int]) -> str:
    return f"the bound on {' and '.join(working)} is too tight; {setting('bounds', working)} would work"


def failure_advice(goal: Goal, bits: int) -> str:
    return f"{setting('p_fail_per_bootstrap' if goal.per_bootstrap else 'p_fail', f'2^-{bits}')} would work"


def _without(goal: Goal, limits: Collection[str]) -> Goal:
    return replace(
        goal,
        max_key_bytes=None if _KEYS in limits else goal.max_key_bytes,
        max_ciphertext_bytes=None if _CIPHERTEXTS in limits else goal.max_ciphertext_bytes,
        bounds=tuple(bound for bound in goal.bounds if bound[0] not in limits),
    )


def _easings(demands: Sequence[Demand], goal: Goal, lifted: list[str], found: Solution) -> Iterator[str]:
    """Yields advice for each limit that must be eased.

    All the values are those of one solution, so they work together.
    """
    eased = _without(goal, lifted)
    if _CIPHERTEXTS in lifted:
        while smaller := cheapest(demands, replace(eased, max_ciphertext_bytes=found.parameters.ciphertext_bytes - 1)):
            found = smaller
        eased = replace(eased, max_ciphertext_bytes=found.parameters.ciphertext_bytes)
        size, limit = format_bytes(found.parameters.ciphertext_bytes, up=True), goal.max_ciphertext_bytes or 0
        yield f"its smallest ciphertexts take {size}, over {setting(_CIPHERTEXTS, format_bytes(limit))}"
    if _KEYS in lifted:
        found = cheapest(demands, replace(eased, cost_model="key-size")) or found
        size, limit = format_bytes(round(found.cost), up=True), goal.max_key_bytes or 0
        yield f"the smallest keys for it take {size}, over {setting(_KEYS, format_bytes(limit))}"
    if names := [name for name in lifted if name in SEARCHED + METHOD_BOUNDS]:
        yield bounds_advice({name: getattr(found.parameters, name) for name in names})


def _noise_obstacle(demands: Sequence[Demand], goal: Goal, limits: list[str]) -> str:
    cause = f"the noise is too large: at {goal.security:g} bits of security and N up to 2^{goal.target.log2_sizes[1]},"
    cause_here = f"{cause} no parameters reach a failure probability of 2^{goal.log2_p_fail:g}"
    if bits := _most_failure_bits(demands, goal):
        return f"{cause_here}; {failure_advice(goal, bits)}"
    if limits and (bits := _most_failure_bits(demands, _without(goal, limits))):
        return f"{cause_here}; with no limits on sizes or parameters, {failure_advice(goal, bits)}"
    return f"{cause} it fails more often than not"


def _most_failure_bits(demands: Sequence[Demand], goal: Goal) -> int:
    """The largest b for which a failure probability of 2^-b can be met, or 0."""
    failing, passing = ceil(-goal.log2_p_fail), 0
    while failing - passing > 1:
        bits = (failing + passing) // 2
        if cheapest(demands, replace(goal, log2_p_fail=-bits)):
            passing = bits
        else:
            failing = bits
    return passing
