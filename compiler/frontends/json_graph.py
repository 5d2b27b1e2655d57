"""Reads and writes the plain graph as JSON."""

import json
import re
from typing import Any

from pydantic import ValidationError

from lathe.compiler.collector import rare_collections
from lathe.compiler.graph import Graph
from lathe.compiler.reals.graph import RealGraph
from lathe.compiler.reals.precision import on_integers
from lathe.compiler.strict_json import decoded, parse_json
from lathe.errors import InputError

_SECTIONS = {"inputs": "input", "tables": "table", "bodies": "body", "nodes": "node", "outputs": "output"}
_FLOAT_FIELD = re.compile(r'"(real|input_scalings|output_scalings)"\s*:')
_PLAIN_WORDS = {
    "missing": "this field is missing",
    "extra_forbidden": "unknown field",
    "unexpected_keyword_argument": "unknown field",
    "tuple_type": "expected a list",
    "dict_type": "expected an object",
    "model_type": "expected an object",
    "dataclass_type": "expected an object",
    "int_type": "expected an integer",
}


def dump_graph(graph: Graph | RealGraph) -> str:
    """The graph as JSON, with one line for each input, table, node and output."""

    def section(value: Any) -> str:
        if not isinstance(value, dict) or not value:
            return json.dumps(value)
        return "{\n" + ",\n".join(f"    {json.dumps(k)}: {json.dumps(v)}" for k, v in value.items()) + "\n  }"

    return "{\n" + ",\n".join(f'  "{key}": {section(value)}' for key, value in graph.model_dump().items()) + "\n}\n"


def parse_graph(text: str | bytes, tolerance: float | None = None) -> Graph:
    """Reads a JSON graph, and lowers it to integers if it is real-valued. Bytes may begin with a byte-order mark."""
    return on_integers(parse_any_graph(text), tolerance)


@rare_collections()
def parse_any_graph(text: str | bytes) -> Graph | RealGraph:
    has_floats = _FLOAT_FIELD.search(text if isinstance(text, str) else decoded(text))
    data = parse_json(text, integers=not has_floats)
    if not isinstance(data, dict) or data.get("format") != "lathe-graph" or "version" not in data:
        raise InputError('not a graph: it must be an object with "format": "lathe-graph" and a "version"')
    try:
        return (RealGraph if has_floats and _is_real(data) else Graph).model_validate(data)
    except ValidationError as error:
        raise InputError(_first_problem(error)) from None


def _is_real(data: dict[str, Any]) -> bool:
    sections = (each for name in ("inputs", "nodes") if isinstance(each := data.get(name), dict))
    return any(isinstance(item, dict) and "real" in item for section in sections for item in section.values())


def _first_problem(error: ValidationError) -> str:
    problem = error.errors(include_input=False)[0]
    message = _PLAIN_WORDS.get(problem["type"], problem["msg"].removeprefix("Value error, "))
    path = [str(part) for part in problem["loc"]]
    place: list[str] = []
    while len(path) > 1 and path[0] in _SECTIONS:
        place, path = [*place, f"{_SECTIONS[path[0]]} {path[1]!r}"], path[2:]
        path = path[1:] if path[:1] in (["real"], ["integer"]) else path
    if path:
        place.append(f"field {'.'.join(path)!r}")
    return f"{', '.join(place)}: {message}" if place else message
