"""The one reader of parameter sets: Lathe's JSON, a tfhe-rs set as Rust source or JSON, or a published set by name."""

import os
import sys
from dataclasses import replace
from difflib import get_close_matches
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

from lathe.compiler.binary_files import refuse_binary
from lathe.compiler.strict_json import decoded, parse_json
from lathe.datasets.published import PublishedSet, published_sets
from lathe.errors import InputError
from lathe.optimizer.claims import Claim
from lathe.optimizer.key_audit import LweKey
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.query import demand_of
from lathe.optimizer.targets import TARGETS, Target
from lathe.optimizer.tfhe_rs import Boolean, Shortint, read_constant
from lathe.problems import as_input_error
from lathe.spelling import command

if TYPE_CHECKING:
    from lathe.optimizer.graphs import GraphSolution

    Loaded = Claim | LweKey | GraphSolution

LARGEST_FILE = 2**22
SetSource = ParameterSet | str | PathLike[str]


def load_parameter_set(source: str) -> ParameterSet:
    """`source` is a file, `file.rs:NAME` for one of several constants, `-` for standard input, or a published name.

    The set is well formed and fits its pattern. Whether it is secure, or as good as it says, is not checked.
    """
    return load_claim(source).parameter_set


def load_claim(source: SetSource, pattern: str | None = None, reproducible: bool = False) -> Claim:
    """Like `load_parameter_set`, with what else the source says about the set. `pattern` replaces its own, and
    `reproducible` puts it on Lathe's exact products."""
    return as_claim(load_any(source, pattern, reproducible), source)


def as_claim(found: "Loaded", source: SetSource) -> Claim:
    if isinstance(found, Claim):
        return found
    if isinstance(found, LweKey):
        raise InputError(f"{title_of(source)}: it describes one key, which only {command('check')} takes")
    numbers = ", ".join(f":{number}" for number in range(len(found.sets)))
    raise InputError(f"{title_of(source)}: it holds the sets of a graph; add one of {numbers} to the file's name")


def load_any(
    source: SetSource, pattern: str | None = None, reproducible: bool = False, own_target: Target | None = None
) -> "Loaded":
    """Like `load_claim`, for a file that may also describe one key, or hold the sets of a graph."""
    try:
        with as_input_error():
            claim = Claim(source) if isinstance(source, ParameterSet) else _load(fspath(source))
            if not isinstance(claim, Claim):
                return claim
            changes: dict[str, object] = {} if pattern is None else {"pattern": pattern}
            if reproducible:
                changes |= {"target": "lathe", "parameters": claim.parameter_set.parameters.made_reproducible()}
            claim = replace(claim, parameter_set=claim.parameter_set.model_copy(update=changes), own_target=own_target)
            _check_consistency(claim)
    except InputError as error:
        raise InputError(f"{title_of(source)}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}") from None
    return claim


def title_of(source: SetSource) -> str:
    return "the set" if isinstance(source, ParameterSet) else fspath(source)


def names_program(source: SetSource) -> bool:
    """A pipe can be read only once, so it is never taken for a program."""
    if isinstance(source, ParameterSet) or not os.path.isfile(source):  # noqa: PTH113  (any length)
        return False
    from lathe.compiler.storage import is_stored

    return is_stored(fspath(source))


def _load(source: str) -> "Loaded":
    if source == "-":
        return _parse(sys.stdin.buffer.read(LARGEST_FILE + 1), None)
    file, _, name = source.rpartition(":")
    for path, constant in ((Path(source), None), (Path(file), name)):
        if path.name and path.exists():
            if path.suffix == ".py":
                raise InputError(
                    f"it is Python source, which has no parameters until {command('compile')} chooses them"
                )
            with path.open("rb") as stream:
                return _parse(stream.read(LARGEST_FILE + 1), constant)
    return _published(source)


def _published(name: str) -> Claim:
    sets = published_sets()
    constants: dict[str, PublishedSet] = {
        published.origin.split()[-1]: published for published in sets.values() if "_PARAM_" in published.origin
    }
    if (published := (constants | sets).get(name)) is None:
        close = get_close_matches(name, [*sets, *constants], n=1)
        hint = f"did you mean {close[0]}?" if close else "docs/reference/security.md lists those"
        raise InputError(f"there is no such file, and no published set of that name; {hint}")
    claims = {"security_bits": published.claimed_security, "log2_p_fail": published.claimed_log2_p_fail}
    notes = (f"from {published.origin}", *([published.note] if published.note else []))
    return Claim(ParameterSet.model_validate(published.parameter_set | claims), notes)


def _parse(content: bytes, constant: str | None) -> "Loaded":
    refuse_binary(content, "a parameter set is JSON or Rust source")
    if len(content) > LARGEST_FILE:
        raise InputError("it is too large to be a parameter set")
    text = decoded(content)
    if not text.strip():
        raise InputError("it is empty")
    if constant is None and text.strip() in published_sets():
        return _published(text.strip())
    if text.lstrip().startswith("{") and '"assignment"' in text:
        return _from_graph(parse_json(text), constant)
    if constant is not None or not (text.lstrip().startswith(("{", "[")) or '"lwe_dimension"' in text):
        return _from_tfhe_rs(read_constant(text, constant))
    record = parse_json(text)
    if not isinstance(record, dict):
        raise InputError("it holds a list, not one parameter set")
    if record.get("format") == "lathe-graph":
        raise InputError(f"it is a plain graph, which has no parameters until {command('compile')} chooses them")
    if "lwe_noise_distribution" in record:
        shortint = record.keys() - Boolean.model_fields.keys()
        return _from_tfhe_rs((Shortint if shortint else Boolean).model_validate(record))
    if "parameters" not in record and record.keys() & LweKey.model_fields.keys():
        return LweKey.model_validate(record)
    return Claim(ParameterSet.model_validate(record))


def _from_graph(record: object, number: str | None) -> "Claim | GraphSolution":
    from lathe.optimizer.graphs import GraphSolution

    found = GraphSolution.model_validate(record)
    if number is None:
        return found
    if number not in map(str, range(len(found.sets))):
        raise InputError(f"it has no set {number[:40]}; its sets are numbered from 0 to {len(found.sets) - 1}")
    return Claim(found.sets[int(number)])


def _from_tfhe_rs(struct: Shortint | Boolean) -> Claim:
    message_bits = struct.message_modulus.bit_length() - 1 if isinstance(struct, Shortint) else None
    return Claim(struct.parameter_set(), struct.notes, message_bits)


def _check_consistency(claim: Claim) -> None:
    chosen = claim.parameter_set
    if not claim.own_target and chosen.target not in TARGETS:
        raise InputError(f"unknown target {chosen.target!r}; the targets are {', '.join(TARGETS)}")
    if chosen.parameters.reproducible and chosen.target != "lathe":
        raise InputError(f"only Lathe's own kernels are reproducible, and its target is {chosen.target}")
    chosen.parameters.point(demand_of(chosen, target=claim.target))
