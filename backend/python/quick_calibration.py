"""Times a few kernels, for under a second in all, and scales a profile to those times."""

from functools import partial

from lathe.backend.calibration import least_seconds
from lathe.backend.kernel_cases import Case, forget_keys, key_switch, rotation_case
from lathe.backend.machine import instruction_set, processor, require_memory
from lathe.datasets.profiles import Profile
from lathe.optimizer.cost_models.fitting import Timing, fit_speeds
from lathe.optimizer.operators import key_switch_work
from lathe.optimizer.point import Gadget, Point

POINT = Point(n=800, N=2048, pbs=Gadget(23, 1), ks=Gadget(2, 8), narrow=True)
"""A typical lookup. Each of its two keys takes 52 MB."""
NEEDED_BYTES = 2**28


def scaled_to_this_machine(known: Profile) -> Profile:
    """Scales a profile to this machine. A lone blind rotation, a batch and a key switch tell the speed of arithmetic
    from that of memory.
    """
    require_memory("timing the kernels", NEEDED_BYTES)
    cases = [
        rotation_case(POINT, 1, 1),
        rotation_case(POINT, 3, 1),
        Case("a key switch", POINT, key_switch_work(1), partial(key_switch, count=1)),
    ]
    try:
        timings = [Timing(case.x, case.work, least_seconds(case.prepare(case.x))) for case in cases]
    finally:
        forget_keys()
    origin = f"One thread of {processor()} with {instruction_set()}; the shipped profile, scaled to a few timings"
    return fit_speeds(known, timings).model_copy(update={"origin": origin})
