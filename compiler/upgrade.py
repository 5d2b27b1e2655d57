"""Converts the content of a version 1 file to today's format, as it is opened. No other module knows of version 1.

A conversion edits the header's content in place. The content names each array by its place in `arrays`, to which a
conversion may append. Nothing has been validated yet: `storage.load` refuses a file on which a conversion trips.
"""

import hashlib
import json
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lathe.optimizer.bgv.steps import Step
from lathe.optimizer.noise_models.failure import PRODUCT_DEPTH, PRODUCT_TAILS, refusal_score

OLD_VERSION = 1

Content = dict[str, Any]
Arrays = list[NDArray[Any]]
Conversion = Callable[[Content, Arrays], None]


def _add_identity(program: Content, arrays: Arrays) -> None:
    """Gives a program a digest of its stored operations for an identity, since its source is gone. It must come first.

    It leaves out places in the source, and the fields that a file may either state or leave at their default.
    """
    graph, fields = program["graph"], ("op", "name", "names", "source", "sources", "boxes", "unit")
    described = [
        graph.get("steps") or [[each.get(field) for field in fields] for each in graph["operations"]],
        {name: (each.get("value"), each.get("steps"), each["port"]["low"]) for name, each in graph["outputs"].items()},
        {name: node | {"source": None} for name, node in graph["public"]["nodes"].items()},
        graph["public"]["tables"],
        graph["public"]["outputs"],
    ]
    digest = hashlib.sha256(json.dumps(described).encode())
    for array in arrays:
        digest.update(array.tobytes())
    program["identity"] = digest.hexdigest()[:32]


def _add_noise_limits(program: Content, arrays: Arrays) -> None:
    """Derives each limit from the stored deviation. Where a tail may be heavy, it is taken to be the heaviest."""
    if "parameter_sets" in program:
        kinds = {operation["op"] for operation in program["graph"]["operations"]}
        heavy = not kinds.isdisjoint(("vertical_packing", "read_table", "rotate_rgsw", "tensor_product"))
        score = refusal_score(program["requirements"]["log2_p_fail"], 2**28) * PRODUCT_TAILS.max() ** (heavy / 2)
        program["noise_limits"] = {
            name: {"whole": 0.0 if log2_std is None else float(score * 2.0**log2_std)}
            for name, log2_std in program["output_log2_std"].items()
        }


def _add_patterns(program: Content, arrays: Arrays) -> None:
    """Infers the pattern of each lookup from the operations around it."""
    made = program["graph"].get("operations", [])
    kinds = {op["op"] for op in made}
    selecting = {op.get("part", 0) for op in made if op["op"] in ("circuit_bootstrap", "input_bits")}
    whole = _full_domain_pattern(made, arrays, bool(selecting))
    readers = {(op["op"], op.get("source")): op for op in made}
    for position, op in enumerate(made):
        if whole and op["op"] in ("rotate", "multi_value", "tensor_product"):
            op["pattern"] = whole
        elif op["op"] == "rotate" and not (op["boxes"] == 1 and op.get("part", 0) in selecting):
            source = made[op["source"]]
            free = source["op"] == "linear" and source.get("secret", "large").startswith("large")
            early = ("key_switch", position) in readers
            op["pattern"] = "lmp" if "halve" in kinds else "ks-free" if free else "pbs-ks" if early else "ks-pbs"
        elif op["op"] == "multi_value" and (pack := readers.get(("pack", position))):
            op["pattern"] = "rgsw" if "rotate_rgsw" in kinds else "tree-trace" if pack.get("by_trace") else "tree"
        elif op["op"] == "multi_value":
            op["pattern"] = "multi-value-extract" if op.get("extract") else "multi-value"


def _full_domain_pattern(made: list[Content], arrays: Arrays, selects: bool) -> str | None:
    """Infers a full-domain pattern from where a sign goes. A program has one for all of its lookups, or for none."""
    for op in made:
        if op["op"] == "rotate_encrypted":
            first = made[made[op["tables"]]["source"]]
            if first["source"] == op["source"] and arrays[first["rows"]][0] == arrays[op["rows"]][0]:
                return "fdfb-pubmux"  # It chooses a table, which its own argument reads.
        elif op["op"] == "linear" and len(sources := op["sources"]) > 1:
            first, last = made[sources[0]], made[sources[-1]]
            if (first["op"], last["op"]) == ("linear", "rotate") and not selects:
                if made[last["source"]]["op"] == "key_switch" and made[last["source"]]["source"] == sources[0]:
                    return "fdfb-chain"  # It is added to its own argument.
            elif (first["op"], last["op"]) == ("multi_value", "tensor_product"):
                # It is a factor, and the product is added to another result of the same rotation.
                steps, products = arrays[first["steps"]], len(arrays[last["rows"]]) // len(arrays[first["rows"]])
                signs = not steps[:, 0, 1:].any() and steps.shape[1] == 1 + 2 * products
                if signs and made[last["source"]].get("sources") == sources[:1]:
                    return "fdfb-tensor"
    return None


