"""Exports of parameter sets to tfhe-rs."""

from dataclasses import replace
from os import PathLike
from typing import Any, Unpack

from pydantic import BaseModel

from lathe.errors import InputError, SettingError, blaming, require
from lathe.goals import overridden
from lathe.optimizer import tfhe_rs
from lathe.optimizer.claims import Claim
from lathe.optimizer.goal import Goal
from lathe.optimizer.graphs import GraphSolution
from lathe.optimizer.lookup import ParameterSet
from lathe.parameter_files import as_claim, load_any, load_claim, names_program, title_of
from lathe.problems import as_input_error
from lathe.settings import SafetySettings, Settings, spelled_out
from lathe.spelling import command, setting


class Export(BaseModel):
    """The constant as Rust source, and its fields as serde_json reads them."""

    rust: str
    fields: dict[str, Any]

    def __str__(self) -> str:
        return self.rust


@spelled_out
def export(
    source: ParameterSet | GraphSolution | str | PathLike[str],
    *,
    name: str | None = None,
    message_bits: int | None = None,
    ks32: bool = False,
    **settings: Unpack[SafetySettings],
) -> Export:
    """Returns a parameter set as a Rust constant for the shortint API of tfhe-rs. The answer's `.rust` is the source.

    `source` is a ParameterSet, a file of one, or the name of a published set. The answer of `lathe.optimize` for a
    graph gives all its sets, numbered after `name`, and the key switches between them.

    `message_bits` of the precision are message bits, by default half, and the rest are carry bits. `ks32` uses the
    32-bit key switch. Raises NoSolutionError if the set is insecure, or would fail more often in tfhe-rs than it
    states.
    """
    if isinstance(source, GraphSolution):
        return _export_graph(source, name, message_bits, ks32, settings)
    if not isinstance(source, ParameterSet | str | PathLike):
        raise InputError(f"export takes a parameter set, or its file or published name, not {type(source).__name__}")
    if names_program(source):
        raise InputError(
            f"{title_of(source)} is a compiled program; export takes a parameter set, as {command('optimize')} gives"
        )
    if isinstance(found := load_any(source), GraphSolution):
        return _export_graph(found, name, message_bits, ks32, settings)
    with as_input_error(title_of(source)):
        exported = _exported(as_claim(found, source), message_bits, ks32, settings)
    with blaming("name"):
        return Export(rust=exported.rust(name), fields=exported.shortint.fields())


def _exported(claim: Claim, message_bits: int | None, ks32: bool, settings: Settings) -> tfhe_rs.Exported:
    goal = overridden(replace(claim.ambition(), security=Goal.security), settings)
    return tfhe_rs.export(claim.parameter_set, goal, claim.message_bits if message_bits is None else message_bits, ks32)


def _export_graph(
    found: GraphSolution, name: str | None, message_bits: int | None, ks32: bool, settings: Settings
) -> Export:
    if found.goal.target != "tfhe-rs":
        advice = f"{command('optimize')} with {setting('target', 'tfhe-rs')} finds sets for that library"
        raise InputError(f"this graph's parameters were chosen for the target {found.goal.target}. {advice}")
    if ks32:
        raise SettingError(
            "ks32", "it does not apply to a graph, whose key switches between sets were chosen for 64-bit words"
        )
    with as_input_error():
        sets = [_exported(load_claim(each), message_bits, ks32, settings) for each in found.sets]
    name, conversions = "LATHE_SET" if name is None else name, []
    with blaming("name"):
        rust = [each.rust(f"{tfhe_rs.identifier(name)}_{number}") for number, each in enumerate(sets)]
    for source, target in ((each.source, each.target) for each in found.conversions):
        require(
            min(source, target) >= 0 and max(source, target) < len(sets),
            "a conversion names a parameter set that the file does not have",
        )
        chosen = sets[target].shortint
        rust.append(tfhe_rs.conversion_rust(f"{name}_{source}_TO_{target}", source, target, chosen))
        struct = {"ks_base_log": chosen.ks_base_log, "ks_level": chosen.ks_level, "destination_key": "Small"}
        conversions.append({"source": source, "target": target, "parameters": struct})
    return Export(
        rust="\n".join(rust), fields={"sets": [each.shortint.fields() for each in sets], "conversions": conversions}
    )
