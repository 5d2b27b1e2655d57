"""Compiling a program, and running it."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from lathe.backend import client, evaluation
from lathe.backend.ciphertexts import Ciphertexts, load_ciphertexts
from lathe.backend.feeding import gathered
from lathe.backend.keys import (
    EVALUATION_FILE,
    SECRET_FILE,
    EvaluationKeys,
    Keys,
    SecretKeys,
    load_evaluation_keys,
    load_secret_keys,
)
from lathe.compiler import storage
from lathe.compiler.fhe.interpreter import Progress
from lathe.compiler.fhe.simulator import simulate
from lathe.compiler.frontends import Function, load_graph
from lathe.compiler.graph import Graph, Int, check_inputs, present
from lathe.compiler.options import Options
from lathe.compiler.program import CompiledProgram, load_program
from lathe.optimization import goal_from
from lathe.optimizer.errors import InputError, NoSolutionError
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.parameters import Parameters
from lathe.settings import GoalSettings

if TYPE_CHECKING:
    from lathe.compiler.report import Report

T = TypeVar("T")
FileName = str | PathLike[str]


class Program:
    """A compiled program. `lathe.compile` and `lathe.load` make one."""

    def __init__(self, compiled: CompiledProgram) -> None:
        self._compiled = compiled

    def __repr__(self) -> str:
        return f"<Program {self._compiled.name}({', '.join(self.inputs)})>"

    @property
    def inputs(self) -> Mapping[str, Int]:
        return dict(self._compiled.inputs)

    @cached_property
    def report(self) -> "Report":
        """What was chosen, what it costs, and where the noise goes."""
        from lathe.compiler.report import report

        return report(self._compiled)

    def save(self, path: FileName) -> None:
        self._compiled.save(fspath(path))

    def keygen(self, *, threads: int | None = None, allow_insecure: bool = False) -> Keys:
        """New keys, from the operating system's randomness."""
        return make_keys(self._compiled, threads, allow_insecure)

    def encrypt(self, keys: Keys | SecretKeys, /, **values: object) -> Ciphertexts:
        """Takes every input by name. The public ones travel beside the ciphertexts, in the clear."""
        return client.encrypt(self._compiled, _secret(keys), values)

    def evaluate(
        self,
        keys: EvaluationKeys,
        inputs: Ciphertexts | list[Ciphertexts] | None = None,
        /,
        *,
        threads: int | None = None,
        scheduler: str | None = None,
        **named: object,
    ) -> Any:
        """The results, as Ciphertexts. A list of inputs gives a list, with a separate run for each.

        Inputs may also be `named` one by one: ciphertexts for a secret one, and a plain value for a public one.
        `scheduler` is the address of a Dask scheduler, whose workers then do the work.
        """
        keys = _expect(keys, EvaluationKeys, "evaluate takes evaluation keys, such as keys.evaluation")
        cases = []
        for each in inputs if isinstance(inputs, list) else [inputs]:
            given = None if each is None else _expect(each, Ciphertexts, "evaluate takes what encrypt returns")
            cases.append(gathered(self._compiled, keys.id, given, named))
        results = evaluation.prepared(self._compiled, keys, cases, threads, scheduler)(None)
        return results if isinstance(inputs, list) else results[0]

    def decrypt(self, keys: Keys | SecretKeys, results: Ciphertexts) -> Any:
        """What the source function returns: an integer, an array, or a tuple or dict of them. Given one of several
        results, it returns just that value."""
        results = _expect(results, Ciphertexts, "decrypt takes what evaluate returns")
        values = client.decrypt(self._compiled, _secret(keys), results)
        return present(self._compiled.returns if len(values) == len(self._compiled.graph.outputs) else "single", values)

    def simulate(self, /, **values: object) -> Any:
        """Runs the compiled operations without cryptography or noise, and checks the program's assumptions."""
        self._compiled.check_assumptions(values)
        return present(self._compiled.returns, simulate(self._compiled.graph, check_inputs(self.inputs, values)))


