"""Prints a compiled program's report, and its outputs."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from lathe.cli.output import format_probability, print_noise_shares, print_parameters, print_table
from lathe.optimizer.quantities import format_bytes, format_seconds

if TYPE_CHECKING:
    from lathe.compiler.graph.arrays import Values
    from lathe.compiler.report import Report


def print_report(report: "Report") -> None:
    keys = f"{format_bytes(report.evaluation_key_bytes)} in memory, {format_bytes(report.stored_key_bytes)} on disk"
    rows = [
        ("patterns", ", ".join(report.patterns) or "none: it needs no bootstrap"),
        ("blind rotations", f"{report.blind_rotations:,}"),
        ("key switches", f"{report.key_switches:,}"),
        *([("circuit bootstraps", f"{report.circuit_bootstraps:,}")] if report.circuit_bootstraps else []),
        ("security", f"{report.security_bits:.1f} bits"),
        ("failure probability", f"{format_probability(report.log2_p_fail)} for a whole run"),
        ("predicted time", f"{format_seconds(report.predicted_seconds)} on one thread"),
        ("evaluation keys", keys),
        ("ciphertext", format_bytes(report.ciphertext_bytes)),
    ]
    print_table(f"Program {report.name}", rows)
    if report.assumptions:
        print_table(
            "Assumed, and not proven", [(each.source, f"{each.low}..{each.high}") for each in report.assumptions]
        )
    print_parameters(report.parameters)
    print_noise_shares(report.noise_shares, report.binding)


def plain(outputs: Mapping[str, "Values"]) -> dict[str, Any]:
    return {name: array.tolist() for name, array in outputs.items()}


def print_outputs(outputs: Mapping[str, "Values"]) -> None:
    """One line each, which is never folded, so that it can be copied."""
    for name, value in plain(outputs).items():
        print(f"{name if name.isprintable() else repr(name)} = {json.dumps(value)}")
