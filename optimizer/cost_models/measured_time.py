"""Seconds on one thread, from a measured profile of a machine."""

from dataclasses import dataclass

import numpy as np

from lathe.datasets.profiles import Profile
from lathe.optimizer.cost_models.model import (
    CostModel,
    functional_words,
    matrix_words,
    packing_steps,
    trace_products,
    transform_count,
)
from lathe.optimizer.limbs import PACKING_GROUP
from lathe.optimizer.operators import KEY_SWITCH_BATCH
from lathe.optimizer.point import MAKING_GGSWS, Gadget, Number, Point

TILE_WORDS = 2**15
"""The accumulators that share a pass over the bootstrap key hold this many words between them."""

UNSEEDING = 2.5
"""Making a word of a mask takes as long as transforming about this many."""


@dataclass(frozen=True)
class MeasuredTime(CostModel):
    """An operation pays for its arithmetic, and a pass over a key for the part of the memory traffic that the
    arithmetic does not hide."""

    profile: Profile

    def ring_prices(self, x: Point) -> dict[str, Number]:
        profile, row = self.profile, np.log2(x.N).astype(int) - self.profile.least_log2_size
        transform, multiply, stream = (
            np.take(seconds, row, mode="clip") for seconds in (profile.transform, profile.multiply, profile.stream)
        )

        def product(gadget: Gadget, polynomials: Number) -> Number:
            transforms = transform_count(x, gadget, polynomials)
            return transforms * x.N * transform + matrix_words(x, gadget, polynomials) * multiply

        def automorphism() -> Number:
            """Permuting and halving its k + 1 polynomials takes about two transforms each."""
            return product(x.pack, x.k) + 2 * (x.k + 1) * x.N * transform

        def spectra(gadget: Gadget, polynomials: Number) -> Number:
            return 2 * matrix_words(x, gadget, polynomials) * transform

        rotation, rotation_pass = x.n * product(x.pbs, x.k + 1), x.n * matrix_words(x, x.pbs, x.k + 1) * stream
        shared_pass = rotation_pass * np.minimum((x.k + 1) * x.N / TILE_WORDS, 1)
        addition = (x.k * x.N + 1) * profile.addition
        prices = {
            "rotation": rotation,
            "rotation_pass": rotation_pass,
            "shared_pass": shared_pass,
            "addition": addition,
        }
        if x.conversion == "packing":
            prices["pack"] = x.k * x.N / PACKING_GROUP * product(x.pack, PACKING_GROUP)
            prices["pack_pass"] = matrix_words(x, x.pack, x.k * x.N) * stream
        elif x.conversion in ("trace", "rgsw"):
            prices["pack"] = packing_steps(x) * automorphism()
        elif x.conversion in ("tensor", "refined"):
            prices["trace"] = np.log2(x.N) * automorphism()
            prices["tensor"] = spectra(x.pack, 1) + (x.k + 1) * product(x.pack, 1) + x.k * automorphism()
        if x.conversion in MAKING_GGSWS:
            if x.conversion == "rgsw":
                functional_pass, rows = 0.0, (x.k + 1) * x.cbs.level * (rotation + shared_pass)
            elif x.conversion == "classic":
                # The levels of one bit already share the pass, and their arithmetic hides half of it.
                functional_pass = 4 * functional_words(x) * profile.switch_stream
                switch = functional_words(x) * profile.switch_wide + functional_pass / KEY_SWITCH_BATCH
                rows = x.cbs.level * (rotation + shared_pass + switch)
            else:
                functional_pass, rows = 0.0, rotation + shared_pass + x.cbs.level * trace_products(x) * automorphism()
            prices["circuit_bootstrap"] = rows + spectra(x.cbs, x.k + 1)
            prices["circuit_bootstrap_pass"] = rotation_pass - shared_pass + functional_pass
            # CMuxes matter in wide tables. There, half of them start from two leaves, which have no mask to decompose.
            leaves = x.k + 1 if x.conversion == "rgsw" else 1
            prices["cmux"] = (product(x.cbs, x.k + 1) + product(x.cbs, leaves)) / 2 + x.N * transform
            # The leaves of a secret table do have masks, which are made from their seed.
            prices["table_entry"] = (product(x.cbs, x.k + 1) - product(x.cbs, 1)) / 2 / x.N + x.k * transform / 2
            prices["unseeded_entry"] = x.k * UNSEEDING * transform
            prices["sent_bit"] = spectra(x.cbs, x.k + 1) * (1 + UNSEEDING / 2)
            prices["traced_bit"] = x.cbs.level * trace_products(x) * automorphism()
        return prices

    def switch_prices(self, x: Point) -> dict[str, Number]:
        words, profile = x.ks.level * (x.n + 1), self.profile
        return {
            "key_switch": words * np.where(x.narrow, profile.switch_narrow, profile.switch_wide),
            "key_switch_pass": words * np.where(x.narrow, 4, 8) * profile.switch_stream,
        }
