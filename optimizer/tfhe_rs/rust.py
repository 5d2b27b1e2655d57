"""Reads the struct literals of shortint and Boolean parameters out of Rust source, from any version of tfhe-rs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import shorten
from typing import Any

from lathe.errors import InputError
from lathe.optimizer.tfhe_rs.boolean import Boolean
from lathe.optimizer.tfhe_rs.shortint import Shortint

_IGNORED = re.compile(r'//[^\r\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"|#\[[^\]\n]*\]', re.DOTALL)
_LITERAL = re.compile(
    r"(?:\b(?:const|static|let)\s+(?:mut\s+)?(?P<name>\w+)[^=;{}]*=[^=;{}]*?)?"
    r"(?<!struct )\b(?P<type>(?:Classic|KeySwitch32|MultiBit)?PBSParameters|BooleanParameters)"
    r"\s*\{(?=\s*(?:\w+\s*:[^:]|\.\.))"
)
_ALIAS = re.compile(r"\b(?:const|static)\s+(\w+)\s*:[^=;]*=\s*(?:::)?((?:\w+::)*[A-Za-z_]\w*)\s*;")
_NUMBER = r"-?\d[\d_]*(?:\.[\d_]*)?(?:[eE][+-]?\d+)?"
_SUFFIX = r"(?:_?(?:[ui](?:32|64|128|size)|f64))?"

_OLD_NAMES = {"lwe_modular_std_dev": "lwe_noise_distribution", "glwe_modular_std_dev": "glwe_noise_distribution"}


@dataclass(frozen=True)
class _Literal:
    name: str
    type: str
    rest: str
    """The source from just inside its opening brace."""


def constant_names(source: str) -> list[str]:
    """The parameter sets that the source spells out. One that is not bound to a name goes by its line number."""
    return [literal.name for literal in _literals(source)]


def read_constant(source: str, name: str | None = None) -> Shortint | Boolean:
    """The set of that name, or the only one."""
    asked, name = name, name and _resolved(source, name)
    found = [literal for literal in _literals(source) if name in (None, literal.name)]
    if len(found) != 1:
        raise InputError(_why_not_one(source, asked))
    # Once module paths, spaces around punctuation and trailing commas are gone, each value has few spellings.
    body = re.sub(r"(?<![\w\s])\s+|\s+(?![\w\s])|\b[a-z_][a-z0-9_]*::(?=\w)", "", found[0].rest)
    fields = {_OLD_NAMES.get(field, field): _value(field, text) for field, text in _fields(body).items()}
    if found[0].type == "BooleanParameters":
        return Boolean.model_validate(fields)
    if found[0].type == "MultiBitPBSParameters" and "grouping_factor" not in fields:
        raise InputError("it is a multi-bit set without a grouping_factor")
    if "max_noise_level" not in fields and all(
        isinstance(fields.get(f"{x}_modulus"), int) for x in ("message", "carry")
    ):
        # The norm that the crate's older sets were made for.
        message, carry = fields["message_modulus"], fields["carry_modulus"]
        fields["max_noise_level"] = (message * carry - 1) // max(message - 1, 1)
    return Shortint.model_validate(fields)


def _without_comments(source: str) -> str:
    return _IGNORED.sub(lambda match: " " + "\n" * match[0].count("\n"), source)


def _literals(source: str) -> Iterator[_Literal]:
    code = _without_comments(source)
    for match in _LITERAL.finditer(code):
        line = code.count("\n", 0, match.start()) + 1
        yield _Literal(match["name"] or str(line), match["type"], code[match.end() :].partition(";")[0])


def _aliases(source: str) -> dict[str, str]:
    """The path that each constant stands for, if it is just another name."""
    return dict(_ALIAS.findall(_without_comments(source)))


def _resolved(source: str, name: str) -> str:
    """The end of a chain of aliases. A path into another module ends it, since a set here may share its last name."""
    aliases = {} if name in constant_names(source) else _aliases(source)
    while name in aliases:
        name = aliases.pop(name)
    return name


def _why_not_one(source: str, name: str | None) -> str:
    names = constant_names(source)
    listed = shorten(", ".join(names), 400, placeholder=" ...")
    if names and name is None:
        return f"it holds {len(names)} parameter sets; add :NAME to the file's name, with one of {listed}"
    aliases = _aliases(source)
    if name not in names and (name in aliases or (name is None and len(aliases) == 1)):
        target = _resolved(source, name or next(iter(aliases)))
        target = target if (last := target.rpartition("::")[2]) in names else last
        return f"it only gives another name to {target}; paste the definition of that, with its fields"
    if names:
        return f"it spells out {names.count(name or '') or 'no'} sets named {name}; it has {listed}"
    if aliases:
        listed = shorten(", ".join(f"{each} for {target}" for each, target in aliases.items()), 400, placeholder=" ...")
        return f"it {f'has no {name}, and ' if name else ''}only gives other names to sets that are elsewhere: {listed}"
    return "it is neither JSON nor Rust source with a literal of ClassicPBSParameters or a struct like it"


def _fields(body: str) -> dict[str, str]:
    """Splits a struct literal's body at its outermost commas, up to its closing brace."""
    fields: dict[str, str] = {}
    depth = start = 0
    for mark in re.finditer(r"[(){},]", body):
        depth += (mark[0] in "({") - (mark[0] in ")}")
        if depth < 0 or (depth == 0 and mark[0] == ","):
            entry, start = body[start : mark.start()], mark.end()
            field, _, text = entry.partition(":")
            if entry.startswith(".."):
                raise InputError(f"it takes fields from {entry[2:]}; write all of them out")
            if field in fields:
                raise InputError(f"it has two fields named {field}")
            if entry:
                fields[field] = re.sub(r",(?=[)}])", "", text)
        if depth < 0:
            return fields
    raise InputError("the parameter set ends before its closing brace")


