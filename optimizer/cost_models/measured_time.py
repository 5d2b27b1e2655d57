"""Seconds on one thread, from a measured profile of a machine."""

from dataclasses import dataclass

import numpy as np

from lathe.datasets.profiles import Profile
from lathe.optimizer.cost_models.model import (
    CostModel,
    bootstrap_words,
    functional_words,
    matrix_words,
    mixed_words,
    packing_steps,
    ring_switch_words,
    rotation_prices,
    trace_products,
    transform_count,
)
from lathe.optimizer.limbs import PACKING_GROUP
from lathe.optimizer.operators import KEY_SWITCH_BATCH
from lathe.optimizer.point import MAKING_GGSWS, Gadget, Number, Point

TILE_WORDS = 2**15
"""The accumulators that share a pass over the bootstrap key hold this many words between them."""
SEEDED_TILE_WORDS = 2**18
SUMMED_WORD = 0.7
GENERATED_BYTE = 2.3
"""The time to add a multiple of a key word, in multiplications of one, and the time to generate a byte of ChaCha20, in
words of a linear map.
"""

UNFOLDED_PRODUCT = 0.9
"""An unfolded step neither rotates nor adds to its accumulator, so its product takes this share of another's time."""
UNFOLDED_WORD = {2: 0.3, 3: 0.3, 4: 0.4}
"""By unfolding, adding a real multiple of a key word, in multiplications of one. At 4 the registers run out."""
UNFOLDED_READ = 13
"""Reading a word of an unfolded key takes as long as reading this many bytes of a key-switch key."""
UNFOLDED_FETCH = 0.25
"""Prefetching a word of an unfolded key delays the arithmetic by this many multiplications of one."""
MIXED_WORD = 0.14
"""One stage of the transform across the slots of an extension takes this share of a whole transform's time."""

UNSEEDING = 2.5
"""Making a word of a mask takes as long as transforming about this many."""

RING_DIGIT = 15
"""In a key switch by ring products, cutting out and transforming a digit takes as long as multiplying so many words."""


@dataclass(frozen=True)
class MeasuredTime(CostModel):
    """Prices operations in seconds.

    An operation pays for its arithmetic, and a pass over a key for the part of the memory traffic that the arithmetic
    does not hide.
    """

    profile: Profile
    idle: float = 1
    """The threads that read and sum the key of one unfolded rotation."""

    def ring_prices(self, x: Point) -> dict[str, Number]:
        profile, row = self.profile, np.log2(x.N).astype(int) - self.profile.least_log2_size
        transform, multiply, stream = (
            np.take(seconds, row, mode="clip") for seconds in (profile.transform, profile.multiply, profile.stream)
        )

        def product(gadget: Gadget, polynomials: Number) -> Number:
            transforms = transform_count(x, gadget, polynomials)
            return transforms * x.N * transform + matrix_words(x, gadget, polynomials) * multiply

        def automorphism() -> Number:
            """Returns the price of an automorphism. Permuting and halving its k + 1 polynomials takes about two
            transforms each.
            """
            return product(x.pack, x.k) + 2 * (x.k + 1) * x.N * transform

        def spectra(gadget: Gadget, polynomials: Number) -> Number:
            return 2 * matrix_words(x, gadget, polynomials) * transform

        if x.method.unfolding > 1:
            word = UNFOLDED_WORD[x.method.unfolding] * multiply / self.idle
            prices = rotation_prices(x, lambda *shape: UNFOLDED_PRODUCT * product(*shape), 0, word)
            rotation_pass, shared_pass = self._unfolded_passes(x, prices["rotation"], multiply)
            prices |= {"mixed_slot": MIXED_WORD * mixed_words(x) * transform, "hidden_pass": -rotation_pass}
        else:
            prices = rotation_prices(x, product, 2 * (x.k + 1) * x.N * transform, SUMMED_WORD * multiply)
            rotation_pass, shared_pass = self._passes(x, transform, stream)
        rotation = prices["rotation"]
        addition = (x.k * x.N + 1) * profile.addition
        prices |= {"rotation_pass": rotation_pass, "shared_pass": shared_pass, "addition": addition}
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
            # Successive nodes of a diagram have different selectors, which do not stay in cache.
            prices["diagram_node"] = product(x.cbs, x.k + 1) + matrix_words(x, x.cbs, x.k + 1) * stream
            # The leaves of a secret table do have masks, which are made from their seed.
            prices["table_entry"] = (product(x.cbs, x.k + 1) - product(x.cbs, 1)) / 2 / x.N + x.k * transform / 2
            prices["unseeded_entry"] = x.k * UNSEEDING * transform
            prices["sent_bit"] = spectra(x.cbs, x.k + 1) * (1 + UNSEEDING / 2)
            prices["traced_bit"] = x.cbs.level * trace_products(x) * automorphism()
        return prices

    def _passes(self, x: Point, transform: Number, stream: Number) -> tuple[Number, Number]:
        """Returns the price of a pass over the bootstrap key, and one more accumulator's share of a pass.

        A rotation by automorphisms sorts the key anew for each accumulator.
        """
        word, tile = stream, 1 if x.method.key_distribution == "ternary" else TILE_WORDS
        if x.method.width > 1:  # A sum has little arithmetic to hide its reads behind.
            word = np.maximum(stream, 8 * self.profile.switch_stream)
        elif x.method.seeded_keys > 1:
            word, tile = 8 * GENERATED_BYTE * self.profile.addition * x.k / (x.k + 1) + 3 * transform, SEEDED_TILE_WORDS
        whole = bootstrap_words(x) * word
        return whole, whole * np.minimum((x.k + 1) * x.N / tile, 1)

    def _unfolded_passes(self, x: Point, rotation: Number, multiply: Number) -> tuple[Number, Number]:
        """Returns the prices of `_passes` for an unfolded key, which is read during the arithmetic of a `rotation`.

        A lone rotation takes as long as the slower of the two, and its prefetches slow its arithmetic. The eight that
        share a pass hide all the reading.
        """
        words = bootstrap_words(x) / self.idle
        waiting = words * UNFOLDED_READ * self.profile.switch_stream - rotation
        whole = np.maximum(waiting, words * UNFOLDED_FETCH * multiply)
        return whole, 0 * whole

    def slots_price(self, seconds: float, key_bytes: int) -> float:
        return seconds

    def switch_prices(self, x: Point) -> dict[str, Number]:
        profile = self.profile
        generated = GENERATED_BYTE * profile.addition * bool(x.method.seeded_keys)
        if x.ks_degree > 1:
            words = x.ks.level * ring_switch_words(x)
            word = profile.switch_wide if profile.switch_ring is None else profile.switch_ring
            return {
                "key_switch": (words + x.ks.level * RING_DIGIT) * word,
                "key_switch_pass": words * (8 * profile.switch_stream + 4 * generated),
            }
        words = x.ks.level * (x.n + 1)
        return {
            "key_switch": words * np.where(x.narrow, profile.switch_narrow, profile.switch_wide),
            "key_switch_pass": words * np.where(x.narrow, 4, 8) * (profile.switch_stream + generated),
        }
