"""Computes the security, noise and cost of given BGV parameters on a computation, with no search."""

from math import log, prod

import numpy as np

from lathe.errors import InputError
from lathe.optimizer.assessment import Assessment
from lathe.optimizer.bgv.costs import Costs, Shape, time_prices
from lathe.optimizer.bgv.noise import DEVIATION, FIXED, NoiseModel, depth_for, log2_of, log2_spreads, log_events
from lathe.optimizer.bgv.outline import Outline, outline_of
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.bgv.steps import Computation
from lathe.optimizer.goal import Goal
from lathe.optimizer.point import Floats
from lathe.optimizer.verdict import rated

DEPTHS = np.geomspace(1, 2**14, 128)
"""Failure probabilities are sought on this grid, and again between two of its points."""
UNPROVEN = {
    "ss": ("King's SS variant: that RLWE is hard when the secret is its own square",),
    "qe": ("King's QE variant: that RLWE is hard when a quadratic equation of the secret is public",),
}


class BgvAssessment(Assessment):
    step_seconds: tuple[float, ...]
    step_log2_bound: tuple[float, ...]
    """log2 of the bound on each step's noise, which a coefficient exceeds only with the goal's probability."""
    step_spare_bits: tuple[float, ...]
    """The bits between that bound and half the step's modulus. For a refresh, the fewest among its inner steps."""


def check_fit(parameters: BgvParameters, computation: Computation) -> None:
    """Refuses parameters that cannot run the computation, whatever its noise."""
    outline = outline_of(computation)
    faults = {
        "they are for another ring size": parameters.ring_size != computation.ring_size,
        "they are for another variant": parameters.variant != computation.variant,
        "they have another plan for a refresh": parameters.refresh != computation.refresh,
        "their plaintext primes do not hold its results": prod(parameters.plaintext_primes) < computation.span,
        "it needs other plaintext primes": computation.plaintext_primes not in ((), parameters.plaintext_primes),
        "they have another number of levels": len(parameters.levels) != len(outline.levels),
        "they have no key switch": outline.switching_keys and not parameters.digit_primes,
        "the ss variant has no public key": computation.variant == "ss" and computation.public_key,
    }
    for fault, found in faults.items():
        if found:
            raise InputError(f"the parameters do not fit the program: {fault}")
    if parameters.refresh and parameters.levels[outline.refreshed_level] > parameters.refresh.low_primes:
        raise InputError("the parameters do not fit the program: a refresh has more primes than its keys")


def assess(parameters: BgvParameters, computation: Computation, goal: Goal) -> BgvAssessment:
    check_fit(parameters, computation)
    outline, shape = outline_of(computation), Shape.of(parameters)
    costs, prices = Costs(outline), time_prices(goal)
    depth = depth_for(goal.log2_p_fail, outline, shape.plaintext_primes)
    _, needed, spare = (each[:, 0] for each in _noise(parameters, outline, np.array([depth])))

    by_node = np.array(costs.by_node(shape, prices))
    seconds, step_spare = by_node[outline.node_of], spare[outline.node_of]
    for step, nodes in outline.inner.items():
        seconds[step] += by_node[nodes].sum()
        step_spare[step] = spare[nodes].min()
    writing = costs.operations(shape, prices)["output"][:, 0] * shape.plaintext_primes
    for step in computation.outputs:
        seconds[step] += writing[outline.nodes[outline.node_of[step]].state.level]

    keys, failure = rated(parameters.problems()), log2_p_fail_of(parameters, outline)
    return BgvAssessment(
        security_bits=min((key.security_bits for key in keys.values()), default=None),
        keys=keys,
        security_assumptions=UNPROVEN.get(parameters.variant, ()),
        log2_p_fail=failure,
        log2_p_fail_per_bootstrap=failure,
        cost=costs.of(shape, goal)[0],
        predicted_seconds=costs.priced(shape, prices)[0],
        evaluation_key_bytes=round(costs.key_bytes(shape)[0]),
        ciphertext_bytes=round(costs.ciphertext_bytes(shape)[0]),
        step_seconds=tuple(seconds.tolist()),
        step_log2_bound=tuple((needed - 1)[outline.node_of].tolist()),
        step_spare_bits=tuple(step_spare.tolist()),
    )


def node_noise(parameters: BgvParameters, computation: Computation, log2_p_fail: float) -> tuple[Floats, Floats]:
    """Returns, for each node, log2 of the deviation of m + t e, and log2 of the bound that a coefficient exceeds only
    with probability 2^`log2_p_fail`.
    """
    outline = outline_of(computation)
    depths = np.array([depth_for(log2_p_fail, outline, len(parameters.plaintext_primes))])
    log2_stds, needed, _ = _noise(parameters, outline, depths)
    return log2_stds[:, 0], needed[:, 0] - 1


def log2_p_fail_of(parameters: BgvParameters, outline: Outline) -> float:
    """Returns log2 of the least failure probability at which the noise of every output and refresh fits its modulus."""
    depths = DEPTHS
    for _ in range(2):
        held = int((_noise(parameters, outline, depths)[2][list(outline.ends)] >= 0).all(axis=0).sum())
        if not held:
            return 0.0
        depths = np.linspace(depths[held - 1], depths[min(held, len(depths) - 1)], len(depths))
    return min(float(log_events(outline, len(parameters.plaintext_primes)) - depths[0]) / log(2), 0.0)


@np.errstate(over="ignore", invalid="ignore")
def _noise(parameters: BgvParameters, outline: Outline, depths: Floats) -> tuple[Floats, Floats, Floats]:
    """Returns three arrays by node and tail depth: log2 of the noise's deviation, the bits of modulus that the node
    needs, and the bits that it has to spare.
    """
    model = NoiseModel(
        outline, np.full(len(depths), float(max(parameters.plaintext_primes))), depths, parameters.noise_std
    )
    bits, sizes, known = parameters.level_bits, np.log2(parameters.primes), dict[int, Floats]()
    for level, (nodes, kept) in enumerate(zip(outline.levels, parameters.levels, strict=True)):
        spread = log2_spreads(sizes[None, :kept], max(parameters.digit_primes, 1)) - (parameters.log2_modulus - bits[0])
        model.fill(nodes, known, np.array([bits[max(level - 1, 0)] - bits[level]]), model.key_switch(spread))
    noises = np.empty((FIXED + 1, len(known), len(depths)))
    for node, noise in known.items():
        noises[:, node] = noise
    needed, moduli = model.needed_bits(noises), np.array([bits[node.state.level] for node in outline.nodes])
    for node in outline.ends:
        needed[node] = model.needed_by(node, known[node])
    return log2_of(noises[DEVIATION]), needed, moduli[:, None] - needed
