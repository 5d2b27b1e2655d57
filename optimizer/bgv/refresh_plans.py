"""The plans of a refresh that are worth pricing."""

from math import ceil, floor, log, log2, sqrt

from lathe.optimizer.bgv.noise import NOISE_STD
from lathe.optimizer.bgv.primes import PRIME_BITS, UNSAFE, is_prime
from lathe.optimizer.bgv.refresh import LARGEST_BOUND, Refresh
from lathe.optimizer.bgv.search import secure_bits
from lathe.optimizer.goal import Goal
from lathe.optimizer.security import minimum_log2_std

SUBRINGS = (2048, 4096, 8192)
"""The sizes of subring to try. A smaller one is secure only at a modulus under the square of any plaintext prime."""
SHAPES = ((5, 4), (6, 4))
"""The most butterflies in a stage, and its baby steps. Wider stages take more rotations, and fewer levels and keys."""
FEWEST_KEYS = (6, 2)
"""The shape that is added when the keys' size is limited or priced."""
EVENTS = 2**23
"""The bound is set for about this many values in a run. Fewer leave more slack, and the search counts them."""


def plans(ring_size: int, slots: int, t: int, goal: Goal) -> list[Refresh]:
    """Returns the candidate plans, on the smallest subring where the key switch adds less error than the rounding.

    There are none if the plaintext prime is too large for every subring.
    """
    depth = log(ring_size * EVENTS) - log(2) * goal.log2_p_fail
    shapes = [*SHAPES, FEWEST_KEYS] if goal.max_key_bytes is not None or goal.cost_model == "key-size" else SHAPES
    for size in (size for size in SUBRINGS if size <= slots):
        if not (prime := _subring_prime(ring_size, size, goal.security)):
            continue
        rings = {"ring_size": ring_size, "slots": slots, "subring_size": size, "subring_prime": prime}
        drafts = [
            Refresh(**rings, down=_stages(slots, width), up=_stages(size, width)[::-1], baby_steps=steps, bound=1)
            for width, steps in shapes
        ]
        deviation = float(drafts[0].error_std(t, NOISE_STD))
        bound = ceil(sqrt(2 * depth) * deviation)
        if deviation <= sqrt(2) * drafts[0].error_std(0, NOISE_STD) and bound <= LARGEST_BOUND:
            return [Refresh(**draft.model_dump() | {"bound": bound}) for draft in drafts]
    return []


def most_levels(plan: Refresh, t: int, goal: Goal) -> int:
    """Estimates from above how many products in a row a secure modulus leaves beside a refresh.

    A level drops √N times the peak of a rounding, and one of the polynomial t times more. So do its coefficients.
    """
    bits = log2(t)
    level = bits + log2(plan.ring_size * max(-log(2) * goal.log2_p_fail, 16) / 2 / sqrt(18))
    own = len(plan.layers) * (level + bits) + 2 * bits * (len(plan.up) + 1) + (bits + 6) * (len(plan.down) + 2)
    return max(floor((secure_bits(plan.ring_size, goal.security) - own) / level), 0)


def _subring_prime(ring_size: int, size: int, security: float) -> int | None:
    """Finds the largest prime at which a binary key of that size is secure."""
    bits = min(log2(NOISE_STD) - float(minimum_log2_std(size, security, 64, "binary")), PRIME_BITS)
    if not bits > log2(4 * ring_size):
        return None
    limit = 1 << floor(bits)
    limit = UNSAFE.start if limit - 1 in UNSAFE else limit
    return next(filter(is_prime, range((limit - 2) // (2 * ring_size) * 2 * ring_size + 1, 1, -2 * ring_size)), None)


def _stages(size: int, width: int) -> tuple[int, ...]:
    """Splits the butterflies of a transform evenly, from the least distance. One of the first is between the rows.

    >>> _stages(2**15, 5), _stages(2**11, 5)
    ((4, 5, 5), (2, 4, 4))
    """
    bits = size.bit_length() - 1
    count = ceil(bits / width)
    return tuple((bits + stage) // count - (not stage) for stage in range(count))
