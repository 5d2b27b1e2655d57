"""Mutants of the sample programs, keys and ciphertexts, and all that a server or a client would do with them."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import lathe
from benchmarks.checks.fuzzer.mutations import Mutator, Stored, donors_among
from benchmarks.checks.fuzzer.trial import MEMORY, MOST_ELEMENTS, Trial, random_inputs
from benchmarks.runner.cases import ROOT
from lathe.backend.evaluation import working_bytes
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.needed_keys import specification
from lathe.compiler.schemes import scheme_of
from lathe.compiler.storage import is_stored
from lathe.optimizer.audit import judge
from lathe.optimizer.parameters import Parameters

SAMPLES = ROOT / "tests" / "formats"
FOCUSES = (None, None, None, "parameter_sets", "parameter_sets", "operations", "operations", "port", "inputs")
BGV_FOCUSES = (None, None, "parameters", "steps", "steps", "steps", "port", "inputs")
MOST_ROWS, MOST_BYTES = 2**16, 2**22
"""A program with more ciphertexts, or larger keys, is slow and not wrong. It is run only if it must be refused."""


class Sample(NamedTuple):
    path: Path
    stored: Stored


class Neighbours:
    """The sound files of one folder."""

    def __init__(self, folder: Path) -> None:
        self.program, self.keys = lathe.load(folder / "program"), lathe.load(folder)
        self.ciphertexts = [lathe.load(folder / name) for name in ("inputs", "results")]


class StoredTarget:
    def __init__(self, kind: str) -> None:
        """`kind` is how the kinds of file that it mutates end, such as "keys"."""
        paths = filter(is_stored, sorted(SAMPLES.glob("version-*/*/*")))
        found = [Sample(path, Stored.parse(path.read_bytes())) for path in paths]
        self.samples = [each for each in found if each.stored.header["kind"].removesuffix("s").endswith(kind)]
        self.neighbours = {folder: Neighbours(folder) for folder in {each.path.parent for each in found}}
        self.donors = donors_among([each.stored.header for each in self.samples])

    def mutant(self, chance: Random) -> tuple[bytes, Neighbours]:
        path, sound = chance.choice(self.samples)
        stored = replace(sound, header=json.loads(json.dumps(sound.header)), arrays=list(sound.arrays))
        mutator, roll = Mutator(chance, self.donors), chance.random()
        content, among = stored.header["content"], list(range(len(stored.arrays)))
        focuses = BGV_FOCUSES if "scheme" in content else FOCUSES
        has_operations = "parameter_sets" in content and content["graph"]["operations"]  # A mixed program has stages.
        last = _cut_short(content["graph"], chance) if has_operations and chance.random() < 0.5 else None
        if last:
            content |= {field: {} for field in ("output_log2_std", "noise_limits") if field in content}
            among = [value for value in last.values() if type(value) is int and value in among]
        for _ in range(chance.choice((1, 1, 1, 2, 2, 4))):
            if among and chance.random() < 0.4:
                mutator.arrays(stored.arrays, among)
            else:
                mutator.value(last if last and chance.random() < 0.6 else content, chance.choice(focuses))
        if roll < 0.03:
            stored.header = stored.listing()
            mutator.value(stored.header, "arrays" if roll < 0.02 else None)
        elif roll < 0.9 and "parameter_sets" in sound.header["content"]:
            _restate(stored)
        return mutator.content(stored.content()) if roll > 0.98 else stored.content(), self.neighbours[path.parent]

    def exercise(self, trial: Trial, path: Path, sound: Neighbours) -> None:
        with trial.step("read"):
            read = lathe.load(path)
        if "read" not in trial.passed:
            return
        program = read if isinstance(read, lathe.Program) else sound.program
        compiled = program._compiled
        if read is program and sum(batch.rows for batch in compiled.graph.batches) <= MOST_ROWS:
            with trial.step("report"):
                program.report.model_dump_json()
            with trial.step("check"):
                judge(
                    scheme_of(compiled).assess(compiled, compiled.goal), compiled.sets, compiled.goal
                ).model_dump_json()
        if read is program and not _worth_running(program):
            return
        with trial.step("keys"):
            keys = _keys_for(read, sound)
        if "keys" in trial.passed:
            given = isinstance(read, lathe.Ciphertexts)
            _run(trial, program, keys, [read] if given else sound.ciphertexts, fresh=not given)


def _cut_short(graph: dict[str, Any], chance: Random) -> dict[str, Any]:
    """Ends a graph at an operation, which is returned. Nothing reads it then, so it may change its size."""
    operations = graph["operations"]
    kind = chance.choice(sorted({op["op"] for op in operations}))
    end = chance.choice([position for position, op in enumerate(operations) if op["op"] == kind])
    graph.update(operations=operations[: end + 1], outputs={})
    return operations[end]


def _restate(stored: Stored) -> None:
    """A program's keys and inputs follow from the rest of it, and a mutant is refused at once if they do not."""
    content = stored.header["content"]
    with suppress(Exception):  # Reading the mutant meets the same error.
        graph = FheGraph.model_validate(content["graph"], context=dict(enumerate(stored.arrays)))
        del content["parameter_sets"][len(graph.parts) :]
        sets = map(Parameters.model_validate, content["parameter_sets"])
        content["keys"] = specification(graph, *sets).model_dump(mode="json")
        ports = {name: lathe.Int(port.low, port.high, port.shape) for name, port in graph.inputs.items()}
        content["inputs"] = {name: asdict(each) for name, each in (ports | graph.public.inputs).items()}


def _worth_running(program: lathe.Program) -> bool:
    compiled = program._compiled
    sizes = compiled.keys.expanded_bytes + working_bytes(compiled)
    elements = sum(each.size for each in program.inputs.values()) + compiled.graph.public.steps
    return elements <= MOST_ELEMENTS and (sizes <= MOST_BYTES or sizes > MEMORY)


def _keys_for(read: object, sound: Neighbours) -> lathe.Keys:
    if isinstance(read, lathe.Program) and read._compiled.keys != sound.program._compiled.keys:
        return read.keygen(threads=1, allow_insecure=True)
    role = {lathe.SecretKeys: "secret", lathe.EvaluationKeys: "evaluation", lathe.PublicKeys: "public"}.get(type(read))
    return replace(sound.keys, **{role: read}) if role else sound.keys


def _run(trial: Trial, program: lathe.Program, keys: lathe.Keys, ciphertexts: list[Any], fresh: bool) -> None:
    """Each of the ciphertexts is tried as inputs, and as results."""
    values = random_inputs(program.inputs, trial.chance)
    public = {name: values[name] for name, each in program.inputs.items() if not each.secret}
    if fresh:
        with trial.step("simulate"):
            program.simulate(**values)
        with trial.step("encrypt"):
            ciphertexts = [program.encrypt(keys.public or keys, allow_insecure=True, **values), *ciphertexts]
    for each in ciphertexts:
        if "evaluate" not in trial.passed:
            with trial.step("evaluate"):
                each = program.evaluate(keys.evaluation, each, threads=1, **({} if each._bundle.public else public))
        with trial.step("decrypt"):
            program.decrypt(keys, each)
        with trial.step("compress"):
            program.decrypt(keys, program.compress(keys.evaluation, each, threads=1))
