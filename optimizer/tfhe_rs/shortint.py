"""The parameter structs of tfhe-rs's shortint API, and what they mean to Lathe."""

from math import log2
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from lathe.errors import InputError
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.noise_models.failure import log2_tail
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.security import tuniform_bound_log2, tuniform_log2_std
from lathe.optimizer.targets import TFHE_RS

Positive = Annotated[int, Field(ge=1, le=2**32)]


class _Struct(BaseModel):
    """A struct of tfhe-rs. Its JSON is what serde makes of the Rust type."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True)


class _TUniform(_Struct):
    bound_log2: Annotated[int, Field(ge=0, le=128)]
    phantom: None = Field(None, alias="_phantom")


class _Gaussian(_Struct):
    std: Annotated[float, Field(gt=0, lt=1)]
    mean: Annotated[float, Field(ge=0, le=0)] = 0.0


class TUniform(_Struct):
    TUniform: _TUniform

    def log2_std(self, word: int) -> float:
        if self.TUniform.bound_log2 > word - 2:
            raise InputError(f"a TUniform bound of 2^{self.TUniform.bound_log2} does not fit a modulus of 2^{word}")
        return tuniform_log2_std(self.TUniform.bound_log2, word)


class Gaussian(_Struct):
    Gaussian: _Gaussian

    def log2_std(self, word: int) -> float:
        # The crate writes its floor of 2^-62 in decimal, which may fall a rounding error short.
        return round(log2(self.Gaussian.std), 9)


class Modulus(_Struct):
    modulus: int = 0
    """0 for the whole word."""
    scalar_bits: Literal[32, 64] = 64

    @property
    def word(self) -> Literal[32, 64]:
        if self.modulus not in (0, 2**self.scalar_bits):
            raise InputError(f"Lathe checks only the native moduli 2^32 and 2^64, not {self.modulus}")
        return self.scalar_bits


class _DriftParameters(_Struct):
    modulus_switch_zeros_count: int
    ms_bound: float
    ms_r_sigma_factor: float
    ms_input_variance: float


class Drift(_Struct):
    """Adds encryptions of zero until the rounding error is `ms_r_sigma_factor` deviations inside `ms_bound`."""

    DriftTechniqueNoiseReduction: _DriftParameters


class Common(_Struct):
    """The fields that all of the crate's parameter structs start with."""

    lwe_dimension: Positive
    glwe_dimension: Positive
    polynomial_size: Positive
    lwe_noise_distribution: TUniform | Gaussian
    glwe_noise_distribution: TUniform | Gaussian
    pbs_base_log: Positive
    pbs_level: Positive
    ks_base_log: Positive
    ks_level: Positive

    def _parameters(self, lwe_word: Literal[32, 64], glwe_word: Literal[32, 64], **others: Any) -> Parameters:
        noises = self.lwe_noise_distribution, self.glwe_noise_distribution
        return Parameters(
            **{name: getattr(self, name) for name in _SHARED},
            lwe_log2_std=noises[0].log2_std(lwe_word),
            glwe_log2_std=noises[1].log2_std(glwe_word),
            noise="tuniform" if all(isinstance(noise, TUniform) for noise in noises) else "gaussian",
            lwe_log2_modulus=lwe_word,
            glwe_log2_modulus=glwe_word,
            **others,
        )