def _value(field: str, text: str) -> Any:
    """A field's expression, as serde would write its value."""
    if text in ("true", "false") and field == "deterministic_execution":
        return text == "true"
    if field.endswith("ciphertext_modulus"):
        word = 32 if field.startswith("post_keyswitch") else 64
        if text.endswith("::new_native()"):
            return {"scalar_bits": word}
        if custom := re.fullmatch(r"\w+::(?:try_)?new(_power_of_2)?\((.*?)\)(?:\.unwrap\(\))?", text):
            size = _number(field, custom[2])
            return {"modulus": 2 ** min(size, 128) if custom[1] else size, "scalar_bits": word}
    if bound := re.fullmatch(r"DynamicDistribution::(?:new_t_uniform\((.*)\)|TUniform\(TUniform::new\((.*)\)\))", text):
        return {"TUniform": {"bound_log2": _number(field, bound[1] or bound[2] or "")}}
    if std := re.fullmatch(r"(?:DynamicDistribution::new_gaussian(?:_from_std_dev)?\()?StandardDev\((.*?)\)\)?", text):
        return {"Gaussian": {"std": _number(field, std[1])}}
    if drift := re.fullmatch(r"(?:Some|[\w:]*DriftTechniqueNoiseReduction)\(\w+\{(.*)\)", text):
        return {"DriftTechniqueNoiseReduction": {name: _value(name, part) for name, part in _fields(drift[1]).items()}}
    if variant := re.fullmatch(r"(?:EncryptionKeyChoice|ModulusSwitchType)::(\w+)|None", text):
        return variant[1] or "Standard"
    wrapped = re.fullmatch(r"[A-Z]\w*(?:::new)?\((.*)\)", text)
    return _number(field, wrapped[1] if wrapped else text)


def _number(field: str, text: str) -> int | float:
    if shift := re.fullmatch(rf"1{_SUFFIX}<<(\d{{1,2}})", text):
        return 1 << int(shift[1])
    if len(text) < 100 and (number := re.fullmatch(f"({_NUMBER}){_SUFFIX}", text)):
        digits = number[1].replace("_", "")
        return int(digits) if digits.isdigit() else float(digits)
    raise InputError(f"cannot read {field[:60]} from `{text[:80]}`; write its value as a literal number")