def compile(
    source: Function | FileName | Sequence[Function | FileName],
    *,
    pattern: str | None = None,
    parameters: ParameterSet | Parameters | Program | FileName | None = None,
    representation: str | None = None,
    digit_bits: int | None = None,
    threads: int = 1,
    reusable: bool = False,
    **settings: Unpack[GoalSettings],
) -> Any:
    """The cheapest Program for `source` that meets the goal, whose settings are those of `lathe.optimize`.

    `source` is a decorated function, or the name of a Python file, a JSON graph or a compiled program. `pattern`
    forces one atomic pattern, `parameters` one parameter set or that of another program, and `representation` and
    `digit_bits` how wide integers are held. The program is made to be fastest on `threads` threads.

    The results of a `reusable` program can be its inputs. A list of sources then gives a list of programs, which share
    their keys and take each other's results.
    """
    options = Options(representation, digit_bits, threads, reusable)
    if isinstance(source, list | tuple):
        sources = list(map(read_source, source))
        return list(map(Program, build_together(sources, pattern, parameters, settings, options=options)))
    return Program(build(read_source(source), pattern, parameters, settings, options=options))


def load(path: FileName) -> Any:
    """The Program, SecretKeys, EvaluationKeys or Ciphertexts in a file, or the Keys in a folder."""
    path = Path(path)
    if path.is_dir():
        keys = Keys(load_secret_keys(path / SECRET_FILE), load_evaluation_keys(path / EVALUATION_FILE))
        if keys.secret.id != keys.evaluation.id:
            raise InputError(f"{SECRET_FILE} and {EVALUATION_FILE} in {path} are from different key sets")
        return keys
    kind = storage.kind_of(path)
    if kind == "program":
        return Program(open_program(path))
    readers = {
        "secret keys": load_secret_keys,
        "evaluation keys": load_evaluation_keys,
        "ciphertexts": load_ciphertexts,
    }
    return readers[kind](path)


def open_program(path: FileName) -> CompiledProgram:
    program = load_program(fspath(path))
    if problem := program.insecurity():
        warnings.warn(f"{fspath(path)} is not as secure as it was compiled to be: {problem}", stacklevel=3)
    return program


def read_source(source: object) -> Graph | CompiledProgram:
    if isinstance(source, Function):
        return source.graph
    if not isinstance(source, str | PathLike):
        raise InputError(
            f"compile takes a function decorated with @lathe.function(...) or a file's name, not {source!r}"
        )
    return open_program(source) if storage.is_stored(fspath(source)) else load_graph(fspath(source))


def build(
    source: Graph | CompiledProgram,
    pattern: str | None,
    parameters: ParameterSet | Parameters | Program | FileName | None,
    settings: GoalSettings,
    progress: Progress | None = None,
    options: Options = Options(),  # noqa: B008  (it is frozen)
) -> CompiledProgram:
    return build_together([source], pattern, parameters, settings, progress, options)[0]


def build_together(
    sources: Sequence[Graph | CompiledProgram],
    pattern: str | None,
    parameters: ParameterSet | Parameters | Program | FileName | None,
    settings: GoalSettings,
    progress: Progress | None = None,
    options: Options = Options(),  # noqa: B008  (it is frozen)
) -> list[CompiledProgram]:
    graphs = [source for source in sources if isinstance(source, Graph)]
    if len(sources) == 1 and isinstance(program := sources[0], CompiledProgram):
        forced = {"pattern": pattern, "parameters": parameters, **vars(options), "threads": None}
        forced["reusable"] = options.reusable and not program.graph.reuse
        return [_held_to(program, settings, [name for name, value in forced.items() if value])]
    if not graphs or len(graphs) < len(sources):
        raise InputError("to compile functions together, give the source of each, and no compiled program")
    if len(graphs) > 1 and not options.reusable:
        raise InputError("several functions are compiled together only with --reusable")
    from lathe.compiler.selection import compile_graph, compile_reusable

    goal, given = goal_from(**settings), None
    if parameters is not None:
        if fixed := [name for name in ("max_key_size", "max_ciphertext_size", "bounds") if settings.get(name)]:
            raise InputError(f"the parameters are given, so {fixed[0]} has nothing to limit")
        given, own = _given_parameters(parameters)
        needs_its_keys = own in ("pbs-ks", "ks-free", "tree", "wop") and not options.reusable
        pattern = pattern or (own if needs_its_keys else None)
    if options.reusable:
        return compile_reusable(graphs, goal, pattern, given, progress, options)
    return [compile_graph(graphs[0], goal, pattern, given, progress, options)]


