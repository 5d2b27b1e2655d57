"""The fields of requests. They are taken from Python's own declarations, so the names cannot drift apart."""

from collections.abc import Callable
from difflib import get_close_matches
from inspect import Parameter, signature
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, Strict, WithJsonSchema, create_model
from starlette.requests import Request

from lathe import curves
from lathe.compiler.frontends.circuits import DesignOptions
from lathe.compiler.frontends.circuits.limits import MAX_FILES
from lathe.compiler.frontends.circuits.reading import FORMATS
from lathe.compiler.frontends.models import ModelOptions
from lathe.compiler.options import CHOICES, Options
from lathe.compiler.strict_json import parse_json
from lathe.errors import InputError, SettingError, blaming
from lathe.exporting import export
from lathe.goals import goal_from
from lathe.optimizer.atomic_patterns import pattern_names
from lathe.optimizer.goal import CostName
from lathe.optimizer.lookup import MOST_BITS, Norm, ParameterSet
from lathe.optimizer.method import KeyDistribution
from lathe.optimizer.query import Batch, PatternName, Query, TableRadices
from lathe.optimizer.security.oracle import HIGHEST_LEVEL, LOWEST_LEVEL
from lathe.optimizer.targets import TARGETS
from lathe.settings import CheckSettings, LookupSettings, OptimizeSettings, ProgramSettings, SafetySettings

Fields = dict[str, Any]

_WRITTEN_AS_JSON = ("bounds", "parameters", "params", "defines", "send", "output_ranges")
_CHOICES = {
    "pattern": pattern_names(),
    "cost_model": [*get_args(CostName)],
    "keys": [*get_args(KeyDistribution)],
    "target": [*TARGETS],
    **{name: [*choices] for name, choices in CHOICES.items()},
    "format": [*FORMATS],
}
_NOTES: dict[str, dict[str, Any]] = {
    "precision": {"description": f"The bits of the LUT's input, from 1 to {MOST_BITS}, not counting the padding bit"},
    "norm": {"description": "The 2-norm of the weights in the sum before the LUT"},
    "security": {
        "description": "The required security level in bits",
        "minimum": LOWEST_LEVEL,
        "maximum": HIGHEST_LEVEL,
    },
    "p_fail": {
        "description": "The highest allowed probability that a whole run gives a wrong result. The default is 2^-128",
        "examples": ["2^-40"],
    },
    "p_fail_per_bootstrap": {
        "description": "Limits the failure probability of each bootstrap instead, as tfhe-rs does"
    },
    "max_key_size": {"description": "Limits the evaluation keys in memory, in bytes or as text such as 200MB"},
    "max_ciphertext_size": {"description": "Limits one LWE ciphertext, in bytes or as text such as 16kB"},
    "max_keys": {"description": "The most parameter sets that a program or a graph may have"},
    "keys": {"description": "The LWE key's distribution. Block-binary keys rest on a newer assumption"},
    "reproducible": {
        "description": "Multiplies polynomials exactly, so that every machine computes the same ciphertexts"
    },
    "public_key": {"description": "Adds a public key, so that others can encrypt inputs"},
    "scheme": {"description": "The FHE scheme. The default, auto, picks the cheapest"},
    "layout": {"description": "`bits` encrypts the inputs and outputs bit by bit"},
    "batch": {"description": "How many cases (sets of inputs) one run evaluates, or how many lookups run together"},
    "bits": {"description": "Quantizes a model's inputs and activations to this many bits"},
    "keep": {"description": "The outputs of a model to compute. By default all are"},
    "tolerance": {"description": "The largest absolute error allowed in each real output. Lathe proves that it holds"},
    "verify": {"description": "Simulates the whole program against its source, even if it is large"},
    "show": {"description": "Returns the text of that intermediate representation as `listing`"},
    "adder": {"description": "The adder that BGV uses on integers that are encrypted bit by bit"},
    "bounds": {"description": 'Fixes or limits parameters, as JSON: {"ks_level": [2, 4], "lwe_dimension": "..900"}'},
    "parameters": {"description": "A parameter set as JSON, to use instead of searching for one"},
    "constant": {"description": "Which constant to read, in Rust source that has several"},
    "format": {
        "description": (
            "The format of a netlist, which may be gzipped. By default it follows from `filename` and the body"
        )
    },
    "filename": {"description": "The name of the file in the body, which messages use. Its ending gives the format"},
    "params": {"description": 'Parameters of a design\'s top module, as JSON: {"WIDTH": 8}'},
    "files": {"description": "The Verilog files or file lists to read, within an archive. By default all"},
    "include_dirs": {"description": "The folders that `include searches, within an archive"},
    "defines": {"description": 'Verilog macros, as JSON: {"WIDTH": 8}'},
    "send": {"description": 'The form in which each named input is sent, as JSON: {"x": "ggsw"}'},
    "output_ranges": {"description": 'The declared range of each named output, as JSON: {"out": [0, 255]}'},
    "compatible_with": {
        "description": "The id of an older stored program, whose keys, clients and results must keep working"
    },
    "store": {"description": "Stores the program under /v1/programs, and returns its id as `program`"},
}


def _declared(source: Callable[..., Any], without: tuple[str, ...] = ()) -> Fields:
    """The arguments of a function or a dataclass, less any that can name a file."""
    hints = get_type_hints(source, include_extras=True)
    return {
        name: (hints[name], ... if argument.default is Parameter.empty else argument.default)
        for name, argument in signature(source).parameters.items()
        if name not in without and "Path" not in repr(hints[name])
    }


def _document(schema: dict[str, Any]) -> None:
    for name, field in schema["properties"].items():
        field |= _NOTES.get(name, {})
        for option in field.get("anyOf") or [field.get("items", field)]:
            if name in _CHOICES and option.get("type") == "string":
                option["enum"] = _CHOICES[name]


