"""Exports of parameter sets to tfhe-rs."""

from dataclasses import replace
from os import PathLike
from typing import Any, Unpack

from pydantic import BaseModel

from lathe.errors import InputError, blaming
from lathe.goals import overridden
from lathe.optimizer import tfhe_rs
from lathe.optimizer.goal import Goal
from lathe.optimizer.lookup import ParameterSet
from lathe.parameter_files import load_claim, names_program, title_of
from lathe.problems import as_input_error
from lathe.settings import SafetySettings, refuse_others
from lathe.spelling import command


class Export(BaseModel):
    """The constant as Rust source, and its fields as serde_json reads them."""

    rust: str
    fields: dict[str, Any]


def export(
    source: ParameterSet | str | PathLike[str],
    *,
    name: str | None = None,
    message_bits: int | None = None,
    ks32: bool = False,
    **settings: Unpack[SafetySettings],
) -> Export:
    """A parameter set, a file of one, or a published set's name, as a constant for the shortint API of tfhe-rs.

    `message_bits` of the precision are not carries, by default half. `ks32` switches keys in 32-bit words. Raises
    NoSolutionError if the set is insecure, or would fail more often in that library than it states.
    """
    refuse_others(settings, SafetySettings)
    if not isinstance(source, ParameterSet | str | PathLike):
        raise InputError(f"export takes a parameter set, or its file or published name, not {type(source).__name__}")
    if names_program(source):
        raise InputError(
            f"{title_of(source)} is a compiled program; export takes a parameter set, as {command('optimize')} gives"
        )
    claim = load_claim(source)
    goal = overridden(replace(claim.ambition(), security=Goal.security), settings)
    with as_input_error(title_of(source)):
        exported = tfhe_rs.export(
            claim.parameter_set, goal, claim.message_bits if message_bits is None else message_bits, ks32
        )
    with blaming("name"):
        return Export(rust=exported.rust(name), fields=exported.shortint.fields())