def _given_parameters(source: object) -> tuple[Parameters, str | None]:
    """With the pattern that they are for, if they name one."""
    from lathe.parameter_files import load_parameter_set

    if isinstance(source, str | PathLike):
        name = fspath(source)
        # A pipe can be read only once, so it is never taken for a program.
        stored = Path(name).is_file() and storage.is_stored(name)
        source = Program(load_program(name)) if stored else load_parameter_set(name)
    if isinstance(source, Program):
        program = source._compiled
        if len(program.parameter_sets) > 1:
            raise InputError(
                f"{program.name} has several parameter sets; to lend its own, compile it with --max-keys 1"
            )
        if program.graph.parts[0].has_small and not program.graph.switches:
            raise InputError(f"{program.name} has no key-switch key; to lend its set, compile it with --pattern ks-pbs")
        return program.parameters, None
    if isinstance(source, Parameters):
        return source, None
    chosen = _expect(source, ParameterSet, "parameters takes a parameter set, a program or a file's name")
    return chosen.parameters, chosen.pattern


def _held_to(program: CompiledProgram, settings: GoalSettings, forced: list[str]) -> CompiledProgram:
    """A compiled program cannot change. It may be priced for another machine, and held to limits that it meets."""
    goal, given = goal_from(**settings), {name for name, value in settings.items() if value is not None}
    if goal.cost_model == program.requirements.cost_model:
        given.discard("cost_model")
    if fixed := [*forced, *sorted(given & {"cost_model", "bounds", "target"})]:
        raise InputError(f"{program.name} is already compiled, so {fixed[0]} cannot be set; compile its source again")
    if given - {"profile"}:
        found = Program(program).report
        met = {
            "security": found.security_bits >= goal.security,
            "p_fail": found.log2_p_fail <= goal.log2_p_fail,
            "p_fail_per_bootstrap": found.log2_p_fail_per_bootstrap <= goal.log2_p_fail,
            "max_key_size": found.evaluation_key_bytes <= (goal.max_key_bytes or 0),
            "max_ciphertext_size": found.ciphertext_bytes <= (goal.max_ciphertext_bytes or 0),
            "max_keys": len(found.parameter_sets) <= (goal.max_keys or 0),
        }
        if missed := [name for name, holds in met.items() if name in given and not holds]:
            raise NoSolutionError(
                f"{program.name} is already compiled, and does not meet that {missed[0]}; compile its source again"
            )
    return program.priced_by(goal.profile) if "profile" in given else program


def make_keys(
    program: CompiledProgram, threads: int | None, allow_insecure: bool, progress: Progress | None = None
) -> Keys:
    if not allow_insecure and (problem := program.insecurity()):
        raise NoSolutionError(f"no keys were made, because {problem}; --allow-insecure makes them all the same")
    return evaluation.keys_for(program, threads, progress)


def _secret(keys: Keys | SecretKeys) -> SecretKeys:
    return _expect(keys.secret if isinstance(keys, Keys) else keys, SecretKeys, "this needs the secret keys")


def _expect(value: object, kind: type[T], need: str) -> T:
    if not isinstance(value, kind):
        raise InputError(f"{need}, not {type(value).__name__}")
    return value