def _model(name: str, fields: Fields, strict: bool = False) -> type[BaseModel]:
    config = ConfigDict(extra="forbid", strict=strict, allow_inf_nan=False, json_schema_extra=_document)
    return create_model(name, __config__=config, **fields)


def _goal(settings: type) -> Fields:
    """A request names its models, and cannot bring any."""
    fields = _declared(goal_from)
    fields |= {name: (str, fields[name][1]) for name in ("cost_model", "target")}
    return {name: field for name, field in fields.items() if name in settings.__annotations__}


def _several(kind: Any, most: int = curves.MOST_VALUES) -> Any:
    return Annotated[list[kind], Field(max_length=most)], []


_PATTERN = {"pattern": (PatternName | None, None)}
_CONSTANT = {"constant": (Annotated[str, Field(pattern=r"^[A-Za-z0-9_]{1,128}$")] | None, None)}
_RADICES = {"radices": (Annotated[TableRadices, Strict(False)], ())}
"""JSON has a list for the tuple."""
_LOOKUP = _declared(Query) | _RADICES | _PATTERN
_NETLIST = {"format": (str | None, None), "filename": (str | None, None), **_declared(DesignOptions)}
_NETLIST |= {name: _several(str, MAX_FILES) for name in ("files", "include_dirs")}
_OPTIONS = _declared(Options, without=("unproven_variant", "pins", "conversions"))

OptimizeRequest = _model("OptimizeRequest", _LOOKUP | _goal(LookupSettings), strict=True)
GraphRequest = _model("GraphRequest", _PATTERN | _goal(OptimizeSettings))
CurvesRequest = _model(
    "CurvesRequest",
    {
        "precision": (str, curves.PRECISIONS),
        "norm": _several(Norm),
        "pattern": _several(PatternName, len(pattern_names())),
        "sweep_p_fail": _several(str),
        "sweep_batch": _several(Batch),
        **{name: _LOOKUP[name] for name in ("tables", "batch")},
        **_goal(LookupSettings),
    },
)
CheckRequest = _model(
    "CheckRequest", _PATTERN | _CONSTANT | _NETLIST | {"lut_size": _OPTIONS["lut_size"]} | _goal(CheckSettings)
)
ExportRequest = _model(
    "ExportRequest", _declared(export, ("source", *SafetySettings.__annotations__)) | _CONSTANT | _goal(SafetySettings)
)
CompileRequest = _model(
    "CompileRequest",
    {
        **_PATTERN,
        "parameters": (Annotated[ParameterSet | None, WithJsonSchema({"type": "object"})], None),
        **_OPTIONS,
        **_NETLIST,
        "bits": (int | None, None),
        "keep": (list[str], None),
        **_goal(ProgramSettings),
        "tolerance": (float | None, None),
        "compatible_with": (str | None, None),
        "store": (bool, False),
    },
)
_JUDGES = {judge: set(signature(judge).parameters) for judge in (goal_from, Options, DesignOptions, ModelOptions)}


def from_body(model: type[BaseModel], body: bytes) -> Fields:
    with blaming("body"):
        if not isinstance(fields := parse_json(body), dict):
            raise InputError("it must be a JSON object")
    return from_fields(model, fields)


def from_fields(model: type[BaseModel], fields: Fields) -> Fields:
    return _given(model, {name: _whole(value) for name, value in fields.items()})


def _whole(value: object) -> object:
    """To JSON Schema, 4.0 is an integer."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _given(model: type[BaseModel], fields: Fields) -> Fields:
    """Without the defaults, since a file may state a goal of its own. A bad value is refused before it is queued."""
    for name in [name for name in fields if name not in model.model_fields][:1]:
        if near := get_close_matches(name[:60].lower().replace("-", "_"), model.model_fields, 1, 0.8):
            raise SettingError(name[:60], f"there is no such field; did you mean {near[0]}?")
    request = model.model_validate(fields)
    given = {name: value for name, value in request if name in request.model_fields_set}
    for judge, names in _JUDGES.items():
        if own := names & given.keys():
            judge(**{name: given[name] for name in own})
    return given


def from_query(model: type[BaseModel], request: Request) -> Fields:
    fields: Fields = {}
    for name in request.query_params:
        values, declared = request.query_params.getlist(name), model.model_fields.get(name)
        if declared and get_origin(declared.annotation) is list:
            fields[name] = [item.strip() for value in values for item in value.split(",")]
        elif values[1:]:
            raise SettingError(name, "it is given twice")
        else:
            fields[name] = _json(name, values[0]) if name in _WRITTEN_AS_JSON else values[0]
    return _given(model, fields)


def _json(name: str, text: str) -> Any:
    with blaming(name):
        return parse_json(text)


def query_parameters(model: type[BaseModel], **examples: object) -> list[dict[str, Any]]:
    """What `from_query` reads, in the terms of OpenAPI. A query has no null."""
    parameters, whole = [], model.model_json_schema()
    for name, field in whole["properties"].items():
        schema = {key: value for key, value in field.items() if value is not None and key != "description"}
        if options := [option for option in schema.pop("anyOf", ()) if option.get("type") != "null"]:
            schema |= options[-1]
        if name in _WRITTEN_AS_JSON:  # As text, because Swagger UI fills in every optional object with made-up fields.
            schema = {"type": "string", "title": schema.get("title", name)}
        form = {"schema": schema} | ({"example": examples[name]} if name in examples else {})
        required = name in whole.get("required", ())
        parameters.append(
            {"name": name, "in": "query", "required": required, "description": field.get("description", "")} | form
        )
    return parameters
