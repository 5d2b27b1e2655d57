"""The cryptographic parameters of one key set, as they are stored."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from lathe.errors import InputError
from lathe.optimizer.demand import Demand
from lathe.optimizer.method import (
    LONGEST_RATED_BLOCK,
    WIDEST_UNFOLDED_EXTENSION,
    WIDEST_UNFOLDING,
    KeyDistribution,
    Method,
)
from lathe.optimizer.point import KS_DEGREES, MAKING_GGSWS, WIDEST_RING_DIGIT, Gadget, Point, fits_32_bits
from lathe.optimizer.security import Lwe, tuniform_bound_log2
from lathe.optimizer.slots import Glwe, SlotsParameters

Bits = Annotated[int, Field(ge=0, le=64)]
Log2Std = Annotated[float, Field(ge=-128, lt=0)]
LARGEST_DIMENSION = 2**21
GADGETS = ("pbs", "ks", "pack", "cbs")
SEARCHED = (
    "lwe_dimension",
    "glwe_dimension",
    "polynomial_size",
    *(f"{g}_{p}" for g in GADGETS for p in ("base_log", "level")),
    "ks_degree",
)


class Parameters(BaseModel):
    """One TFHE parameter set. Deviations are fractions of the modulus, and a level of 0 means that there is no such
    key.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    lwe_dimension: Annotated[int, Field(ge=1, le=LARGEST_DIMENSION)]
    glwe_dimension: Annotated[int, Field(ge=1, le=64)]
    polynomial_size: Annotated[int, Field(ge=64, le=2**18)]
    pbs_base_log: Bits
    pbs_level: Bits
    ks_base_log: Bits
    ks_level: Bits
    ks_degree: int = 1
    """Above 1, the LWE key is a module key over a ring of this degree, and keys are switched by products there."""
    lwe_log2_std: Log2Std
    glwe_log2_std: Log2Std
    modulus_switch: Literal["centered", "plain"] = "centered"
    pack_base_log: Bits = 0
    """With `pack_level`, the gadget of the key that takes LWE ciphertexts back into the ring."""
    pack_level: Bits = 0
    cbs_base_log: Bits = 0
    cbs_level: Bits = 0
    circuit_bootstrap: Literal["classic", "refined"] | None = None
    noise: Literal["gaussian", "tuniform"] = "gaussian"
    lwe_log2_modulus: Literal[32, 64] = 64
    glwe_log2_modulus: Literal[32, 64] = 64
    reproducible: bool = False
    """Whether products are exact, so that every machine gives the same ciphertexts."""
    key_distribution: KeyDistribution = "binary"
    """With the next three, the fields of a `Method`."""
    block_length: Annotated[int, Field(ge=1, le=LONGEST_RATED_BLOCK)] = 1
    unfolding: Annotated[int, Field(ge=1, le=WIDEST_UNFOLDING)] = 1
    seeded_keys: Annotated[int, Field(ge=0, le=2)] = 0
    slots: SlotsParameters | None = None
    """The parameters of the lookups that share a ring of slots."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.polynomial_size & (self.polynomial_size - 1):
            raise InputError(f"polynomial_size must be a power of two, not {self.polynomial_size}")
        if self.dimension > LARGEST_DIMENSION:
            raise InputError(f"glwe_dimension × polynomial_size is {self.dimension}, and the limit is 2^21")
        for name in GADGETS:
            gadget, word = self.gadget(name), self.lwe_log2_modulus if name == "ks" else self.glwe_log2_modulus
            if (gadget.base_log == 0) != (gadget.level == 0):
                raise InputError(f"{name}_base_log and {name}_level must both be at least 1")
            if gadget.base_log * gadget.level > word - (name == "cbs"):
                bits = f"{gadget.base_log} × {gadget.level} = {gadget.base_log * gadget.level} bits"
                raise InputError(f"{name}_base_log × {name}_level is {bits}, too many for a modulus of 2^{word}")
        if self.circuit_bootstrap and not self.cbs_level:
            raise InputError("circuit_bootstrap, cbs_base_log and cbs_level must be given together")
        if self.lwe_dimension % (width := self.method.width):
            raise InputError(
                f"lwe_dimension must be a multiple of {width}, the number of key bits in one step of the blind rotation"
            )
        if self.reproducible and not self.method.classic:
            raise InputError("reproducible parameters need binary keys and no unfolding")
        if self.key_distribution != "binary" and not (self.ks_level and self.pbs_level):
            raise InputError(f"{self.key_distribution} keys need a key switch and a bootstrap")
        if self.method.shared and self.lwe_dimension >= self.dimension:
            raise InputError("a block-binary LWE key must be shorter than the GLWE key, which starts with it")
        if self.slots and (self.reproducible or self.method.shared or self.noise != "gaussian"):
            raise InputError(
                "a ring of slots needs a uniform binary GLWE key with Gaussian noise, and is not reproducible"
            )
        if self.noise == "tuniform":
            for key in self.problems().values():
                tuniform_bound_log2(key.log2_std, key.log2_modulus)
        if self.ks_degree != 1:
            self._check_ring_switch()
        return self

    def _check_ring_switch(self) -> None:
        if self.ks_degree not in KS_DEGREES:
            raise InputError(f"ks_degree must be 1, 16, 32 or 64, not {self.ks_degree}")
        if self.lwe_dimension % self.ks_degree:
            raise InputError(f"lwe_dimension must be a multiple of ks_degree, which is {self.ks_degree}")
        if not 1 <= self.ks_base_log <= WIDEST_RING_DIGIT:
            raise InputError(f"a ks_degree over 1 needs a ks_base_log of 1 to {WIDEST_RING_DIGIT}")
        if self.method.shared:
            raise InputError("block-binary keys have a ks_degree of 1, since they are not rated as module keys")

    @model_serializer(mode="wrap")
    def _without_unused(self, handler: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        defaults: dict[str, Any] = {name: field.default for name, field in Parameters.model_fields.items()}
        return {
            name: value for name, value in handler(self).items() if name == "modulus_switch" or value != defaults[name]
        }

    def made_reproducible(self) -> "Parameters":
        return Parameters(**dict(self) | {"reproducible": True})

    def gadget(self, name: str) -> Gadget:
        return Gadget(getattr(self, f"{name}_base_log"), getattr(self, f"{name}_level"))

    @property
    def dimension(self) -> int:
        """The dimension of the large key: the GLWE key, read as an LWE key."""
        return self.glwe_dimension * self.polynomial_size

    @property
    def glwe(self) -> Glwe:
        return Glwe(self.glwe_dimension, self.polynomial_size, self.glwe_log2_std)

    @property
    def method(self) -> Method:
        return Method(self.key_distribution, self.block_length, self.unfolding, self.seeded_keys)

    @property
    def switched(self) -> int:
        """The number of coefficients that the key switch decomposes, as in `Point`."""
        return self.dimension - self.lwe_dimension * self.method.shared

    @property
    def ciphertext_bytes(self) -> int:
        return 8 * (self.dimension + 1)

    def narrow(self, where_possible: bool = True) -> bool:
        """Whether the key switch works modulo 2^32."""
        return self.lwe_log2_modulus == 32 or (
            where_possible and bool(fits_32_bits(self.lwe_log2_std, self.gadget("ks")))
        )

    def problems(self) -> dict[str, Lwe]:
        """The LWE problem that each secret key rests on."""
        large, small = self.method.glwe_secret, self.method.lwe_secret
        keys = {"GLWE key": Lwe(self.dimension, self.glwe_log2_std, self.glwe_log2_modulus, large, self.noise)}
        if self.ks_level:
            keys["LWE key"] = Lwe(self.lwe_dimension, self.lwe_log2_std, self.lwe_log2_modulus, small, self.noise)
        return keys | ({"key of the slots": self.slots.problem()} if self.slots else {})

    def point(self, demand: Demand, narrow_where_possible: bool = True) -> Point:
        """Returns these parameters as the formulas take them. It raises unless they have just the keys that the demand
        needs.
        """
        needed = {
            "pbs": demand.rotates,
            "ks": demand.switches,
            "pack": demand.conversion not in (None, "sent"),
            "cbs": demand.conversion in MAKING_GGSWS,
        }
        for name, need in needed.items():
            if need != bool(self.gadget(name).level):
                raise InputError(
                    f"this pattern {'needs' if need else 'has no use for'} {name}_base_log and {name}_level"
                )
        if not demand.switches and self.lwe_dimension != self.dimension:
            raise InputError(
                f"with no key switch, lwe_dimension must be glwe_dimension × polynomial_size = {self.dimension}"
            )
        if self.polynomial_size < demand.least_size:
            raise InputError(f"polynomial_size is {self.polynomial_size}, but the tables need {demand.least_size}")
        if not demand.suits(self.method):
            raise InputError(
                f"with unfolding, the extension is at most {WIDEST_UNFOLDED_EXTENSION}"
                if self.unfolding > 1
                else "the pattern extended cannot be combined with ternary keys or a seeded bootstrap key"
            )
        return Point(
            n=self.lwe_dimension,
            k=self.glwe_dimension,
            N=float(self.polynomial_size),
            lwe_variance=4.0**self.lwe_log2_std,
            glwe_variance=4.0**self.glwe_log2_std,
            narrow=self.narrow(narrow_where_possible),
            centered=self.modulus_switch == "centered",
            exact=self.reproducible,
            conversion=demand.conversion,
            boxes=demand.boxes,
            method=self.method,
            ks_degree=self.ks_degree,
            **{name: self.gadget(name) for name in GADGETS},
        )
