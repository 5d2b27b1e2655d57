"""A set's parameters and where its noise goes, as tables."""

from collections.abc import Iterator, Mapping
from math import log2, prod
from typing import TYPE_CHECKING

from lathe.display import Section, Table
from lathe.optimizer.quantities import format_count, format_source

if TYPE_CHECKING:
    from lathe.optimizer.bgv.parameters import BgvParameters
    from lathe.optimizer.parameters import Parameters
    from lathe.optimizer.verdict import AnyParameters

_GADGET_NAMES = {"pbs": "bootstrap", "ks": "key switch", "pack": "LWE-to-GLWE packing", "cbs": "circuit bootstrap"}


def parameter_table(parameters: "AnyParameters", title: str = "Parameters") -> Iterator[Section]:
    from lathe.optimizer.parameters import Parameters

    yield Table(title, _lwe_rows(parameters) if isinstance(parameters, Parameters) else _ring_rows(parameters))


def _lwe_rows(parameters: "Parameters") -> list[tuple[str, str]]:
    rows = []
    if parameters.ks_level:
        rows.append(("LWE key", f"n = {parameters.lwe_dimension}, σ = 2^{parameters.lwe_log2_std:.2f}"))
    shape = f"k = {parameters.glwe_dimension}, N = {parameters.polynomial_size}"
    rows.append(("GLWE key", f"{shape}, σ = 2^{parameters.glwe_log2_std:.2f}"))
    for name, label in _GADGET_NAMES.items():
        if (gadget := parameters.gadget(name)).level:
            kind = f", {parameters.circuit_bootstrap}" if name == "cbs" and parameters.circuit_bootstrap else ""
            if name == "ks" and parameters.ks_degree > 1:
                kind = f", in a ring of degree {parameters.ks_degree}"
            label = "GGSW inputs" if name == "cbs" and not kind else label
            rows.append((label, f"base 2^{gadget.base_log}, {gadget.level} level{'s' * (gadget.level > 1)}{kind}"))
    rows += _method_rows(parameters)
    if ring := parameters.slots:
        modulus = f"modulus of {ring.problem().log2_modulus:.0f} bits"
        rows.append(("ring of slots", f"{ring.slots:,} lookups, N = {ring.ring_size}, {modulus}, ternary key"))
    rows += [("modulus switch", parameters.modulus_switch), ("noise distribution", parameters.noise)]
    rows += [("products", "exact, so every machine gives the same ciphertexts")] * parameters.reproducible
    return rows


def _method_rows(parameters: "Parameters") -> list[tuple[str, str]]:
    from lathe.optimizer.method import BLOCK_ASSUMPTION

    rows = []
    if parameters.key_distribution == "block-binary":
        rows += [("keys", f"block-binary, in blocks of {parameters.block_length}"), ("assumption", BLOCK_ASSUMPTION)]
    elif parameters.key_distribution == "ternary":
        rows.append(("keys", "ternary, rotated by automorphisms"))
    if parameters.unfolding > 1:
        rows.append(("unfolding", f"{parameters.unfolding} key bits in each step of a blind rotation"))
    if parameters.seeded_keys:
        seeded = " and ".join(("key switch", "bootstrap")[: parameters.seeded_keys])
        rows.append(("seeded keys", f"{seeded}, expanded on each use to save memory"))
    return rows


def noise_table(shares: Mapping[str, float], binding: str | None = None) -> Iterator[Section]:
    """Lists each source's share of the variance where failure is likeliest, the largest first."""
    if shares:
        ordered = sorted(shares.items(), key=lambda item: -item[1])
        rows = [(format_source(name), f"{share:6.1%}", "#" * round(30 * share)) for name, share in ordered]
        yield Table("Noise variance by source" + f", where failure is likeliest ({binding})" * bool(binding), rows)


def _ring_rows(parameters: "BgvParameters") -> list[tuple[str, str]]:
    special, digits = parameters.special_primes, parameters.digit_primes
    levels = ", ".join(f"{log2(prod(parameters.primes[:kept])):.0f}" for kept in parameters.levels)
    switch = f"digits of {format_count(digits, 'prime')}, and {_primes(special, 'special prime')}" if digits else "none"
    return [
        ("ring size", f"{parameters.ring_size:,}"),
        ("plaintext modulus", " × ".join(map(str, parameters.plaintext_primes))),
        ("ciphertext modulus", _primes(parameters.primes, "prime")),
        ("modulus bits by level", levels),
        ("key switch", switch),
        ("noise distribution", f"Gaussian, σ = {parameters.noise_std:g}"),
        *_refresh_rows(parameters),
        *([("variant", parameters.variant.upper())] if parameters.variant != "standard" else []),
    ]


def _refresh_rows(parameters: "BgvParameters") -> list[tuple[str, str]]:
    if not (plan := parameters.refresh):
        return []
    left = format_count(len(parameters.levels) - 1 - len(plan.down) - plan.top, "level")
    subring = (
        f"a binary key of dimension {plan.subring_size:,}, modulo a prime of {plan.subring_prime.bit_length()} bits"
    )
    return [
        ("refresh", f"{plan.slots:,} slots, by a polynomial of degree {plan.degree}; it leaves {left}"),
        ("refresh subring", subring),
    ]


def _primes(primes: tuple[int, ...], noun: str) -> str:
    return format_count(len(primes), noun) + f" of {log2(prod(primes)):.0f} bits in all" * bool(primes)