def _add_result_limits(bundle: Content, arrays: Arrays) -> None:
    """Derives a whole result's limit from its deviation. Its program's goal and tails are taken at their worst."""
    score = refusal_score(32 - PRODUCT_DEPTH, 2**28) * PRODUCT_TAILS.max() ** 0.5
    for each in bundle["encrypted"].values():
        if each.get("rows") is not None and each["log2_std"] is not None:
            each["noise_limit"] = float(score * 2.0 ** each["log2_std"])


_STEP_FIELDS = {"add_plain": "plaintext", "multiply_plain": "plaintext", "rotate": "distance", "switch": "level"}
_STEP_NAMES = {"input": "slot_input", "rotate": "rotate_slots", "switch": "switch_modulus"}


def _steps_to_operations(program: Content, arrays: Arrays) -> None:
    """Turns the steps of a BGV program into operations, and lists the keys that they need."""
    if program.pop("scheme", None) != "bgv":
        return
    graph, parameters = program["graph"], program.pop("parameters")
    steps, labels = [Step(*step) for step in graph.pop("steps")], arrays[graph.pop("step_labels")].tolist()
    inputs = graph["inputs"].items()
    blocks = dict(enumerate({"name": name, "block": at} for name, port in inputs for at in range(len(port["blocks"]))))
    graph["operations"] = [
        {"op": _STEP_NAMES.get(kind, kind), "sources": sources, "label": label}
        | (blocks[operand] if kind == "input" else {_STEP_FIELDS[kind]: operand} if kind in _STEP_FIELDS else {})
        | ({"weights": weights} if weights else {})
        for (kind, sources, operand, weights), label in zip(steps, labels, strict=True)
    ]
    keys = {("rotation", step.operand) for step in steps if step.kind == "rotate"}
    keys |= {("relinearization", 0) for step in steps if step.kind == "relinearize"}
    keys |= {("equation", 0) for step in steps if (step.kind, graph.get("variant")) == ("multiply", "qe")}
    shared = {name: value for name, value in parameters.items() if name not in ("plaintext_primes", "levels")}
    ring = {"variant": "standard", **shared, "evaluation": sorted(keys)}
    program |= {"ring_parameters": parameters, "keys": {"secrets": {}, "evaluation": [], "ring": ring}}


def _name_the_ring(keys: Content, arrays: Arrays) -> None:
    """Puts BGV's keys in a key set, under the name of their secret."""
    if keys.pop("scheme", None) != "bgv":
        return
    ring = keys["specification"]
    keys["specification"] = {"secrets": {}, "evaluation": [], "ring": ring}
    if "values" in keys:
        keys["bits"] = {"ring": keys.pop("values")}
    elif ring["evaluation"] == [["public", 0]]:
        ring["evaluation"], keys["keys"] = [], {"ring": keys["keys"][0]}


def _name_the_ring_in_arrays(bundle: Content, arrays: Arrays) -> None:
    for each in bundle["encrypted"].values():
        if each.pop("scheme", None) == "bgv":
            each |= {"secret": "ring", "evaluated": each.pop("is_result", False)}


_CONVERSIONS: dict[str, list[Conversion]] = {
    "program": [_add_identity, _add_noise_limits, _add_patterns, _steps_to_operations],
    "secret keys": [_name_the_ring],
    "evaluation keys": [_name_the_ring],
    "public keys": [_name_the_ring],
    "ciphertexts": [_add_result_limits, _name_the_ring_in_arrays],
}
"""The conversions for each kind of file, in the order in which they are made."""


@np.errstate(over="raise", invalid="raise", divide="raise")
def upgrade(kind: str, content: Content, arrays: Arrays) -> None:
    for convert in _CONVERSIONS[kind]:
        convert(content, arrays)
