"""The parts of the OpenAPI description that FastAPI cannot see, since bodies are read as streams."""

from typing import Any

from pydantic import BaseModel

from lathe.service.arguments import query_parameters
from lathe.service.errors import MEDIA_TYPE
from lathe.service.records import Problem

FILE = "application/octet-stream"
BINARY = {"schema": {"type": "string", "format": "binary"}}

GRAPH = {
    "format": "lathe-graph",
    "version": 1,
    "name": "relu",
    "inputs": {"x": {"low": -8, "high": 7}},
    "nodes": {"positive": {"op": "max", "args": ["x", 0]}},
    "outputs": {"out": "positive"},
}
LOOKUPS = {
    "lookups": {
        "hidden": {"precision": 6, "count": 128, "reads": {"input": 40}},
        "sign": {"precision": 3, "count": 10, "reads": {"hidden": 25, "input": 2}},
    }
}
PARAMETER_SET = {
    "pattern": "ks-pbs",
    "precision": 4,
    "norm": 5,
    "target": "tfhe-rs",
    "parameters": {
        "lwe_dimension": 918,
        "glwe_dimension": 1,
        "polynomial_size": 2048,
        "pbs_base_log": 23,
        "pbs_level": 1,
        "ks_base_log": 4,
        "ks_level": 4,
        "lwe_log2_std": -19.7925,
        "glwe_log2_std": -47.7925,
        "modulus_switch": "centered",
    },
}


def json_body(model: type[BaseModel], examples: dict[str, Any]) -> dict[str, Any]:
    content = {
        "schema": model.model_json_schema(),
        "examples": {key: {"value": each} for key, each in examples.items()},
    }
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


def file_body(
    what: str, example: object = None, query: type[BaseModel] | None = None, form: tuple[str, ...] = ()
) -> dict[str, Any]:
    """The body is a file as it is on disk, whatever its content type says, or a form with the files in `form`."""
    as_json = {"application/json": {"schema": {"type": "object"}, "example": example}} if example else {}
    files = {"type": "object", "properties": dict.fromkeys(form, BINARY["schema"]), "required": list(form)}
    as_form = {"multipart/form-data": {"schema": files}} if form else {}
    body = {"requestBody": {"description": what, "required": True, "content": as_json | {FILE: BINARY} | as_form}}
    return body | ({"parameters": query_parameters(query)} if query else {})


def answers_with(media_type: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: BINARY}}}


def complete(description: dict[str, Any], needs_token: bool) -> None:
    """Adds the problems and the token, in place of FastAPI's own errors."""
    components, own = description["components"], Problem.model_json_schema(ref_template="#/components/schemas/{model}")
    for name in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(name, None)
    components["schemas"] |= own.pop("$defs") | {"Problem": own}
    refusal = {
        "description": "A problem",
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
    for path, operations in description["paths"].items():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"]["4XX"] = refusal
            if needs_token and path != "/v1/health":
                operation["security"] = [{"token": []}]
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
