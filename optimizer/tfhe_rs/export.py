"""Turns a parameter set into one for tfhe-rs, if it is sound there, and writes that as a Rust constant."""

import re
from dataclasses import dataclass, replace
from math import ceil, floor
from typing import Any

from lathe.errors import InputError, NoSolutionError, check_count
from lathe.optimizer.audit import audit
from lathe.optimizer.goal import Goal
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.method import CLASSIC
from lathe.optimizer.point import fits_32_bits
from lathe.optimizer.query import demand_of
from lathe.optimizer.security import tuniform_bound_log2, tuniform_log2_std
from lathe.optimizer.targets import TFHE_RS
from lathe.optimizer.tfhe_rs.shortint import Shortint
from lathe.spelling import command, setting

_SPELLINGS = {
    "lwe_dimension": "LweDimension({})",
    "glwe_dimension": "GlweDimension({})",
    "polynomial_size": "PolynomialSize({})",
    "pbs_base_log": "DecompositionBaseLog({})",
    "pbs_level": "DecompositionLevelCount({})",
    "ks_base_log": "DecompositionBaseLog({})",
    "ks_level": "DecompositionLevelCount({})",
    "message_modulus": "MessageModulus({})",
    "carry_modulus": "CarryModulus({})",
    "max_noise_level": "MaxNoiseLevel::new({})",
    "log2_p_fail": "{:.3f}",
    "post_keyswitch_ciphertext_modulus": "CiphertextModulus32::new_native()",
    "ciphertext_modulus": "CiphertextModulus::new_native()",
    "encryption_key_choice": "EncryptionKeyChoice::{}",
    "modulus_switch_noise_reduction_params": "ModulusSwitchType::{}",
}


@dataclass(frozen=True)
class Exported:
    shortint: Shortint
    security_bits: float

    def rust(self, name: str | None = None) -> str:
        """Returns the set as a Rust constant, in source that compiles on its own and beside other exports."""
        fields = self.shortint.fields()
        struct = "ClassicPBSParameters" if "encryption_key_choice" in fields else "KeySwitch32PBSParameters"
        return "\n".join(
            [
                "use tfhe::shortint::parameters::*;",
                "",
                f"/// Exported by Lathe, which rates it at {floor(10 * self.security_bits) / 10} bits of security.",
                f"pub const {self._default_name() if name is None else identifier(name)}: {struct} = {struct} {{",
                *(f"    {field}: {_expression(field, value)}," for field, value in fields.items()),
                "};\n",
            ]
        )

    def _default_name(self) -> str:
        message, carry = (x.bit_length() - 1 for x in (self.shortint.message_modulus, self.shortint.carry_modulus))
        return f"LATHE_PARAM_MESSAGE_{message}_CARRY_{carry}"


def conversion_rust(name: str, source: int, target: int, chosen: Shortint) -> str:
    """The parameters of the key that switches from one set of a graph to another, which is `chosen`."""
    return "\n".join(
        [
            "use tfhe::shortint::parameters::*;",
            "",
            f"/// Exported by Lathe: from the large key of set {source} to the small key of set {target}.",
            f"pub const {identifier(name)}: ShortintKeySwitchingParameters = ShortintKeySwitchingParameters {{",
            *(f"    {field}: {_expression(field, getattr(chosen, field))}," for field in ("ks_base_log", "ks_level")),
            "    destination_key: EncryptionKeyChoice::Small,",
            "};\n",
        ]
    )


def identifier(name: str) -> str:
    """Turns a name into that of a Rust constant. It is in capitals, so it cannot be a keyword or a type of the crate.

    >>> identifier("my params-v2"), identifier("4bit")
    ('MY_PARAMS_V2', 'PARAM_4BIT')
    """
    if not isinstance(name, str) or not (words := re.findall(r"[A-Za-z0-9]", name)):
        raise InputError(f"{name!r} cannot name a Rust constant; use letters, digits and underscores")
    spelled = re.sub(r"[^A-Za-z0-9_]+", "_", name.strip()).upper()
    return f"PARAM_{spelled}" if words[0].isdigit() else spelled


