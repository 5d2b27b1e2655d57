"""Prints the report of a BGV program."""

from math import log2, prod
from typing import TYPE_CHECKING

from lathe.cli.output import print_table
from lathe.optimizer.quantities import format_count

if TYPE_CHECKING:
    from lathe.compiler.bgv.report import BgvReport, PortReport
    from lathe.optimizer.bgv.parameters import BgvParameters

Rows = list[tuple[str, str]]


def work_rows(report: "BgvReport") -> Rows:
    return [
        ("scheme", f"BGV, in {report.parameters.ring_size:,} slots"),
        *([("adder", report.adder)] if report.adder else []),
        ("products", f"{report.products:,}, and {report.plaintext_products:,} by plaintexts"),
        ("relinearizations", f"{report.relinearizations:,}"),
        ("rotations", f"{report.rotations:,}"),
        ("modulus switches", f"{report.modulus_switches:,}"),
    ]


def print_details(report: "BgvReport") -> None:
    ports = {"input": report.input_slots, "output": report.output_slots}
    rows = [(f"{role} {name}", _port(port)) for role, named in ports.items() for name, port in named.items()]
    print_table("Held in slots", rows)
    print_bgv_parameters(report.parameters)


def print_bgv_parameters(parameters: "BgvParameters", title: str = "Parameters") -> None:
    special, digits = parameters.special_primes, parameters.digit_primes
    levels = ", ".join(f"{log2(prod(parameters.primes[:kept])):.0f}" for kept in parameters.levels)
    switch = f"digits of {format_count(digits, 'prime')}, and {_primes(special, 'special prime')}" if digits else "none"
    rows = [
        ("ring size", f"{parameters.ring_size:,}"),
        ("plaintext modulus", " × ".join(map(str, parameters.plaintext_primes))),
        ("modulus", _primes(parameters.primes, "prime")),
        ("bits at each level", levels),
        ("key switch", switch),
        ("noise", f"Gaussian, σ = {parameters.noise_std:g}"),
        *([("variant", parameters.variant.upper())] if parameters.variant != "standard" else []),
    ]
    print_table(title, rows)


def _port(port: "PortReport") -> str:
    return format_count(port.ciphertexts, "ciphertext") + (
        f", {format_count(port.bits, 'bit')} an element" if port.bits else ""
    )


def _primes(primes: tuple[int, ...], noun: str) -> str:
    return format_count(len(primes), noun) + f" of {log2(prod(primes)):.0f} bits in all" * bool(primes)