class Shortint(Common):
    """`KeySwitch32PBSParameters` if it has a `post_keyswitch_ciphertext_modulus`, `MultiBitPBSParameters` if it has a
    `grouping_factor`, and else `ClassicPBSParameters`.

    Fields with defaults are missing from older versions of the crate.
    """

    message_modulus: Annotated[int, Field(ge=2, le=2**32)]
    carry_modulus: Positive
    max_noise_level: Annotated[int, Field(ge=1, le=2**60)]
    log2_p_fail: float | None = None
    post_keyswitch_ciphertext_modulus: Modulus | None = None
    ciphertext_modulus: Modulus
    encryption_key_choice: Literal["Big", "Small"] | None = None
    modulus_switch_noise_reduction_params: Literal["Standard", "CenteredMeanNoiseReduction"] | Drift = "Standard"
    grouping_factor: Annotated[int, Field(ge=2, le=4)] | None = None
    deterministic_execution: bool | None = None

    @classmethod
    def of(cls, chosen: ParameterSet, message_bits: int) -> Self:
        """Builds the struct for a `ks-pbs` or `pbs-ks` set whose norm is a whole number."""
        given = chosen.parameters

        def distribution(log2_std: float, word: int) -> TUniform | Gaussian:
            if given.noise == "tuniform":
                return TUniform(TUniform=_TUniform(bound_log2=tuniform_bound_log2(log2_std, word)))
            return Gaussian(Gaussian=_Gaussian(std=2**log2_std))

        narrow, centered = given.lwe_log2_modulus == 32, given.modulus_switch == "centered"
        return cls(
            **{name: getattr(given, name) for name in _SHARED},
            lwe_noise_distribution=distribution(given.lwe_log2_std, given.lwe_log2_modulus),
            glwe_noise_distribution=distribution(given.glwe_log2_std, given.glwe_log2_modulus),
            message_modulus=2**message_bits,
            carry_modulus=2 ** (chosen.precision - message_bits),
            max_noise_level=int(chosen.norm),
            log2_p_fail=chosen.log2_p_fail,
            post_keyswitch_ciphertext_modulus=Modulus(scalar_bits=32) if narrow else None,
            ciphertext_modulus=Modulus(),
            encryption_key_choice=None if narrow else "Big" if chosen.pattern == "ks-pbs" else "Small",
            modulus_switch_noise_reduction_params="CenteredMeanNoiseReduction" if centered else "Standard",
        )

    def parameter_set(self) -> ParameterSet:
        if (self.post_keyswitch_ciphertext_modulus is None) == (self.encryption_key_choice is None):
            raise InputError("a set has either an encryption_key_choice or a post_keyswitch_ciphertext_modulus")
        lwe_word = (self.post_keyswitch_ciphertext_modulus or self.ciphertext_modulus).word
        centered = self.modulus_switch_noise_reduction_params == "CenteredMeanNoiseReduction" or self.drifts_to_claim
        precision = (self._values - 1).bit_length()
        return ParameterSet(
            pattern="pbs-ks" if self.encryption_key_choice == "Small" else "ks-pbs",
            precision=precision,
            norm=self.max_noise_level,
            message_modulus=self._values if self._values < 2**precision else None,
            parameters=self._parameters(
                lwe_word,
                self.ciphertext_modulus.word,
                modulus_switch="centered" if centered else "plain",
                unfolding=self.grouping_factor or 1,
            ),
            target=TFHE_RS.name,
            log2_p_fail=self.log2_p_fail,
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """Notes on how `parameter_set` differs from what tfhe-rs would run."""
        if self.grouping_factor:
            return (
                "a multi-bit bootstrap is checked with the noise of tfhe-rs, but its time is that of Lathe's "
                "unfolded blind rotation",
            )
        if not isinstance(self.modulus_switch_noise_reduction_params, Drift):
            return ()
        if self.drifts_to_claim:
            return ("the drift technique is treated as the centred modulus switch, which is the best that it can do",)
        return ("the drift technique is not set to reach log2_p_fail, so it is treated as the plain modulus switch",)

    @property
    def drifts_to_claim(self) -> bool:
        """Whether the set uses the drift technique, with a test strict enough for its stated failure probability."""
        if not isinstance(switch := self.modulus_switch_noise_reduction_params, Drift) or self.log2_p_fail is None:
            return False
        drift = switch.DriftTechniqueNoiseReduction
        bounded = drift.modulus_switch_zeros_count > 0 and drift.ms_bound <= 2**62 / self._values
        return bounded and bool(log2_tail(drift.ms_r_sigma_factor) <= self.log2_p_fail + 1)

    @property
    def _values(self) -> int:
        return self.message_modulus * self.carry_modulus

    def fields(self) -> dict[str, Any]:
        """The fields of its struct, as JSON values."""
        return {name: value for name, value in self.model_dump().items() if value is not None}


_SHARED = ("lwe_dimension", "glwe_dimension", "polynomial_size", "pbs_base_log", "pbs_level", "ks_base_log", "ks_level")