def _expression(field: str, value: Any) -> str:
    if field in _SPELLINGS:
        return _SPELLINGS[field].format(value)
    if "TUniform" in value:
        return f"DynamicDistribution::new_t_uniform({value['TUniform']['bound_log2']})"
    return f"DynamicDistribution::new_gaussian_from_std_dev(StandardDev(\n        {value['Gaussian']['std']!r},\n    ))"


def export(chosen: ParameterSet, goal: Goal, message_bits: int | None = None, ks32: bool = False) -> Exported:
    """Converts a set to a struct of tfhe-rs. Raises NoSolutionError if the set, as tfhe-rs runs it, misses the goal.

    `message_bits` of the precision are the message, by default half, and the rest are carries. `ks32` moves the key
    switch to 32-bit words.
    """
    message_bits = max(chosen.precision // 2, 1) if message_bits is None else message_bits
    check_count("message_bits", message_bits, 1, chosen.precision)
    chosen = _narrowed(chosen) if ks32 else chosen
    _check_limits(chosen)
    # What is judged is read back from the struct: its norm is whole, and its messages are a power of two.
    shortint = Shortint.of(chosen.model_copy(update={"norm": max(floor(chosen.norm), 1)}), message_bits)
    there = shortint.parameter_set()
    found = audit(there.parameters, demand_of(there), replace(goal, target=TFHE_RS))
    if not found.ok:
        reasons = ", and ".join(found.reasons)
        others = f"{setting('security')} and {setting('p_fail')} set other goals"
        raise NoSolutionError(f"not exported: in tfhe-rs {reasons}. {_advice()}; {others}")
    log2_p_fail = ceil(1000 * found.log2_p_fail) / 1000
    return Exported(shortint.model_copy(update={"log2_p_fail": log2_p_fail}), found.security_bits or 0)


def _advice() -> str:
    return f"{command('optimize')} with {setting('target', 'tfhe-rs')} finds sets for that library"


def _narrowed(chosen: ParameterSet) -> ParameterSet:
    given = chosen.parameters
    if not fits_32_bits(given.lwe_log2_std, given.gadget("ks")):
        raise InputError("a 32-bit key switch needs lwe_log2_std of -30 or more, and ks_base_log × ks_level up to 32")
    log2_std = given.lwe_log2_std
    if given.noise == "tuniform":
        bound = tuniform_bound_log2(log2_std, given.lwe_log2_modulus)
        log2_std = tuniform_log2_std(bound - (given.lwe_log2_modulus - 32), 32)
    narrow = given.model_copy(update={"lwe_log2_modulus": 32, "lwe_log2_std": log2_std})
    return chosen.model_copy(update={"parameters": narrow})


def _check_limits(chosen: ParameterSet) -> None:
    given = chosen.parameters
    if chosen.pattern not in (TFHE_RS.patterns or ()):
        raise InputError(f"the shortint API of tfhe-rs has no pattern {chosen.pattern}. {_advice()}")
    if given.reproducible:
        raise InputError(f"the shortint API of tfhe-rs has no exact products. {_advice()}")
    if given.method != CLASSIC:
        raise InputError(f"a set for tfhe-rs needs binary keys, with no unfolding and no seeded keys. {_advice()}")
    if given.glwe_log2_modulus != 64:
        raise InputError(f"the shortint API of tfhe-rs bootstraps modulo 2^64 only. {_advice()}")
    if given.lwe_log2_modulus == 32 and chosen.pattern != "ks-pbs":
        raise InputError("tfhe-rs has a 32-bit key switch only for the pattern ks-pbs")
    for name in ("pbs", "ks"):
        if given.gadget(name).base_log * given.gadget(name).level >= 64:
            raise InputError(f"tfhe-rs needs {name}_base_log × {name}_level to be under 64. {_advice()}")
